/*
 * resolver.c
 *	  Making visits from the 2PC records, and recording what they found.
 */
#include "postgres.h"

#include "core/names.h"
#include "core/sql.h"
#include "core/testing.h"
#include "foreign/foreign.h"
#include "commands/identity.h"
#include "twophase/resolver.h"
#include "utils/array.h"

#define MAINTENANCE_BATCH 200
#define FIRST_PAUSE_US 100000

/* The columns that visits_from() reads. */
#define SELECT_TASKS \
	"SELECT branch_id, (SELECT decision = 'commit' FROM outbox.global_transaction WHERE id = global_id), xid, participant, enlisted_by" \
	" FROM outbox.global_branch"

/* The predicate of global_branch_participant; see tables.sql. */
#define IS_2PC "num_nulls(command_id) = 1"

static void
append_text(ArrayBuildState *array, const char *value)
{
	accumArrayResult(array, CStringGetTextDatum(value), false, TEXTOID, CurrentMemoryContext);
}

static SqlArg
text_array(ArrayBuildState *array)
{
	return SQL_ARG(TEXTARRAYOID, makeArrayResult(array, CurrentMemoryContext), false);
}

/*
 * It steps through the index from one participant to the next, however many
 * branches each has.  Backwards, it meets a live row before the dead versions.
 */
List *
resolver_participants(void)
{
	SqlResult *rows = sql_run("WITH RECURSIVE known AS ("
							  " (SELECT participant, enlisted_by FROM outbox.global_branch"
							  "  WHERE " IS_2PC " AND coordinator = $1 ORDER BY 1 DESC, 2 DESC LIMIT 1)"
							  " UNION ALL SELECT next.* FROM known k, LATERAL (SELECT participant, enlisted_by FROM outbox.global_branch"
							  "  WHERE " IS_2PC " AND coordinator = $1 AND (participant, enlisted_by) < (k.participant, k.enlisted_by)"
							  "  ORDER BY 1 DESC, 2 DESC LIMIT 1) next)"
							  " SELECT participant, enlisted_by,"
							  " (SELECT due_at FROM outbox.global_branch b WHERE command_id IS NULL AND coordinator = $1"
							  "  AND (b.participant, b.enlisted_by) = (k.participant, k.enlisted_by) AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),"
							  " (SELECT retry_at FROM outbox.participant_failure f WHERE (f.participant, f.enlisted_by) = (k.participant, k.enlisted_by))"
							  " FROM known k",
							  SQL_CSTRING(coordinator_fingerprint()));
	TimestampTz now = GetCurrentTimestamp();
	List *participants = NIL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		KnownParticipant *known = palloc(sizeof(KnownParticipant));
		bool unfinished = !sql_isnull(rows, row, 2);

		known->participant = (Participant){text_to_cstring(sql_text(rows, row, 0)), text_to_cstring(sql_text(rows, row, 1))};
		known->has_due_branches = unfinished && sql_time(rows, row, 2) <= now;
		known->failing = !sql_isnull(rows, row, 3);
		known->backing_off = known->failing && sql_time(rows, row, 3) > now;

		/* Dropping the server or the role is how an operator retires a participant. */
		if (unfinished || participant_is_local(&known->participant) ||
			(OidIsValid(get_foreign_server_oid(known->participant.server, true)) && OidIsValid(get_role_oid(known->participant.role, true))))
			participants = lappend(participants, known);
	}
	return participants;
}

void
resolver_forget_retired(void)
{
	ArrayBuildState *servers = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ArrayBuildState *roles = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	List *participants = resolver_participants();
	ListCell *cell;

	foreach(cell, participants)
	{
		append_text(servers, ((const KnownParticipant *) lfirst(cell))->participant.server);
		append_text(roles, ((const KnownParticipant *) lfirst(cell))->participant.role);
	}
	sql_run("WITH strays AS (DELETE FROM outbox.participant_stray WHERE participant <> ALL ($1))"
			" DELETE FROM outbox.participant_failure WHERE (participant, enlisted_by) NOT IN (SELECT * FROM unnest($1, $2))",
			text_array(servers), text_array(roles));
}

/* The rows come participant by participant. */
static List *
visits_from(const SqlResult *rows, bool for_maintenance)
{
	List *visits = NIL;
	Visit *visit = NULL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		Participant participant = {sql_cstring(rows, row, 3), sql_cstring(rows, row, 4)};

		if (sql_isnull(rows, row, 1))
			elog(ERROR, "branch %s has no decision", quoted(sql_text(rows, row, 0)));
		if (visit == NULL || !participant_equal(&visit->participant, &participant))
		{
			visit = visit_create(&participant, for_maintenance);
			visits = lappend(visits, visit);
		}
		visit_finish(visit, sql_cstring(rows, row, 0), sql_bool(rows, row, 1), sql_int8(rows, row, 2));
	}
	return visits;
}

/* A branch that was absent at its abort may have prepared since. */
List *
resolver_visits_for(const pg_uuid_t *global_id)
{
	return visits_from(sql_run(SELECT_TASKS " WHERE global_id = $1 AND command_id IS NULL AND (due_at IS NOT NULL OR outcome = 'absent')"
											" ORDER BY participant, enlisted_by, branch_id",
							   SQL_UUID(global_id)),
					   false);
}

Visit *
resolver_visit_to(const Participant *participant, bool for_maintenance)
{
	List *visits = visits_from(sql_run("SELECT * FROM (" SELECT_TASKS
									   " WHERE command_id IS NULL AND coordinator = $1 AND participant = $2 AND enlisted_by = $3 AND due_at <= $4"
									   " ORDER BY due_at LIMIT $5) due ORDER BY branch_id",
									   SQL_CSTRING(coordinator_fingerprint()), SQL_CSTRING(participant->server), SQL_CSTRING(participant->role),
									   SQL_TIME(for_maintenance ? GetCurrentTimestamp() : DT_NOEND),
									   SQL_INT4(for_maintenance ? MAINTENANCE_BATCH : INT_MAX)),
							   for_maintenance);

	return visits == NIL ? NULL : linitial(visits);
}

Visit *
resolver_sweep(const Participant *participant, bool for_maintenance)
{
	Visit *visit = visit_create(participant, for_maintenance);

	visit_list(visit, BRANCH_ID_PATTERN);
	return visit;
}

/*
 * A branch that had finished before it was seen prepared is due again: it
 * prepared after its abort, or a failover at the participant brought it back.
 * Another transaction under a committed branch's gid was no part of the decision.
 */
bool
resolver_record_sighting(const Participant *participant, const Sighting *sighting, TimestampTz seen_after)
{
	SqlResult *branch = sql_run("SELECT xid, finished_at < $2, (SELECT decision = 'commit' FROM outbox.global_transaction WHERE id = global_id),"
								" coordinator = $3 AND participant = $4 FROM outbox.global_branch WHERE branch_id = $1 AND command_id IS NULL",
								SQL_CSTRING(sighting->gid), SQL_TIME(seen_after), SQL_CSTRING(coordinator_fingerprint()),
								SQL_CSTRING(participant->server));
	bool same_xid;
	bool reopen;

	if (branch->count == 0)
		return false;
	same_xid = sql_int8(branch, 0, 0) == sighting->xid;
	reopen = sql_bool(branch, 0, 1);
	if (sql_bool(branch, 0, 2) && !same_xid)
		return !reopen;

	/* A locked row is being decided or recorded.  The next sweep sees what came of it. */
	if (sql_bool(branch, 0, 3) && (reopen || !same_xid))
		sql_run("UPDATE outbox.global_branch SET xid = $2, due_at = CASE WHEN $3 THEN clock_timestamp() ELSE due_at END,"
				" finished_at = CASE WHEN NOT $3 THEN finished_at END, outcome = CASE WHEN NOT $3 THEN outcome END"
				" WHERE branch_id = (SELECT branch_id FROM outbox.global_branch WHERE branch_id = $1 AND ($3 OR due_at IS NOT NULL OR xid IS NULL)"
				"  FOR UPDATE SKIP LOCKED)",
				SQL_CSTRING(sighting->gid), SQL_INT8(sighting->xid), SQL_BOOL(reopen));

	/* If it prepared at another participant than it was enlisted for, no visit will come for it. */
	return sql_bool(branch, 0, 3) || !reopen;
}

static void
record_sweep(const Visit *visit)
{
	ArrayBuildState *strays = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, visit->sightings)
	{
		const Sighting *sighting = lfirst(cell);

		if (!resolver_record_sighting(&visit->participant, sighting, visit->started_at) && sighting->old)
			append_text(strays, sighting->gid);
	}

	/* Those of this database are in the view of prepared transactions. */
	if (!participant_is_local(&visit->participant))
		sql_run("WITH gone AS (DELETE FROM outbox.participant_stray WHERE participant = $1 AND gid <> ALL ($2))"
				" INSERT INTO outbox.participant_stray SELECT $1, gid FROM unnest($2) gid ORDER BY gid ON CONFLICT DO NOTHING",
				SQL_CSTRING(visit->participant.server), text_array(strays));
}

/* Of two resolvers, the one that came second finds the branch absent, and must not have the last word. */
void
resolver_record_outcome(const char *gid, const char *outcome)
{
	SqlResult *branch = sql_run("UPDATE outbox.global_branch b SET outcome = $2, due_at = NULL, error = NULL, attempts = attempts + 1,"
								" finished_at = clock_timestamp(),"
								" mixed = mixed OR (SELECT CASE decision WHEN 'commit' THEN $2 <> 'committed' ELSE $2 IN ('committed', 'unknown') END"
								"  FROM outbox.global_transaction WHERE id = b.global_id)"
								" WHERE branch_id = $1 AND (finished_at IS NULL OR (outcome = 'absent' AND $2 <> 'absent'))"
								" RETURNING mixed, global_id::text, branch",
								SQL_CSTRING(gid), SQL_CSTRING(outcome));

	if (branch->count > 0 && sql_bool(branch, 0, 0))
		ereport(WARNING,
				(errmsg("global transaction %s has a mixed outcome", sql_cstring(branch, 0, 1)),
				 errdetail("The outcome of branch %s is \"%s\", which is not what was decided.", quoted(sql_text(branch, 0, 2)), outcome),
				 errhint("Check the participant's data, repair it if need be, and call outbox.close_global().")));
}

/* Maintenance says a thing once; a caller is told every time. */
static void
record_error(const Task *task, bool for_maintenance)
{
	SqlResult *branch = sql_run("UPDATE outbox.global_branch SET error = $2, attempts = attempts + 1,"
								" due_at = clock_timestamp() + interval '100 ms' * (1 << least(attempts, 8))"
								" WHERE branch_id = $1 AND finished_at IS NULL RETURNING attempts",
								SQL_CSTRING(task->gid), SQL_CSTRING(task->error));

	if (branch->count > 0 && (!for_maintenance || sql_int4(branch, 0, 0) == 1))
		ereport(WARNING,
				(errmsg("could not finish branch %s: %s", quoted_cstring(task->gid), task->error),
				 errhint("It stays prepared, and maintenance will try again.")));
}

/* The pause grows with the outage, and a participant that hangs is left alone twice as long as it hung. */
static void
record_failure(const Visit *visit, bool for_maintenance)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 cost = Min(now - visit->started_at, (int64) participant_timeout_ms * 1000);
	SqlResult *failure = sql_run("INSERT INTO outbox.participant_failure AS f VALUES ($1, $2, $3, $3 + $4, $5)"
								 " ON CONFLICT (participant, enlisted_by) DO UPDATE"
								 " SET error = $5, retry_at = $3 + $4 + least(($3 - f.since) / 2, interval '5 s') RETURNING since = $3",
								 SQL_CSTRING(visit->participant.server), SQL_CSTRING(visit->participant.role), SQL_TIME(now),
								 SQL_DURATION(2 * cost + FIRST_PAUSE_US), SQL_CSTRING(visit->failure));

	if (!for_maintenance || sql_bool(failure, 0, 0))
		ereport(WARNING,
				(errcode(ERRCODE_CONNECTION_FAILURE),
				 errmsg("could not reach %s: %s", participant_describe(&visit->participant), visit->failure),
				 errhint("Its branches stay as they are, and maintenance will try again.")));
}

void
resolver_record(const Visit *visit, bool for_maintenance)
{
	ListCell *cell;

	if (visit->tasks != NIL)
		TEST_POINT("global_before_record");

	/* A crash that loses this only makes the next resolver find it out again. */
	(void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);

	foreach(cell, visit->tasks)
	{
		const Task *task = lfirst(cell);

		if (task->outcome != NULL)
			resolver_record_outcome(task->gid, task->outcome);
		else if (task->error != NULL)
			record_error(task, for_maintenance);
	}
	if (visit->failure != NULL)
	{
		record_failure(visit, for_maintenance);
		return;
	}
	sql_run("DELETE FROM outbox.participant_failure WHERE participant = $1 AND enlisted_by = $2",
			SQL_CSTRING(visit->participant.server), SQL_CSTRING(visit->participant.role));
	if (visit->pattern != NULL)
		record_sweep(visit);
}
