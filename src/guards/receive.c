/*
 * receive.c
 *	  outbox.receive() and outbox.receive_version() as parts of a query.
 *
 * Both say yes only once, and so do the barriers of TCC and sagas, which share
 * the support function here.  PostgreSQL may evaluate a volatile call more often
 * than the query's author expects, and the first time would spend the key.
 *
 * 1. In "UPDATE ... WHERE outbox.receive('c', 'id', '{}') AND name = 'carol'",
 *    it would run for each row.  When no row affects the arguments, the call is
 *    planned as "(SELECT outbox.receive(...))", which runs once.
 * 2. When the id comes from a relation's rows, a nested loop would scan them
 *    again for each row of the other side.  So that relation is materialized.
 * 3. The call is costed high, so that the relation's other conditions come
 *    first, and a row that they reject keeps its key.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "guards/receive.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

/* In units of cpu_operator_cost.  A user's function has 100 by default. */
#define CALL_COST 1000

static set_rel_pathlist_hook_type next_pathlist_hook;
static Oid support_function = InvalidOid;

static bool
is_call_of(const Node *node, const char *name)
{
	Oid function;

	if (!IsA(node, FuncExpr))
		return false;
	function = ((const FuncExpr *) node)->funcid;
	return get_func_namespace(function) == get_namespace_oid("outbox", true) &&
		   strcmp(get_func_name(function), name) == 0;
}

/* Whether an operator's arguments are a receive_version() call and something that no row affects. */
static bool
compares_verdict(List *operands)
{
	return list_length(operands) == 2 &&
		   ((is_call_of(linitial(operands), "receive_version") && !contain_var_clause(lsecond(operands))) ||
			(is_call_of(lsecond(operands), "receive_version") && !contain_var_clause(linitial(operands))));
}

bool
filters_only_by_receive(Node *condition)
{
	ListCell *cell;

	if (condition == NULL)
		return true;
	if (is_andclause(condition))
		return filters_only_by_receive((Node *) ((BoolExpr *) condition)->args);
	switch (nodeTag(condition))
	{
		case T_List:
			foreach(cell, (List *) condition)
			{
				if (!filters_only_by_receive(lfirst(cell)))
					return false;
			}
			return true;
		case T_Const:
			return !((Const *) condition)->constisnull && DatumGetBool(((Const *) condition)->constvalue);
		case T_BooleanTest:
			return ((BooleanTest *) condition)->booltesttype == IS_TRUE &&
				   filters_only_by_receive((Node *) ((BooleanTest *) condition)->arg);
		case T_OpExpr:
			if (((OpExpr *) condition)->opno == BooleanEqualOperator)
				return filters_only_by_receive((Node *) ((OpExpr *) condition)->args);
			return compares_verdict(((OpExpr *) condition)->args);
		case T_ScalarArrayOpExpr:
			return compares_verdict(((ScalarArrayOpExpr *) condition)->args);
		default:
			return is_call_of(condition, "receive");
	}
}

/* "depth" counts the subqueries entered, whose own columns and aggregates are no reference to our rows. */
static bool
depends_on_row(Node *node, void *depth)
{
	int level = *(int *) depth;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup >= level;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, depends_on_row, &(int){level + 1}, 0);
	if (IsA(node, Aggref) && (int) ((Aggref *) node)->agglevelsup >= level)
		return true;
	if (level == 0 && (IsA(node, WindowFunc) || IsA(node, GroupingFunc) || IsA(node, PlaceHolderVar) ||
					   IsA(node, SubPlan) || (IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN)))
		return true;
	return expression_tree_walker(node, depends_on_row, depth);
}

/*
 * Whether the query may evaluate an expression more than once.  A statement
 * with no table is left as it is, so that PL/pgSQL can still evaluate it
 * without the executor.  So is the subquery that this file makes.
 */
static bool
may_evaluate_repeatedly(const PlannerInfo *root)
{
	const Query *query = root->parse;
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind != RTE_RESULT)
			return true;
	}
	if (query->hasTargetSRFs)
		return true;
	return root->parent_root != NULL && (query->jointree->quals != NULL || list_length(query->targetList) != 1 ||
										 !IsA(linitial_node(TargetEntry, query->targetList)->expr, FuncExpr));
}

static Node *
as_subquery(const FuncExpr *call)
{
	Query *query = makeNode(Query);
	SubLink *link = makeNode(SubLink);
	Node *copy = copyObjectImpl(call);

	/* An argument may read a CTE, which is now one level further out. */
	IncrementVarSublevelsUp(copy, 1, 0);
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->jointree = makeFromExpr(NIL, NULL);
	query->targetList = list_make1(makeTargetEntry((Expr *) copy, 1, NULL, false));
	query->hasSubLinks = checkExprHasSubLink(copy);
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) query;
	link->location = -1;
	return (Node *) link;
}

/* A volatile issued_at, such as clock_timestamp(), does not make the event another one. */
static bool
is_same_for_all_rows(List *arguments)
{
	ListCell *cell;

	foreach(cell, arguments)
	{
		if (exprType(lfirst(cell)) != TIMESTAMPTZOID && contain_volatile_functions(lfirst(cell)))
			return false;
	}
	return !depends_on_row((Node *) arguments, &(int){0}) && !expression_returns_set((Node *) arguments);
}

static bool
has_call(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, has_call, arg, 0);
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid >= FirstNormalObjectId &&
		get_func_support(((FuncExpr *) node)->funcid) == support_function)
		return true;
	return expression_tree_walker(node, has_call, arg);
}

static bool
scan_has_call(const RelOptInfo *relation, const RangeTblEntry *entry)
{
	ListCell *cell;

	foreach(cell, relation->baserestrictinfo)
	{
		if (has_call((Node *) lfirst_node(RestrictInfo, cell)->clause, NULL))
			return true;
	}
	return entry->rtekind == RTE_SUBQUERY && has_call((Node *) entry->subquery, NULL);
}

/* Leaves a joined relation with a call only one way to be read.  A lateral one has new rows each time anyway. */
static void
scan_only_once(PlannerInfo *root, RelOptInfo *relation, Index number, RangeTblEntry *entry)
{
	Path *cheapest = NULL;
	ListCell *cell;

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, relation, number, entry);
	if (relation->reloptkind != RELOPT_BASEREL || bms_membership(root->all_baserels) != BMS_MULTIPLE ||
		IS_DUMMY_REL(relation) || !scan_has_call(relation, entry))
		return;
	foreach(cell, relation->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->param_info == NULL && (cheapest == NULL || compare_path_costs(path, cheapest, TOTAL_COST) < 0))
			cheapest = path;
	}
	if (cheapest != NULL)
		relation->pathlist = list_make1(create_material_path(relation, cheapest));
}

static Node *
simplify_call(const SupportRequestSimplify *request)
{
	PlannerInfo *root = request->root;

	if (root == NULL || root->parse == NULL || !may_evaluate_repeatedly(root) ||
		!is_same_for_all_rows(request->fcall->args))
		return NULL;

	/* The planner turns subqueries into plans right after this, if the query says that it has any. */
	root->parse->hasSubLinks = true;
	return as_subquery(request->fcall);
}

PG_FUNCTION_INFO_V1(outbox_plan_receive);
Datum
outbox_plan_receive(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (!OidIsValid(support_function))
	{
		next_pathlist_hook = set_rel_pathlist_hook;
		set_rel_pathlist_hook = scan_only_once;
	}
	support_function = fcinfo->flinfo->fn_oid;

	if (IsA(request, SupportRequestCost))
	{
		((SupportRequestCost *) request)->startup = 0;
		((SupportRequestCost *) request)->per_tuple = CALL_COST * cpu_operator_cost;
		PG_RETURN_POINTER(request);
	}
	PG_RETURN_POINTER(IsA(request, SupportRequestSimplify) ? simplify_call((SupportRequestSimplify *) request) : NULL);
}
