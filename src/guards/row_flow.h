/*
 * row_flow.h
 *	  Seeing whether a plan that has run passed on every row of a function.
 */
#ifndef OUTBOX_GUARDS_ROW_FLOW_H
#define OUTBOX_GUARDS_ROW_FLOW_H

#include "nodes/execnodes.h"

/*
 * Whether any of the "count" rows that a function returned may have failed to
 * reach the plan's result, or a write.  "source" is the ExprContext in which
 * the function ran, and "cut_short" says that the plan was not run to its end.
 * The plan must have been started with INSTRUMENT_ROWS.
 */
extern bool rows_were_hidden(PlanState *plan, const ExprContext *source, int64 count, bool cut_short);

#endif
