/*
 * autocommit.h
 *	  Refusing a consume() that would commit before anybody can act on its events.
 */
#ifndef OUTBOX_GUARDS_AUTOCOMMIT_H
#define OUTBOX_GUARDS_AUTOCOMMIT_H

#include "executor/execdesc.h"

/*
 * Call it from within the function "consume" while "query" runs it.  Raises
 * 25P01 if the query is a client's own statement outside a transaction block,
 * and neither writes nor calls anything else that may.
 */
extern void autocommit_check(const QueryDesc *query, Oid consume);

/* Whether the rows of a running query become a function's result. */
extern bool feeds_function(const QueryDesc *query);

#endif
