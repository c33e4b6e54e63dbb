/*
 * batch_guard.c
 *	  Watching the queries that call outbox.consume() or outbox.lease().
 *
 * 1. The planner calls outbox_plan_batch() for each call of either function.
 *    For consume(), that refuses the shapes that can hide a row (shape.c).
 * 2. When a plan with such a call starts, we have the executor count its rows.
 * 3. The function reports each batch to batch_returned().  For consume(), that
 *    refuses a statement that commits at once (autocommit.c).
 * 4. When the query ends, we see whether all of the batch's rows came out of it
 *    (row_flow.c).  If not, consume() is an error, and a lease is marked so
 *    that it can be acknowledged only by ids.  If it is too late for that, the
 *    ack is undone by an error.
 * 5. A savepoint can swallow the error of step 4 and keep the batch.  So a
 *    transaction cannot commit with a consumed batch that has not passed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/compat.h"
#include "core/errors.h"
#include "core/ids.h"
#include "delivery/consume.h"
#include "delivery/lease.h"
#include "executor/executor.h"
#include "guards/autocommit.h"
#include "guards/batch_guard.h"
#include "guards/row_flow.h"
#include "guards/shape.h"
#include "lib/ilist.h"
#include "nodes/supportnodes.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/*
 * A plan does not show whether a CTE was written MATERIALIZED, so a call inside
 * one is marked in this field, which otherwise affects only how a call is printed.
 */
#define TAKES_THEM_ALL COERCE_SQL_SYNTAX

/* A running query whose plan has a call.  It lives in the query's own memory. */
typedef struct WatchedQuery
{
	dlist_node link;
	MemoryContextCallback on_free;
	QueryDesc *query;
	const EState *state;
	bool ran_to_end;
	bool skipped_rows; /* by MOVE, or by FETCH with a position */
	bool held_rows;	   /* a commit put rows aside that had not been fetched */
} WatchedQuery;

/* What one call in a query has returned.  A lateral call returns a batch for each row that drives it. */
typedef struct Returned
{
	const WatchedQuery *watched; /* NULL once the query is gone */
	const ExprContext *source;
	SubTransactionId subtransaction;
	int64 count;
	List *leases;	  /* their delivery ids; NIL for consume() */
	bool acked_whole; /* one of those was acknowledged without ids while the query was still open */
} Returned;

static ExecutorStart_hook_type next_start;
static ExecutorRun_hook_type next_run;
static ExecutorEnd_hook_type next_end;

/* How a plan's list of dependencies names the two functions.  Planning a call sets them. */
static uint32 consume_hash;
static uint32 lease_hash;

static dlist_head watched_queries = DLIST_STATIC_INIT(watched_queries);

/* The Returned that have yet to pass, in TopTransactionContext. */
static List *unchecked;

/* The planner asks for a call's number of rows once it has merged the subqueries and views around the call. */
static void
call_is_planned(const SupportRequestRows *request)
{
	uint32 hash = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(request->funcid));

	if (strcmp(get_func_name(request->funcid), "lease") == 0)
		lease_hash = hash;
	else
	{
		consume_hash = hash;
		shape_check(request->root, request->funcid);
	}
}

PG_FUNCTION_INFO_V1(outbox_plan_batch);
Datum
outbox_plan_batch(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestRows) && ((SupportRequestRows *) request)->root != NULL)
		call_is_planned((SupportRequestRows *) request);
	else if (IsA(request, SupportRequestSimplify))
	{
		const SupportRequestSimplify *simplify = (SupportRequestSimplify *) request;

		if (simplify->root != NULL && shape_is_in_materialized_cte(simplify->root))
		{
			FuncExpr *call = copyObjectImpl(simplify->fcall);

			call->funcformat = TAKES_THEM_ALL;
			PG_RETURN_POINTER(call);
		}
	}
	PG_RETURN_POINTER(NULL);
}

static bool
plan_takes_events(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->invalItems)
	{
		const PlanInvalItem *item = lfirst_node(PlanInvalItem, cell);

		if (item->cacheId == PROCOID && (item->hashValue == consume_hash || item->hashValue == lease_hash))
			return true;
	}
	return false;
}

static WatchedQuery *
find_watched(const EState *state)
{
	dlist_iter each;

	dlist_foreach(each, &watched_queries)
	{
		WatchedQuery *watched = dlist_container(WatchedQuery, link, each.cur);

		if (watched->state == state)
			return watched;
	}
	return NULL;
}

static void
stop_watching(void *arg)
{
	WatchedQuery *watched = arg;
	ListCell *cell;

	dlist_delete(&watched->link);
	foreach(cell, unchecked)
	{
		Returned *returned = lfirst(cell);

		if (returned->watched == watched)
			returned->watched = NULL;
	}
}

static void
query_starts(QueryDesc *query, int flags)
{
	bool takes_events = plan_takes_events(query->plannedstmt);
	WatchedQuery *watched;

	if (takes_events)
		query->instrument_options |= INSTRUMENT_ROWS;
	next_start(query, flags);
	if (!takes_events)
		return;
	watched = MemoryContextAlloc(query->estate->es_query_cxt, sizeof(WatchedQuery));
	*watched = (WatchedQuery){.on_free = {stop_watching, watched}, .query = query, .state = query->estate};
	MemoryContextRegisterResetCallback(query->estate->es_query_cxt, &watched->on_free);
	dlist_push_head(&watched_queries, &watched->link);
}

static void
query_runs(COMPAT_EXECUTOR_RUN_PARAMETERS)
{
	WatchedQuery *watched = find_watched(query->estate);

	next_run(COMPAT_EXECUTOR_RUN_ARGUMENTS);
	if (watched == NULL || !ScanDirectionIsForward(direction))
		return;
	watched->ran_to_end |= count == 0 || query->estate->es_processed < count;
	if (query->estate->es_processed > 0 && ActivePortal != NULL && ActivePortal->queryDesc == query)
	{
		watched->skipped_rows |= query->dest->mydest == DestNone;
		watched->held_rows |= ActivePortal->holdStore != NULL;
	}
}

static Returned *
find_or_add_returned(const WatchedQuery *watched, const ExprContext *source)
{
	Returned *returned;
	ListCell *cell;

	foreach(cell, unchecked)
	{
		returned = lfirst(cell);
		if (returned->watched == watched && returned->source == source)
			return returned;
	}
	returned = palloc(sizeof(Returned));
	*returned = (Returned){watched, source, GetCurrentSubTransactionId()};
	unchecked = lappend(unchecked, returned);
	return returned;
}

static void
batch_returned(FunctionCallInfo fcinfo, const pg_uuid_t *delivery_id, bool is_lease)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	const WatchedQuery *watched = find_watched(result->econtext->ecxt_estate);
	MemoryContext caller;
	Returned *returned;

	if (watched == NULL)
		return;
	if (!is_lease)
		autocommit_check(watched->query, fcinfo->flinfo->fn_oid);
	if (delivery_id == NULL || castNode(FuncExpr, fcinfo->flinfo->fn_expr)->funcformat == TAKES_THEM_ALL)
		return;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	returned = find_or_add_returned(watched, result->econtext);
	returned->count += tuplestore_tuple_count(result->setResult);
	if (is_lease)
		returned->leases = lappend(returned->leases, memcpy(palloc(sizeof(pg_uuid_t)), delivery_id, sizeof(pg_uuid_t)));
	MemoryContextSwitchTo(caller);
}

static void
lease_acked_whole(const pg_uuid_t *delivery_id)
{
	ListCell *cell;
	ListCell *lease;

	foreach(cell, unchecked)
	{
		Returned *returned = lfirst(cell);

		foreach(lease, returned->leases)
			returned->acked_whole |= uuid_equal(lfirst(lease), delivery_id);
	}
}

static void
report_unfetched(const Returned *returned)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("not all events that outbox.consume() took were fetched"),
			 errdetail("It took %lld, and all of them would be done when the transaction commits.",
					   (long long) returned->count),
			 errhint("Fetch every row, or take fewer with max_events. To take them all and use only some, "
					 "write " TAKE_THEM_ALL ".")));
}

static void
check_consumed(const WatchedQuery *watched, const Returned *returned)
{
	if (watched->held_rows)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot commit before all events that outbox.consume() took are fetched"),
				 errdetail("It took %lld, and the first commit would mark all of them as done.",
						   (long long) returned->count),
				 errhint("Commit after the loop over the batch. To commit each event, take them with "
						 "max_events => 1.")));

	/* The query's shape hides nothing, so one that ran to its end has passed on every row. */
	if (watched->skipped_rows ||
		(!watched->ran_to_end && rows_were_hidden(watched->query->planstate, returned->source, returned->count, true)))
		report_unfetched(returned);
}

static void
check_leased(const WatchedQuery *watched, const Returned *returned)
{
	ListCell *cell;

	if (!watched->skipped_rows &&
		!rows_were_hidden(watched->query->planstate, returned->source, returned->count, !watched->ran_to_end))
		return;
	if (returned->acked_whole)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("a delivery cannot be acknowledged as a whole"),
				 errdetail("The query that called outbox.lease() did not return all of its events."),
				 errhint("Pass outbox.ack() the ids of the events that were handled. To take fewer events, use "
						 "max_events instead of LIMIT or WHERE.")));

	/* A cursor that a commit closes has no snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, returned->leases)
		lease_mark_rows_hidden(lfirst(cell));
	PopActiveSnapshot();
}

static void
query_ends(QueryDesc *query)
{
	const WatchedQuery *watched = find_watched(query->estate);

	for (int i = list_length(unchecked) - 1; watched != NULL && i >= 0; i--)
	{
		Returned *returned = list_nth(unchecked, i);

		if (returned->watched != watched)
			continue;
		if (returned->leases == NIL)
			check_consumed(watched, returned);
		else
			check_leased(watched, returned);
		unchecked = list_delete_nth_cell(unchecked, i);
		list_free_deep(returned->leases);
		pfree(returned);
	}
	next_end(query);
}

static void
subtransaction_ends(SubXactEvent event, SubTransactionId id, SubTransactionId parent_id, void *arg)
{
	ListCell *cell;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach(cell, unchecked)
	{
		if (((Returned *) lfirst(cell))->subtransaction >= id)
			unchecked = foreach_delete_current(unchecked, cell);
	}
}

static void
transaction_ends(XactEvent event, void *arg)
{
	ListCell *cell;

	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
	{
		unchecked = NIL;
		return;
	}
	foreach(cell, unchecked)
	{
		if (((Returned *) lfirst(cell))->leases == NIL)
			report_unfetched(lfirst(cell));
	}
}

void
batch_guard_init(void)
{
	next_start = ExecutorStart_hook != NULL ? ExecutorStart_hook : standard_ExecutorStart;
	next_run = ExecutorRun_hook != NULL ? ExecutorRun_hook : standard_ExecutorRun;
	next_end = ExecutorEnd_hook != NULL ? ExecutorEnd_hook : standard_ExecutorEnd;
	ExecutorStart_hook = query_starts;
	ExecutorRun_hook = query_runs;
	ExecutorEnd_hook = query_ends;
	batch_returned_hook = batch_returned;
	lease_acked_whole_hook = lease_acked_whole;
	RegisterXactCallback(transaction_ends, NULL);
	RegisterSubXactCallback(subtransaction_ends, NULL);
}
