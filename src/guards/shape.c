/*
 * shape.c
 *	  Refusing a query whose shape can hide rows of outbox.consume().
 *
 * The check follows the rows from each call up to the statement's result, and
 * looks at every clause that they pass.  It stops following them at a write,
 * and at a CTE that is written MATERIALIZED.  A part of a query "carries
 * events" if its rows are made from those of a call.
 *
 * The planner has rewritten the outermost query by the time that it asks
 * us.  So a subquery may have been merged into it, EXISTS and IN may have
 * become joins, and UNION ALL may have become a list of members.
 */
#include "postgres.h"

#include "guards/receive.h"
#include "guards/shape.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

typedef struct Scope
{
	Oid consume;
	Query *query;
	List *union_members; /* AppendRelInfos, which only the outermost query has */
	List *ctes;			 /* the visible CommonTableExprs, innermost first */
	List *carrying_ctes; /* those among them that carry events */
} Scope;

static bool query_carries(Query *query, const Scope *outer, List *union_members);
static bool from_list_carries(const FromExpr *from, Scope *scope);

static void
refuse(const char *clause)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("%s could hide events that outbox.consume() takes", clause),
			 errdetail("Every event of the batch is done when the transaction commits, whether or not the query "
					   "shows it."),
			 errhint("Take fewer with max_events, choose them by the subscription's topics, or look with "
					 "outbox.peek(). To take them all and use only some, write " TAKE_THEM_ALL ".")));
}

static bool
calls_consume(Node *node, void *scope)
{
	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == ((Scope *) scope)->consume)
		return true;
	return expression_tree_walker(node, calls_consume, scope);
}

/* Checks the subqueries in expressions.  EXISTS, IN, ANY and ALL stop at the first row that decides. */
static bool
check_sublinks(Node *node, void *scope)
{
	if (node == NULL)
		return false;
	if (IsA(node, SubLink))
	{
		SubLink *link = (SubLink *) node;
		SubLinkType type = link->subLinkType;

		if (query_carries(castNode(Query, link->subselect), scope, NIL) &&
			(type == EXISTS_SUBLINK || type == ANY_SUBLINK || type == ALL_SUBLINK))
			refuse("EXISTS or IN");
	}
	return expression_tree_walker(node, check_sublinks, scope);
}

static bool
cte_carries(const char *name, const Scope *scope)
{
	ListCell *cell;

	foreach(cell, scope->ctes)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, name) == 0)
			return list_member_ptr(scope->carrying_ctes, lfirst(cell));
	}
	return false;
}

static bool
relation_carries(Index number, Scope *scope)
{
	RangeTblEntry *entry = rt_fetch(number, scope->query->rtable);
	bool is_union = false;
	bool carries = false;
	ListCell *cell;

	foreach(cell, scope->union_members)
	{
		const AppendRelInfo *member = lfirst_node(AppendRelInfo, cell);

		if (member->parent_relid == number && member->child_relid != number)
		{
			is_union = true;
			carries |= relation_carries(member->child_relid, scope);
		}
	}
	if (is_union)
		return carries;
	if (entry->rtekind == RTE_SUBQUERY)
		return entry->subquery != NULL && query_carries(entry->subquery, scope, NIL);
	if (entry->rtekind == RTE_CTE)
		return cte_carries(entry->ctename, scope);
	return entry->rtekind == RTE_FUNCTION && calls_consume((Node *) entry->functions, scope);
}

/* Whether an item of the query's FROM has exactly one row, whatever the data. */
static bool
is_one_row(Node *item, const Query *query)
{
	const RangeTblEntry *entry;
	const Query *inner;
	ListCell *cell;

	if (IsA(item, FromExpr))
	{
		foreach(cell, ((FromExpr *) item)->fromlist)
		{
			if (!is_one_row(lfirst(cell), query))
				return false;
		}
		return ((FromExpr *) item)->quals == NULL;
	}
	if (!IsA(item, RangeTblRef))
		return false;

	entry = rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable);
	if (entry->rtekind == RTE_FUNCTION)
		return !expression_returns_set((Node *) entry->functions);
	if (entry->rtekind == RTE_VALUES)
		return list_length(entry->values_lists) == 1;
	if (entry->rtekind != RTE_SUBQUERY || entry->inh)
		return entry->rtekind == RTE_RESULT;

	inner = entry->subquery;
	if (inner->setOperations != NULL || inner->hasTargetSRFs || inner->havingQual != NULL ||
		inner->limitCount != NULL || inner->limitOffset != NULL)
		return false;
	return (inner->hasAggs && inner->groupClause == NIL && inner->groupingSets == NIL) ||
		   is_one_row((Node *) inner->jointree, inner);
}

/* The range table index of an item of FROM that is a single relation, or 0. */
static int
sole_relation(Node *item)
{
	while (IsA(item, FromExpr) && list_length(((FromExpr *) item)->fromlist) == 1)
		item = linitial(((FromExpr *) item)->fromlist);
	return IsA(item, RangeTblRef) ? ((RangeTblRef *) item)->rtindex : 0;
}

/* Whether "events" is evaluated anew for each row of "other", as in "FROM names, outbox.consume(name)". */
static bool
is_driven_by(Node *events, Node *other, const Query *query)
{
	const RangeTblEntry *entry;
	ListCell *cell;

	if (sole_relation(events) == 0)
		return false;
	entry = rt_fetch(sole_relation(events), query->rtable);
	foreach(cell, entry->rtekind == RTE_SUBQUERY ? pull_vars_of_level((Node *) entry->subquery, 1)
												 : pull_vars_of_level((Node *) entry->functions, 0))
	{
		if (IsA(lfirst(cell), Var) && (int) lfirst_node(Var, cell)->varno == sole_relation(other))
			return true;
	}
	return false;
}

/* Even a join without a condition loses every event when the other side is empty. */
static void
check_cross_join(Node *events, Node *other, const Query *query)
{
	if (!is_one_row(other, query) && !is_driven_by(events, other, query))
		refuse("an inner join");
}

static void
check_join(const JoinExpr *join, bool events_are_left, const Query *query)
{
	if (join->jointype == JOIN_FULL || join->jointype == (events_are_left ? JOIN_LEFT : JOIN_RIGHT))
		return;
	if (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI)
		refuse("EXISTS or IN");
	if (!filters_only_by_receive(join->quals))
		refuse("a join's condition");
	check_cross_join(events_are_left ? join->larg : join->rarg, events_are_left ? join->rarg : join->larg, query);
}

/* The item is a node of a join tree, or of a tree of set operations. */
static bool
item_carries(Node *item, Scope *scope)
{
	bool left;
	bool right;

	check_stack_depth();
	if (IsA(item, RangeTblRef))
		return relation_carries(((RangeTblRef *) item)->rtindex, scope);
	if (IsA(item, FromExpr))
		return from_list_carries((FromExpr *) item, scope);
	if (IsA(item, SetOperationStmt))
	{
		const SetOperationStmt *operation = (SetOperationStmt *) item;

		left = item_carries(operation->larg, scope);
		right = item_carries(operation->rarg, scope);
		if ((left || right) && !(operation->op == SETOP_UNION && operation->all))
			refuse("a set operation other than UNION ALL");
		return left || right;
	}

	left = item_carries(castNode(JoinExpr, item)->larg, scope);
	right = item_carries(castNode(JoinExpr, item)->rarg, scope);
	if (left)
		check_join((JoinExpr *) item, true, scope->query);
	if (right)
		check_join((JoinExpr *) item, false, scope->query);
	return left || right;
}

/* Whether a condition reads that relation and no other. */
static bool
reads_only(Node *condition, int relation)
{
	List *columns = pull_vars_of_level(condition, 0);
	ListCell *cell;

	foreach(cell, columns)
	{
		if (!IsA(lfirst(cell), Var) || (int) lfirst_node(Var, cell)->varno != relation)
			return false;
	}
	return columns != NIL;
}

/* The conditions that meet rows of "events".  One on the relation that drives the call is applied before it. */
static List *
conditions_after_call(const FromExpr *from, Node *events, const Query *query)
{
	List *all = from->quals != NULL && IsA(from->quals, List) ? (List *) from->quals
															  : make_ands_implicit((Expr *) from->quals);
	Node *first = linitial(from->fromlist);
	int driver = is_driven_by(events, first, query) ? sole_relation(first) : 0;
	List *after = NIL;
	ListCell *cell;

	foreach(cell, all)
	{
		if (!reads_only(lfirst(cell), driver))
			after = lappend(after, lfirst(cell));
	}
	return after;
}

static bool
from_list_carries(const FromExpr *from, Scope *scope)
{
	bool carries = false;
	ListCell *cell;
	ListCell *other;

	foreach(cell, from->fromlist)
	{
		if (!item_carries(lfirst(cell), scope))
			continue;
		carries = true;
		foreach(other, from->fromlist)
		{
			if (other != cell)
				check_cross_join(lfirst(cell), lfirst(other), scope->query);
		}
		if (!filters_only_by_receive((Node *) conditions_after_call(from, lfirst(cell), scope->query)))
			refuse("a WHERE condition other than outbox.receive()");
	}
	return carries;
}

static void
enter_ctes(Scope *scope)
{
	ListCell *cell;

	foreach(cell, scope->query->cteList)
	{
		CommonTableExpr *cte = lfirst_node(CommonTableExpr, cell);

		if (query_carries(castNode(Query, cte->ctequery), scope, NIL) && cte->ctematerialized != CTEMaterializeAlways)
			scope->carrying_ctes = lcons(cte, list_copy(scope->carrying_ctes));
		scope->ctes = lcons(cte, list_copy(scope->ctes));
	}
}

/* LIMIT ALL and OFFSET 0 are no limit.  In a subquery the 0 is still inside a cast to bigint. */
static bool
is_limited(const Query *query)
{
	const Node *count = query->limitCount == NULL ? NULL : eval_const_expressions(NULL, query->limitCount);
	const Node *offset = query->limitOffset == NULL ? NULL : eval_const_expressions(NULL, query->limitOffset);

	return (count != NULL && !(IsA(count, Const) && ((const Const *) count)->constisnull)) ||
		   (offset != NULL && !(IsA(offset, Const) && (((const Const *) offset)->constisnull ||
													   DatumGetInt64(((const Const *) offset)->constvalue) == 0)));
}

static bool
query_carries(Query *query, const Scope *outer, List *union_members)
{
	Scope scope = {outer->consume, query, union_members, outer->ctes, outer->carrying_ctes};
	bool is_write = query->commandType == CMD_INSERT || query->commandType == CMD_UPDATE ||
					query->commandType == CMD_DELETE;

	check_stack_depth();
	enter_ctes(&scope);
	(void) query_tree_walker(query, check_sublinks, &scope, QTW_IGNORE_RC_SUBQUERIES | QTW_IGNORE_JOINALIASES);

	if (item_carries(query->setOperations != NULL ? query->setOperations : (Node *) query->jointree, &scope))
	{
		if (query->commandType != CMD_SELECT && !is_write)
			refuse("MERGE");
		if (query->havingQual != NULL)
			refuse("HAVING");
		if (query->groupClause != NIL && !query->hasAggs)
			refuse("GROUP BY without an aggregate");
		if (query->hasTargetSRFs)
			refuse("a set-returning function in the select list");
	}
	else if (!calls_consume((Node *) query->targetList, &scope))
		return false;

	if (query->distinctClause != NIL)
		refuse("DISTINCT");
	if (is_limited(query))
		refuse("LIMIT or OFFSET");
	return !is_write;
}

void
shape_check(PlannerInfo *root, Oid consume)
{
	while (root->parent_root != NULL)
		root = root->parent_root;
	(void) query_carries(root->parse, &(Scope){consume}, root->append_rel_list);
}

bool
shape_is_in_materialized_cte(const PlannerInfo *root)
{
	/* The planner takes a query's CTEs first, in order, and adds to cte_plan_ids as it finishes each. */
	for (root = root->parent_root; root != NULL; root = root->parent_root)
	{
		int finished = list_length(root->cte_plan_ids);

		if (finished < list_length(root->parse->cteList) &&
			list_nth_node(CommonTableExpr, root->parse->cteList, finished)->ctematerialized == CTEMaterializeAlways)
			return true;
	}
	return false;
}
