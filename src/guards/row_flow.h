/*
 * row_flow.h
 *	  Seeing whether a plan that has run passed on every row of a function.
 */
#ifndef OUTBOX_GUARDS_ROW_FLOW_H
#define OUTBOX_GUARDS_ROW_FLOW_H

#include "nodes/execnodes.h"

typedef enum RowFate
{
	ROWS_USED,	   /* they went into a write or an expression, or the function is not in this plan */
	ROWS_RETURNED, /* the plan's result is made from all of them */
	ROWS_HIDDEN	   /* some may have been dropped on the way */
} RowFate;

/*
 * What became of the "count" rows that a function returned.  "source" is the
 * ExprContext in which the function ran, and "cut_short" says that the plan was
 * not run to its end.  The plan must have been started with INSTRUMENT_ROWS.
 */
extern RowFate fate_of_rows(PlanState *plan, const ExprContext *source, int64 count, bool cut_short);

/*
 * The same for rows that one of the user's own set-returning functions passed
 * on.  Such a plan has no counts, so a node that can drop a row hides them.
 * "may_be_unread" is false if the plan's caller is known to have had them all.
 */
extern RowFate fate_of_passed_rows(PlanState *plan, bool may_be_unread, bool cut_short);

#endif
