/*
 * handler.h
 *	  Finding and calling a function that a user names.
 */
#ifndef OUTBOX_HANDLER_H
#define OUTBOX_HANDLER_H

#include "fmgr.h"

/*
 * Finds "name" or "schema.name" with one argument of that type, and checks that
 * the current user may execute it.  A result type of InvalidOid allows any.
 * Raises 42704, 22023 or 42501.
 */
extern void handler_lookup(FmgrInfo *handler, const text *name, Oid argument_type, Oid result_type);

/* Calls it as the current user. */
extern Datum handler_call(FmgrInfo *handler, Datum argument, bool *isnull);

#endif
