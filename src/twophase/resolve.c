/*
 * resolve.c
 *	  CALL outbox.resolve(): applying decisions now, without waiting for maintenance.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "core/access.h"
#include "core/durability.h"
#include "core/sql.h"
#include "core/transaction.h"
#include "commands/coordinator.h"
#include "commands/identity.h"
#include "twophase/resolver.h"
#include "tcc/tcc.h"
#include "utils/snapmgr.h"

/* Bounds the work on timeouts and replies while more keep coming. */
#define MAX_BATCHES 1000

/* Runs the visits to their end, and returns the participants that were reached. */
static List *
run_visits(List *visits)
{
	List *reached = NIL;
	Visit *visit;

	while ((visit = visits_await_any(visits)) != NULL)
	{
		resolver_record(visit, false);
		procedure_commit();
		if (visit->failure == NULL)
			reached = lappend(reached, &visit->participant);
		visits = list_delete_ptr(visits, visit);
	}
	return reached;
}

static List *
apply_decisions(List *visits)
{
	if (visits != NIL)
		durability_barrier();
	return run_visits(visits);
}

/* Returns the participants that did not fail. */
static List *
finish_at(List *participants)
{
	List *idle = NIL;
	List *visits = NIL;
	ListCell *cell;

	foreach(cell, participants)
	{
		Visit *visit = resolver_visit_to(lfirst(cell), false);

		if (visit != NULL)
			visits = lappend(visits, visit);
		else
			idle = lappend(idle, lfirst(cell));
	}
	return list_concat(idle, apply_decisions(visits));
}

static List *
sweep(List *participants)
{
	List *visits = NIL;
	ListCell *cell;

	foreach(cell, participants)
		visits = lappend(visits, resolver_sweep(lfirst(cell), false));
	return run_visits(visits);
}

/* Replies come first, so that a command that has been answered is not sent again. */
static void
exchange_commands(const pg_uuid_t *id)
{
	bool more = true;

	for (int batch = 0; batch < MAX_BATCHES && more; batch++)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		more = tcc_apply_replies() || tcc_resend(id);
		PopActiveSnapshot();
		procedure_commit();
	}
}

static void
warn_of_inherited(void)
{
	ereport(WARNING,
			(errmsg("global transactions of another coordinator are not resolved here"),
			 errdetail("They were begun before this database was restored, cloned or upgraded, or outbox.coordinator is off."),
			 errhint("Once the original is stopped for good, call outbox.adopt_coordinator().")));
}

static bool
is_finished(const pg_uuid_t *id)
{
	return sql_run("SELECT id FROM outbox.global_transaction WHERE id = $1 AND (decision IS NULL OR"
				   " (SELECT bool_or(finished_at IS NULL) FROM outbox.global_branch WHERE global_id = $1))",
				   SQL_UUID(id))
			   ->count == 0;
}

static bool
resolve_one(const pg_uuid_t *id)
{
	GlobalRecord global = global_read(id);

	if (global.inherited)
	{
		if (is_finished(id))
			return true;
		warn_of_inherited();
		return false;
	}
	if (global.decision == DECISION_NONE && global_abort_expired(global.protocol, id))
		procedure_commit();

	if (global.protocol == PROTOCOL_TCC)
		exchange_commands(id);
	else
		(void) apply_decisions(resolver_visits_for(id));
	return is_finished(id);
}

static void
abort_all_expired(Protocol protocol)
{
	for (int batch = 0; batch < MAX_BATCHES && global_abort_expired(protocol, NULL); batch++)
		procedure_commit();
}

static bool
resolve_all(void)
{
	List *participants = NIL;
	SqlResult *left;
	ListCell *cell;

	abort_all_expired(PROTOCOL_2PC);
	foreach(cell, resolver_participants())
		participants = lappend(participants, &((KnownParticipant *) lfirst(cell))->participant);

	/* Known work comes first: a sweep that hangs at one participant would hold up the others' locks. */
	(void) finish_at(sweep(finish_at(participants)));

	/* TCC comes last: it uses the event log, which may be locked until a prepared branch has ended. */
	abort_all_expired(PROTOCOL_TCC);
	exchange_commands(NULL);

	left = sql_run("SELECT coordinator <> $1 FROM outbox.global_branch WHERE due_at IS NOT NULL"
				   " UNION SELECT true FROM outbox.global_transaction WHERE decided_at IS NULL AND coordinator <> $1 ORDER BY 1 DESC",
				   SQL_CSTRING(coordinator_fingerprint()));
	if (left->count > 0 && sql_bool(left, 0, 0))
		warn_of_inherited();
	return left->count == 0;
}

PG_FUNCTION_INFO_V1(outbox_resolve);
Datum
outbox_resolve(PG_FUNCTION_ARGS)
{
	pg_uuid_t id = {0};
	bool all = PG_ARGISNULL(0);
	bool isnull = false;
	Datum finished;
	TupleDesc result;

	if (!all)
		id = *PG_GETARG_UUID_P(0);
	access_require(CAP_COORDINATE, NULL);
	if (get_call_result_type(fcinfo, NULL, &result) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	procedure_begin(fcinfo, "resolve");
	finished = BoolGetDatum(all ? resolve_all() : resolve_one(&id));
	procedure_end();
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(result), &finished, &isnull));
}
