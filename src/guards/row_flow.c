/*
 * row_flow.c
 *	  Seeing whether a plan that has run passed on every row of a function.
 *
 * On the way from the function to the top of the plan, each node must have put
 * out as many rows as it took in.  Counts prove nothing where a node can add
 * rows, as a join can.  Such a node passes only if it is of a kind that keeps
 * every row and has run to its end.
 *
 * Nobody knows beforehand that a user's function will return events, so the
 * plan that calls it is not counted.  There, each node is judged by its kind.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "executor/instrument.h"
#include "guards/receive.h"
#include "guards/row_flow.h"
#include "nodes/nodeFuncs.h"
#include "utils/syscache.h"

typedef struct Flow
{
	const ExprContext *source; /* NULL for the user's set-returning functions */
	int64 count;
	bool may_be_unread;
	bool hidden;
} Flow;

/* The search among one node's children. */
typedef struct Inputs
{
	Flow *flow;
	bool cut_short;
	PlanState *carrier; /* the child whose rows are made from the function's */
} Inputs;

static bool node_carries(PlanState *node, bool cut_short, Flow *flow);

static double
rows_out(const PlanState *node)
{
	return node->instrument->ntuples + node->instrument->tuplecount;
}

/* A row that outbox.receive() turned away has been dealt with. */
static double
rows_passed(const PlanState *node)
{
	double filtered = innerPlanState(node) != NULL ? node->instrument->nfiltered2 : node->instrument->nfiltered1;

	return rows_out(node) + (filtered > 0 && filters_only_by_receive((Node *) node->plan->qual) ? filtered : 0);
}

static bool
aggregate_hides(const AggState *aggregate)
{
	const PlanState *node = &aggregate->ss.ps;

	if (node->instrument->nfiltered1 > 0)
		return true;
	return !aggregate->agg_done && (aggregate->aggstrategy != AGG_HASHED || aggregate->hash_ever_spilled ||
									rows_out(node) < (double) aggregate->hash_ngroups_current);
}

static bool
is_scalar_function_scan(const Plan *plan)
{
	return IsA(plan, FunctionScan) && !expression_returns_set((Node *) ((const FunctionScan *) plan)->functions);
}

/* Whether the join makes at most one row from each row of that input. */
static bool
join_adds_no_rows(const PlanState *node, const PlanState *input)
{
	const Join *join = (const Join *) node->plan;

	return input == outerPlanState(node) &&
		   (join->inner_unique || join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI ||
			is_scalar_function_scan(innerPlan(node->plan)));
}

static bool
join_keeps_all_rows(const PlanState *node, const PlanState *input)
{
	const Join *join = (const Join *) node->plan;
	bool is_outer = input == outerPlanState(node);

	if (join->jointype == JOIN_FULL || join->jointype == (is_outer ? JOIN_LEFT : JOIN_RIGHT))
		return true;

	/* The function is called for each row of the other side. */
	return !is_outer && IsA(join, NestLoop) && ((const NestLoop *) join)->nestParams != NIL && join->joinqual == NIL &&
		   (join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT);
}

static bool
node_hides(const PlanState *node, const PlanState *input, bool cut_short)
{
	if (IsA(node, AggState) && ((const AggState *) node)->numaggs > 0)
		return aggregate_hides((const AggState *) node);
	if (rows_passed(node) < rows_out(input))
		return true;
	switch (nodeTag(node))
	{
		case T_NestLoopState:
		case T_MergeJoinState:
		case T_HashJoinState:
			return rows_out(input) > 1 && !join_adds_no_rows(node, input) &&
				   (cut_short || node->instrument->nfiltered2 > 0 || !join_keeps_all_rows(node, input));
		case T_ProjectSetState:
			return cut_short && rows_out(input) > 1;
		case T_AppendState:
		case T_MergeAppendState:
		case T_RecursiveUnionState:
			return cut_short;
		default:
			return false;
	}
}

static bool
node_can_hide(const PlanState *node, const PlanState *input, bool cut_short)
{
	const Plan *other;

	switch (nodeTag(node))
	{
		case T_NestLoopState:
			other = input == outerPlanState(node) ? innerPlan(node->plan) : outerPlan(node->plan);
			if (((const Join *) node->plan)->joinqual == NIL && other->qual == NIL && is_scalar_function_scan(other))
				return false;
			return !join_keeps_all_rows(node, input);
		case T_MergeJoinState:
		case T_HashJoinState:
			return !join_keeps_all_rows(node, input);
		case T_AggState:
			return ((const AggState *) node)->numaggs == 0;
		case T_SortState:
			return cut_short && !TupIsNull(node->ps_ResultTupleSlot) && !IsA(input, AggState);
		case T_LimitState:
		case T_UniqueState:
		case T_GroupState:
		case T_SetOpState:
		case T_ProjectSetState:
			return true;
		default:
			return false;
	}
}

/* Only a volatile function can take events, and the calls of our own are watched where they are. */
static bool
calls_users_set_function(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset && ((FuncExpr *) node)->funcid >= FirstNormalObjectId)
	{
		HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(((FuncExpr *) node)->funcid));
		bool may_take_events = false;

		if (HeapTupleIsValid(tuple))
		{
			Form_pg_proc function = (Form_pg_proc) GETSTRUCT(tuple);

			may_take_events = function->provolatile == PROVOLATILE_VOLATILE && function->prolang != ClanguageId;
			ReleaseSysCache(tuple);
		}
		if (may_take_events)
			return true;
	}
	return expression_tree_walker(node, calls_users_set_function, arg);
}

/* Whether the rows start at this node.  Sets flow->hidden if the node kept some of them back. */
static bool
is_source(const PlanState *node, Flow *flow)
{
	bool has_more;

	if (flow->source != NULL)
	{
		if (node->ps_ExprContext != flow->source)
			return false;
		flow->hidden |= rows_passed(node) < (double) flow->count;
		return true;
	}

	if (IsA(node, FunctionScanState) &&
		calls_users_set_function((Node *) ((FunctionScan *) node->plan)->functions, NULL))
		has_more = !TupIsNull(((const ScanState *) node)->ss_ScanTupleSlot);
	else if (IsA(node, ProjectSetState) && calls_users_set_function((Node *) node->plan->targetlist, NULL))
		has_more = ((const ProjectSetState *) node)->pending_srf_tuples;
	else
		return false;
	flow->hidden |= (has_more && flow->may_be_unread) || !filters_only_by_receive((Node *) node->plan->qual);
	return true;
}

/* Whether a node may have left rows of its input unread. */
static bool
input_is_cut_short(const PlanState *node, bool cut_short)
{
	if (IsA(node, LimitState))
		return cut_short || ((const LimitState *) node)->lstate != LIMIT_SUBPLANEOF;
	if (IsA(node, SortState) || IsA(node, HashState) ||
		(IsA(node, AggState) && ((const AggState *) node)->aggstrategy != AGG_SORTED))
		return false;
	return cut_short;
}

static bool
search_child(PlanState *child, void *arg)
{
	Inputs *inputs = arg;

	/* A subquery in an expression gives its node a value, and no rows. */
	if (list_member_ptr(child->state->es_subplanstates, child))
		(void) node_carries(child, false, inputs->flow);
	else if (node_carries(child, inputs->cut_short, inputs->flow))
		inputs->carrier = child;
	return false;
}

/* Whether the node's rows are made from the function's.  Sets flow->hidden if it, or a node below it, hid some. */
static bool
node_carries(PlanState *node, bool cut_short, Flow *flow)
{
	Inputs inputs = {flow, input_is_cut_short(node, cut_short)};

	if (is_source(node, flow))
		return true;
	(void) planstate_tree_walker(node, search_child, &inputs);
	if (IsA(node, CteScanState) && node_carries(((CteScanState *) node)->cteplanstate, cut_short, flow))
		inputs.carrier = ((CteScanState *) node)->cteplanstate;
	if (inputs.carrier == NULL || IsA(node, ModifyTableState))
		return false;
	if (flow->source != NULL)
		flow->hidden |= node_hides(node, inputs.carrier, cut_short);
	else if (node_can_hide(node, inputs.carrier, cut_short) || !filters_only_by_receive((Node *) node->plan->qual))
		flow->hidden = true;
	return true;
}

static RowFate
follow(PlanState *plan, bool cut_short, Flow *flow)
{
	bool returned = node_carries(plan, cut_short, flow);

	if (flow->hidden)
		return ROWS_HIDDEN;
	return returned ? ROWS_RETURNED : ROWS_USED;
}

RowFate
fate_of_rows(PlanState *plan, const ExprContext *source, int64 count, bool cut_short)
{
	return follow(plan, cut_short, &(Flow){.source = source, .count = count});
}

RowFate
fate_of_passed_rows(PlanState *plan, bool may_be_unread, bool cut_short)
{
	return follow(plan, cut_short && may_be_unread, &(Flow){.may_be_unread = may_be_unread});
}
