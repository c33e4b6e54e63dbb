/*
 * plpgsql_caller.h
 *	  Recognizing the PL/pgSQL statements that run a query to its end and may use only some of its rows.
 */
#ifndef OUTBOX_GUARDS_PLPGSQL_CALLER_H
#define OUTBOX_GUARDS_PLPGSQL_CALLER_H

#include "executor/execdesc.h"

/*
 * Whether PL/pgSQL is taking the rows of this running query where the executor
 * cannot see which of them are used.  EXECUTE ... INTO keeps only the first.  A
 * cursor over a statement that writes, or over EXECUTE, stores them all at once.
 */
extern bool plpgsql_may_drop_rows(const QueryDesc *query);

#endif
