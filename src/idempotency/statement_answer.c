/*
 * statement_answer.c
 *	  Giving every row of a statement the same answer about one event.
 *
 * guards/receive.c has most calls of receive() evaluated only once.  It cannot
 * when the params are volatile or come from a row, nor before the
 * extension is updated.  Such a call runs for each row, and the first row would
 * spend the key.  So a call whose event does not come from a row keeps saying
 * yes until its statement ends.
 */
#include "postgres.h"

#include "idempotency/statement_answer.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

typedef struct Yes
{
	uint64 event;
	CommandId statement;
} Yes;

static bool
may_vary_by_row(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var) || IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, SubPlan) ||
		(IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN))
		return true;
	return expression_tree_walker(node, may_vary_by_row, arg);
}

static bool
names_one_event(const FmgrInfo *call, int nargs)
{
	if (call->fn_expr == NULL || !IsA(call->fn_expr, FuncExpr))
		return false;

	/* PL/pgSQL keeps a simple expression for the whole transaction, and each evaluation is a statement of its own. */
	if (MemoryContextGetParent(call->fn_mcxt) == TopTransactionContext)
		return false;
	for (int i = 0; i < nargs; i++)
	{
		Node *argument = list_nth(((FuncExpr *) call->fn_expr)->args, i);

		if (may_vary_by_row(argument, NULL) || contain_volatile_functions(argument))
			return false;
	}
	return true;
}

bool
is_new_to_statement(FunctionCallInfo fcinfo, int nargs, uint64 event, bool is_new)
{
	FmgrInfo *call = fcinfo->flinfo;
	Yes *yes = call->fn_extra;

	if (!ActiveSnapshotSet())
		return is_new;

	/* Our own writes advance the command counter, but not that of the statement's snapshot. */
	if (!is_new)
		return yes != NULL && yes->event == event && yes->statement == GetActiveSnapshot()->curcid;
	if (yes == NULL && names_one_event(call, nargs))
		yes = call->fn_extra = MemoryContextAlloc(call->fn_mcxt, sizeof(Yes));
	if (yes != NULL)
		*yes = (Yes){event, GetActiveSnapshot()->curcid};
	return true;
}

/* A recheck has an executor of its own, directly inside the statement's.  A function's query lies deeper. */
bool
is_rechecking_row(FunctionCallInfo fcinfo)
{
	MemoryContext memory = fcinfo->flinfo->fn_mcxt;
	MemoryContext parent = MemoryContextGetParent(memory);

	return parent != NULL && strcmp(memory->name, "ExecutorState") == 0 && strcmp(parent->name, "ExecutorState") == 0;
}
