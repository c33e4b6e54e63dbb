/*
 * function.h
 *	  Running a step's function as its owner, and as nobody else.
 */
#ifndef OUTBOX_SAGA_FUNCTION_H
#define OUTBOX_SAGA_FUNCTION_H

#include "saga/definition.h"

/* Finds the function, checks that the current user may act as its owner, and fills in its full name and owner. */
extern void function_resolve(Operation *operation);

/*
 * Calls it, and returns its result or NULL.  The caller is in a subtransaction,
 * and commits before it runs anything else of a user's.  Past the timeout the
 * call is cancelled, and function_timed_out() tells that cancel from any other.
 */
extern Jsonb *function_call(const Definition *definition, const Operation *operation, int64 timeout, Jsonb *command);
extern bool function_timed_out(void);

#endif
