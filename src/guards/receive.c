/*
 * receive.c
 *	  outbox.receive() and outbox.receive_version() as parts of a query.
 *
 * Both say yes only once.  PostgreSQL evaluates a volatile call for each row,
 * so in "UPDATE ... WHERE outbox.receive('c', 'id', '{}') AND name = 'carol'"
 * the first row scanned would spend the key, whichever row that is.  When no
 * row affects the arguments, the call is therefore planned as the subquery
 * "(SELECT outbox.receive(...))", which runs once in each execution.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_operator.h"
#include "fmgr.h"
#include "guards/receive.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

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

PG_FUNCTION_INFO_V1(outbox_plan_receive);
Datum
outbox_plan_receive(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	Node *arguments;

	if (!IsA(request, SupportRequestSimplify) || request->root == NULL || request->root->parse == NULL)
		PG_RETURN_POINTER(NULL);
	arguments = (Node *) request->fcall->args;
	if (!may_evaluate_repeatedly(request->root) || depends_on_row(arguments, &(int){0}) ||
		contain_volatile_functions(arguments) || expression_returns_set(arguments))
		PG_RETURN_POINTER(NULL);

	/* The planner turns subqueries into plans right after this, if the query says that it has any. */
	request->root->parse->hasSubLinks = true;
	PG_RETURN_POINTER(as_subquery(request->fcall));
}
