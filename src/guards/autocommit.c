/*
 * autocommit.c
 *	  Refusing a consume() that would commit before anybody can act on its events.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "guards/autocommit.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/*
 * Several statements in one message share an implicit block, which commits
 * before the client hears anything.  The server has no call that tells it from
 * a real block, but only an implicit one can be ended and begun again like this.
 */
static bool
client_began_transaction(void)
{
	if (!IsTransactionBlock())
		return false;
	EndImplicitTransactionBlock();
	if (IsTransactionBlock())
		return true;
	BeginImplicitTransactionBlock();
	return false;
}

/*
 * Whether a function, procedure or DO block sent the running statement.  Each
 * language adds an error context, while the protocol adds only the one that
 * shows parameters.  A hook that counted nested statements would miss those
 * that began before the library was loaded.
 */
static bool
is_inside_routine(void)
{
	for (const ErrorContextCallback *context = error_context_stack; context != NULL; context = context->previous)
	{
		if (context->callback != ParamsErrorCallback)
			return true;
	}
	return false;
}

/* A built-in function that writes is marked unsafe for parallel queries, which sets it apart from random(). */
static bool
function_may_write(Oid function, void *consume)
{
	if (function == *(Oid *) consume || func_volatile(function) != PROVOLATILE_VOLATILE)
		return false;
	return function >= FirstNormalObjectId || function == F_PG_NOTIFY || func_parallel(function) == PROPARALLEL_UNSAFE;
}

static bool
expression_may_write(Node *node, void *consume)
{
	return node != NULL && (check_functions_in_node(node, function_may_write, consume) ||
							expression_tree_walker(node, expression_may_write, consume));
}

static bool
plan_may_write(PlanState *node, void *consume)
{
	const Plan *plan = node->plan;

	return IsA(plan, ModifyTable) || expression_may_write((Node *) plan->targetlist, consume) ||
		   expression_may_write((Node *) plan->qual, consume) ||
		   (IsA(plan, FunctionScan) &&
			expression_may_write((Node *) ((const FunctionScan *) plan)->functions, consume)) ||
		   planstate_tree_walker(node, plan_may_write, consume);
}

bool
feeds_function(const QueryDesc *query)
{
	return (query->dest->mydest == DestSQLFunction || query->dest->mydest == DestTuplestore) && is_inside_routine();
}

void
autocommit_check(const QueryDesc *query, Oid consume)
{
	if (is_inside_routine() || client_began_transaction() || query->dest->mydest == DestIntoRel ||
		query->dest->mydest == DestTransientRel || plan_may_write(query->planstate, &consume))
		return;
	ereport(ERROR,
			(errcode(ERRCODE_NO_ACTIVE_SQL_TRANSACTION),
			 errmsg("outbox.consume() needs a transaction block, or a statement that handles the events"),
			 errdetail("With autocommit, the events would be done before the client could act on them."),
			 errhint("Send BEGIN first, and COMMIT when the events are handled. To look at events without taking "
					 "them, use outbox.peek().")));
}
