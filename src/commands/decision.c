/*
 * decision.c
 *	  Writing a global transaction's one decision.
 */
#include "postgres.h"

#include "commands/coordinator.h"
#include "commands/decision.h"
#include "commands/failure.h"
#include "commands/identity.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/store.h"
#include "core/task.h"
#include "core/testing.h"

#define TIMEOUT_TASK "global timeouts"

/* The caller holds the row's lock. */
static void
write_decision(const pg_uuid_t *id, Decision decision, TimestampTz now)
{
	TEST_POINT("global_before_decision");
	sql_run_latest("UPDATE outbox.global_transaction SET decision = $2, decided_at = $3 WHERE id = $1",
				   SQL_UUID(id), SQL_CSTRING(decision_names[decision]), SQL_TIME(now));
	task_wake(WORK_GLOBAL, DUE_NOW);
}

/* An error, unlike a result that nobody reads, rolls back whatever the caller wrote on the strength of the commit. */
static void
check_may_commit(const GlobalRecord *global, TimestampTz now)
{
	if (global->decision == DECISION_ABORT || (global->decision == DECISION_NONE && now >= global->deadline))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 global->decision == DECISION_ABORT
					 ? errmsg("cannot commit global transaction %s: it is aborted", uuid_to_cstring(global->id))
					 : errmsg("cannot commit global transaction %s: it has timed out", uuid_to_cstring(global->id)),
				 errhint("Decide 'abort', and start another with outbox.begin_global().")));
}

PG_FUNCTION_INFO_V1(outbox_decide);
Datum
outbox_decide(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "global_id"));
	Decision wanted = arg_choice(fcinfo, 1, "outcome", decision_names);
	GlobalRecord global;

	access_require(CAP_COORDINATE, NULL);
	require_writable("decide");

	/* The lock is a write, so even a repeat commits only after the decision is as safe as its own commit. */
	global = global_lock(id);
	global_must_commit(&global);
	if (global.decision == DECISION_NONE)
		global_require_own(&global);
	if (wanted == DECISION_COMMIT)
		check_may_commit(&global, GetCurrentTimestamp());
	if (global.decision == DECISION_NONE)
	{
		void *checked = global.protocol->check_decision(&global, wanted);
		TimestampTz now = GetCurrentTimestamp();

		if (wanted == DECISION_COMMIT)
			check_may_commit(&global, now);
		write_decision(id, wanted, now);
		global.decision = wanted;
		global.protocol->decided(&global, checked);
	}
	PG_RETURN_TEXT_P(cstring_to_text(decision_names[global.decision]));
}

/*
 * A timeout only makes the branches due, and the protocol's own task applies
 * the abort.  So no timeout waits for a participant or for the event log.
 */
static int
abort_locked(const SqlResult *expired, uint64 row, void *arg)
{
	const pg_uuid_t *id = sql_uuid(expired, row, 1);
	TimestampTz now = GetCurrentTimestamp();

	write_decision(id, DECISION_ABORT, now);
	sql_run_latest("UPDATE outbox.global_branch SET due_at = $2 WHERE global_id = $1", SQL_UUID(id), SQL_TIME(now));
	return 1;
}

bool
global_abort_if_expired(const pg_uuid_t *id)
{
	/* Testing "decision", and not "decided_at", keeps the plan off the index of all the undecided ones. */
	SqlResult *expired = sql_run("SELECT id::text, id FROM outbox.global_transaction"
								 " WHERE id = $3 AND decision IS NULL AND deadline <= $1 AND coordinator = $2"
								 " FOR UPDATE SKIP LOCKED",
								 SQL_TIME(GetCurrentTimestamp()), SQL_CSTRING(coordinator_fingerprint()), SQL_UUID(id));

	return expired->count > 0 && abort_locked(expired, 0, NULL) > 0;
}

bool
global_abort_expired(void)
{
	SqlResult *expired = sql_run("SELECT id::text, id FROM outbox.global_transaction"
								 " WHERE decided_at IS NULL AND deadline <= $1 AND coordinator = $2"
								 " AND " ITEM_MAY_RUN("$3", "id::text") " ORDER BY deadline LIMIT 100"
																		" FOR UPDATE SKIP LOCKED",
								 SQL_TIME(GetCurrentTimestamp()), SQL_CSTRING(coordinator_fingerprint()),
								 SQL_CSTRING(TIMEOUT_TASK));

	(void) run_each_alone(TIMEOUT_TASK, expired, abort_locked, NULL);
	return expired->count > 0;
}

TimestampTz
global_next_deadline(void)
{
	SqlResult *first = sql_run("SELECT min(deadline) FROM outbox.global_transaction"
							   " WHERE decided_at IS NULL AND coordinator = $1",
							   SQL_CSTRING(coordinator_fingerprint()));

	return sql_isnull(first, 0, 0) ? DT_NOEND : sql_time(first, 0, 0);
}
