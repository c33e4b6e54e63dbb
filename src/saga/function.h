/*
 * function.h
 *	  Finding a step's function, and calling it within its time limit.
 */
#ifndef OUTBOX_SAGA_FUNCTION_H
#define OUTBOX_SAGA_FUNCTION_H

#include "saga/state.h"

/* Finds the function, checks that the current user may act as its owner, and fills in its full name and owner. */
extern void function_resolve(Operation *operation);

/*
 * Calls the step's function under run_as(), as its owner or else as the current
 * user, and returns its result or NULL.  It leaves all constraints immediate.
 * Past the time limit it raises a 57014 that error_is_cancel() does not accept.
 */
extern Jsonb *function_call(const Saga *saga, const Step *step, Jsonb *command, bool as_owner);

/* Raises OB006 if this backend is inside one of that saga's functions. */
extern void require_outside_own_step(const pg_uuid_t *saga_id);

#endif
