/*
 * statement_answer.h
 *	  Giving every row of a statement the same answer about one event.
 */
#ifndef OUTBOX_STATEMENT_ANSWER_H
#define OUTBOX_STATEMENT_ANSWER_H

#include "fmgr.h"

/*
 * Takes a call's own verdict on whether its event is new, and returns the
 * statement's.  The call's first "nargs" arguments name the event, and "event"
 * is a hash of their values.
 */
extern bool is_new_to_statement(FunctionCallInfo fcinfo, int nargs, uint64 event, bool is_new);

/*
 * Whether the call runs because another transaction has updated a row that the
 * statement was about to change.  At READ COMMITTED the server then evaluates
 * the row's conditions again, and a yes from the first time must stand.
 */
extern bool is_rechecking_row(FunctionCallInfo fcinfo);

#endif
