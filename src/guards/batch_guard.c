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
 * 5. If the rows became a function's result, step 4 is repeated for the query
 *    that called the function.  That is the next one to end of those that
 *    began before the rows were passed on.
 * 6. A savepoint can swallow the error of step 4 and keep the batch.  So a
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
#include "guards/merge.h"
#include "guards/plpgsql_caller.h"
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

/* A running query that has a call, or that runs while rows are being passed on.  It lives in the query's memory. */
typedef struct WatchedQuery
{
	dlist_node link;
	MemoryContextCallback on_free;
	QueryDesc *query;
	const EState *state;
	uint64 began_at; /* by query_clock; 0 if it was already running */
	uint64 fetched;
	bool ran_to_end;
	bool feeds_function; /* its rows become a function's result */
	bool fetched_ahead;	 /* the last fetch got several rows, and its caller may have seen only the first */
	bool use_unknown;	 /* PL/pgSQL took the rows in a way that does not show which it uses */
	bool skipped_rows;	 /* by MOVE, or by FETCH with a position */
	bool held_rows;		 /* a commit put rows aside that had not been fetched */
} WatchedQuery;

/* What one call in a query has returned.  A lateral call returns a batch for each row that drives it. */
typedef struct Returned
{
	const WatchedQuery *watched; /* NULL once the query is gone */
	const ExprContext *source;
	uint64 passed_on_at; /* by query_clock, once the rows are a function's result; until then 0 */
	SubTransactionId subtransaction;
	int64 count;
	List *leases;	  /* their delivery ids; NIL for consume() */
	bool acked_whole; /* one of those was acknowledged without ids while the query was still open */
	bool refused;	  /* its check has raised an error */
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

/* Counts the watched queries as they begin. */
static uint64 query_clock;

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

static WatchedQuery *
start_watching(QueryDesc *query, uint64 began_at)
{
	MemoryContext memory = query->estate->es_query_cxt;
	WatchedQuery *watched = MemoryContextAlloc(memory, sizeof(WatchedQuery));

	*watched = (WatchedQuery){
		.on_free = {stop_watching, watched}, .query = query, .state = query->estate, .began_at = began_at};
	MemoryContextRegisterResetCallback(memory, &watched->on_free);
	dlist_push_head(&watched_queries, &watched->link);
	return watched;
}

static bool
rows_are_passed_on(void)
{
	ListCell *cell;

	foreach(cell, unchecked)
	{
		if (((Returned *) lfirst(cell))->passed_on_at != 0)
			return true;
	}
	return false;
}

static void
query_starts(QueryDesc *query, int flags)
{
	bool takes_events = plan_takes_events(query->plannedstmt);

	if (takes_events)
		query->instrument_options |= INSTRUMENT_ROWS;
	next_start(query, flags);
	if (takes_events || rows_are_passed_on())
		(void) start_watching(query, ++query_clock);
}

static void
query_runs(COMPAT_EXECUTOR_RUN_PARAMETERS)
{
	WatchedQuery *watched;
	uint64 rows;

	next_run(COMPAT_EXECUTOR_RUN_ARGUMENTS);
	watched = find_watched(query->estate);
	if (watched == NULL && rows_are_passed_on())
	{
		watched = start_watching(query, 0);
		watched->feeds_function = feeds_function(query);
	}
	if (watched == NULL)
		return;
	watched->fetched_ahead = false;
	if (!ScanDirectionIsForward(direction))
		return;
	rows = query->estate->es_processed;
	watched->fetched += rows;
	watched->ran_to_end |= count == 0 || rows < count;
	if (rows > 0 && ActivePortal != NULL && ActivePortal->queryDesc == query)
	{
		/* A loop pins its cursor.  One that is not left early ends with a fetch that gets nothing. */
		watched->fetched_ahead = ActivePortal->portalPinned && rows > 1;
		watched->skipped_rows |= query->dest->mydest == DestNone;
		watched->held_rows |= ActivePortal->holdStore != NULL;
	}
	watched->use_unknown |= rows > 1 && plpgsql_may_drop_rows(query);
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
	*returned = (Returned){.watched = watched, .source = source, .subtransaction = GetCurrentSubTransactionId()};
	unchecked = lappend(unchecked, returned);
	return returned;
}

static void
batch_returned(FunctionCallInfo fcinfo, const pg_uuid_t *delivery_id, bool is_lease)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	WatchedQuery *watched = find_watched(result->econtext->ecxt_estate);
	MemoryContext caller;
	Returned *returned;

	if (watched == NULL)
		return;
	if (!is_lease)
		autocommit_check(watched->query, fcinfo->flinfo->fn_oid);
	if (delivery_id == NULL || castNode(FuncExpr, fcinfo->flinfo->fn_expr)->funcformat == TAKES_THEM_ALL)
		return;

	watched->feeds_function = feeds_function(watched->query);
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
			 errhint("Fetch every row and leave no loop early, or take fewer with max_events. To take them all and "
					 "use only some, write " TAKE_THEM_ALL "%s.",
					 returned->passed_on_at != 0 ? " in the function that returns them" : "")));
}

static RowFate
fate_in(const WatchedQuery *watched, const Returned *returned)
{
	PlanState *plan = watched->query->planstate;
	bool cut_short = !watched->ran_to_end;
	RowFate fate;

	if (returned->passed_on_at != 0)
		fate = fate_of_passed_rows(plan, returned->count > Max(cut_short ? (int64) watched->fetched : 0, 1), cut_short);
	else
	{
		fate = fate_of_rows(plan, returned->source, returned->count, cut_short);

		/* The shape of a query over consume() hides nothing, so one that ran to its end has passed on every row. */
		if (fate == ROWS_HIDDEN && returned->leases == NIL && !cut_short)
			fate = ROWS_RETURNED;
	}
	if (fate == ROWS_RETURNED && (watched->skipped_rows || watched->fetched_ahead || watched->use_unknown))
		return ROWS_HIDDEN;
	return fate;
}

static void
check_consumed(const WatchedQuery *watched, const Returned *returned, RowFate fate)
{
	if (watched->held_rows && (returned->passed_on_at == 0 || fate != ROWS_USED))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot commit before all events that outbox.consume() took are fetched"),
				 errdetail("It took %lld, and the first commit would mark all of them as done.",
						   (long long) returned->count),
				 errhint("Commit after the loop over the batch. To commit each event, take them with "
						 "max_events => 1.")));
	if (fate == ROWS_HIDDEN && watched->use_unknown)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("this statement may not use all events that outbox.consume() took"),
				 errdetail("EXECUTE ... INTO keeps only the first row. A loop over a query that writes, or over a "
						   "prepared one, does not show whether it was left early."),
				 errhint("Loop over a plain SELECT, or take one event with max_events => 1. To take them all and "
						 "use only some, write " TAKE_THEM_ALL ".")));
	if (fate == ROWS_HIDDEN)
		report_unfetched(returned);
}

static void
mark_leases(const Returned *returned)
{
	ListCell *cell;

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

	/* The library was loaded while this query ran, so nothing is known of its fetches. */
	if (watched == NULL && rows_are_passed_on())
		watched = start_watching(query, 0);

	for (int i = list_length(unchecked) - 1; watched != NULL && i >= 0; i--)
	{
		Returned *returned = list_nth(unchecked, i);
		RowFate fate;

		if (returned->refused ||
			(returned->passed_on_at != 0 ? watched->began_at > returned->passed_on_at : returned->watched != watched))
			continue;
		fate = fate_in(watched, returned);

		returned->refused = true;
		if (returned->leases == NIL)
			check_consumed(watched, returned, fate);
		else if (fate == ROWS_HIDDEN)
			mark_leases(returned);
		returned->refused = false;

		if (fate == ROWS_RETURNED && watched->feeds_function && watched->fetched > 0)
		{
			returned->passed_on_at = query_clock;
			returned->count = (int64) watched->fetched;
			continue;
		}
		unchecked = list_delete_nth_cell(unchecked, i);
		list_free_deep(returned->leases);
		pfree(returned);
	}
	merge_check(query);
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
		const Returned *returned = lfirst(cell);

		if (returned->leases == NIL && (returned->passed_on_at == 0 || returned->refused))
			report_unfetched(returned);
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
