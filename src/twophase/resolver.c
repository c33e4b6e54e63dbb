/*
 * resolver.c
 *	  Making jobs from the 2PC records, and recording what they found.
 */
#include "postgres.h"

#include "commands/branch_id.h"
#include "commands/failure.h"
#include "commands/identity.h"
#include "core/backoff.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/task.h"
#include "core/testing.h"
#include "foreign/foreign.h"
#include "twophase/resolver.h"
#include "utils/array.h"

#define FIRST_PAUSE (100 * INT64CONST(1000))
#define LONGEST_PAUSE (256 * FIRST_PAUSE)

/* The view global_branches knows this name too. */
#define RECORD_TASK "2pc branches"

#define DECIDED_COMMIT "(SELECT decision = 'commit' FROM outbox.global_transaction WHERE id = global_id)"

/* The columns that jobs_from() reads. */
#define SELECT_BRANCHES \
	"SELECT branch_id, " DECIDED_COMMIT ", xid, participant, enlisted_by, xid_source FROM outbox.global_branch"

#define FROM_OWN_BRANCHES " FROM outbox.global_branch WHERE protocol = '2pc' AND coordinator = $1"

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

/* Dropping the server or the role is how an operator retires a participant. */
static bool
is_retired(const Participant *participant)
{
	return !participant_is_local(participant) && (!OidIsValid(get_foreign_server_oid(participant->server, true)) ||
												  !OidIsValid(get_role_oid(participant->role, true)));
}

/*
 * The query steps through the index from one participant to the next, however
 * many branches each has.  Going backwards, it meets a live row before the dead versions.
 */
List *
resolver_participants(void)
{
	SqlResult *rows = sql_run(
		"WITH RECURSIVE known (server, role) AS ("
		" (SELECT participant, enlisted_by" FROM_OWN_BRANCHES " ORDER BY 1 DESC, 2 DESC LIMIT 1)"
		" UNION ALL SELECT next.* FROM known, LATERAL (SELECT participant, enlisted_by" FROM_OWN_BRANCHES
		"  AND (participant, enlisted_by) < (server, role) ORDER BY 1 DESC, 2 DESC LIMIT 1) next)"
		" SELECT server, role,"
		" (SELECT min(due_at)" FROM_OWN_BRANCHES " AND participant = server AND enlisted_by = role),"
		" (SELECT retry_at FROM outbox.participant_failure WHERE participant = server AND enlisted_by = role)"
		" FROM known",
		SQL_CSTRING(coordinator_fingerprint()));
	List *participants = NIL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		KnownParticipant *known = palloc(sizeof(KnownParticipant));

		known->participant.server = text_to_cstring(sql_text(rows, row, 0));
		known->participant.role = text_to_cstring(sql_text(rows, row, 1));
		known->due_at = sql_isnull(rows, row, 2) ? DT_NOEND : sql_time(rows, row, 2);
		known->retry_at = sql_isnull(rows, row, 3) ? DT_NOBEGIN : sql_time(rows, row, 3);
		if (known->due_at != DT_NOEND || !is_retired(&known->participant))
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
			" DELETE FROM outbox.participant_failure"
			" WHERE (participant, enlisted_by) NOT IN (SELECT * FROM unnest($1, $2))",
			text_array(servers), text_array(roles));
}

/* The rows come participant by participant. */
static List *
jobs_from(const SqlResult *rows)
{
	List *jobs = NIL;
	Job *job = NULL;

	for (uint64 row = 0; row < rows->count; row++)
	{
		Participant participant = {sql_cstring(rows, row, 3), sql_cstring(rows, row, 4)};

		if (sql_isnull(rows, row, 1))
			elog(ERROR, "branch %s has no decision", quoted(sql_text(rows, row, 0)));
		if (job == NULL || !participant_equal(&job->participant, &participant))
		{
			job = job_create(&participant);
			jobs = lappend(jobs, job);
		}
		job_finish(job, sql_cstring(rows, row, 0), sql_bool(rows, row, 1), sql_int8(rows, row, 2),
				   sql_cstring(rows, row, 5));
	}
	return jobs;
}

/* A branch that was absent at its abort may have prepared since. */
List *
resolver_jobs_for(const pg_uuid_t *global_id)
{
	return jobs_from(sql_run(SELECT_BRANCHES " WHERE global_id = $1 AND (due_at IS NOT NULL OR outcome = 'absent')"
											 " ORDER BY participant, enlisted_by, branch_id",
							 SQL_UUID(global_id)));
}

Job *
resolver_job_at(const Participant *participant, TimestampTz due_by, int limit)
{
	SqlResult *due = sql_run("SELECT * FROM (" SELECT_BRANCHES " WHERE protocol = '2pc' AND coordinator = $1"
							 " AND participant = $2 AND enlisted_by = $3 AND due_at <= $4"
							 " AND " ITEM_MAY_RUN("$6", "branch_id") " ORDER BY due_at LIMIT $5) due"
																	 " ORDER BY branch_id",
							 SQL_CSTRING(coordinator_fingerprint()), SQL_CSTRING(participant->server),
							 SQL_CSTRING(participant->role), SQL_TIME(due_by), SQL_INT4(limit),
							 SQL_CSTRING(RECORD_TASK));

	return due->count == 0 ? NULL : linitial(jobs_from(due));
}

Job *
resolver_sweep(const Participant *participant)
{
	Job *job = job_create(participant);

	job_list(job, BRANCH_ID_PATTERN);
	return job;
}

/*
 * A branch that had finished before it was seen prepared is due again: it
 * prepared after its abort, or a failover at the participant brought it back.
 * Another transaction under a committed branch's gid was no part of the decision.
 */
bool
resolver_record_prepared(const Participant *participant, const PreparedXact *xact, TimestampTz seen_after)
{
	const char *source = participant_xid_source(participant, xact->server);
	SqlResult *branch = sql_run("SELECT xid, finished_at < $2, " DECIDED_COMMIT ","
								" coordinator = $3 AND participant = $4, xid_source = $5, protocol = '2pc'"
								" FROM outbox.global_branch WHERE branch_id = $1",
								SQL_CSTRING(xact->gid), SQL_TIME(seen_after), SQL_CSTRING(coordinator_fingerprint()),
								SQL_CSTRING(participant->server), SQL_CSTRING(source));
	bool same_xid;
	bool reopen;

	if (branch->count == 0 || !sql_bool(branch, 0, 5))
		return false;
	same_xid = sql_int8(branch, 0, 0) == xact->xid;
	reopen = sql_bool(branch, 0, 1);
	if (sql_bool(branch, 0, 2) && !same_xid)
		return !reopen;

	/* A locked row is being decided or recorded.  The next sweep sees what came of it. */
	if (sql_bool(branch, 0, 3) && (reopen || !same_xid || !sql_bool(branch, 0, 4)))
		sql_run("UPDATE outbox.global_branch SET xid = $2, xid_source = $4, in_doubt = in_doubt AND NOT $3,"
				" due_at = CASE WHEN $3 THEN clock_timestamp() ELSE due_at END,"
				" finished_at = CASE WHEN NOT $3 THEN finished_at END, outcome = CASE WHEN NOT $3 THEN outcome END"
				" WHERE branch_id = (SELECT branch_id FROM outbox.global_branch"
				"  WHERE branch_id = $1 AND ($3 OR due_at IS NOT NULL OR xid IS NULL) FOR UPDATE SKIP LOCKED)",
				SQL_CSTRING(xact->gid), SQL_INT8(xact->xid), SQL_BOOL(reopen), SQL_CSTRING(source));

	if (reopen)
		task_wake(WORK_GLOBAL, DUE_NOW);

	/* If it prepared at another participant than it was enlisted for, no job will come for it. */
	return sql_bool(branch, 0, 3) || !reopen;
}

static void
record_sweep(const Job *job)
{
	ArrayBuildState *strays = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, job->prepared)
	{
		const PreparedXact *xact = lfirst(cell);

		if (!resolver_record_prepared(&job->participant, xact, job->started_at) && xact->old)
			append_text(strays, xact->gid);
	}

	/* Those of this database are in the view of prepared transactions. */
	if (!participant_is_local(&job->participant))
		sql_run("WITH gone AS (DELETE FROM outbox.participant_stray WHERE participant = $1 AND gid <> ALL ($2))"
				" INSERT INTO outbox.participant_stray SELECT $1, gid FROM unnest($2) gid ORDER BY gid"
				" ON CONFLICT DO NOTHING",
				SQL_CSTRING(job->participant.server), text_array(strays));
}

/* Of two resolvers, the second finds the branch gone.  What little it learns must not replace what the first did. */
void
resolver_record_outcome(const char *gid, const char *outcome)
{
	SqlResult *branch = sql_run(
		"UPDATE outbox.global_branch SET outcome = $2, due_at = NULL, error = NULL, attempts = attempts + 1,"
		" finished_at = clock_timestamp(), in_doubt = $2 = 'unknown',"
		" mixed = mixed OR $2 = CASE WHEN " DECIDED_COMMIT " THEN 'aborted' ELSE 'committed' END"
		" WHERE branch_id = $1 AND (finished_at IS NULL OR (outcome = 'absent' AND $2 <> 'absent')"
		"  OR (in_doubt AND $2 IN ('committed', 'aborted')))"
		" RETURNING mixed, in_doubt, global_id::text, branch",
		SQL_CSTRING(gid), SQL_CSTRING(outcome));

	if (branch->count == 0 || (!sql_bool(branch, 0, 0) && !sql_bool(branch, 0, 1)))
		return;
	ereport(WARNING,
			(sql_bool(branch, 0, 1) ? errmsg("global transaction %s has an unknown outcome", sql_cstring(branch, 0, 2))
									: errmsg("global transaction %s has a mixed outcome", sql_cstring(branch, 0, 2)),
			 sql_bool(branch, 0, 1)
				 ? errdetail("Branch %s is no longer prepared, and its participant cannot tell how it ended.",
							 quoted(sql_text(branch, 0, 3)))
				 : errdetail("The outcome of branch %s is \"%s\", which is not what was decided.",
							 quoted(sql_text(branch, 0, 3)), outcome),
			 errhint("Check the participant's data, repair it if need be, and call outbox.close_global().")));
}

static void
warn_of_error(JobBranch *branch)
{
	ereport(WARNING,
			(errmsg("could not finish branch %s: %s", quoted_cstring(branch->gid), branch->error),
			 errhint("It stays prepared, and maintenance will try again.")));
	branch->reported = true;
}

static void
warn_of_failure(Job *job)
{
	ereport(WARNING,
			(errcode(ERRCODE_CONNECTION_FAILURE),
			 errmsg("could not reach %s: %s", participant_describe(&job->participant), job->failure),
			 errhint("Its branches stay as they are, and maintenance will try again.")));
	job->reported = true;
}

void
resolver_warn(Job *job)
{
	ListCell *cell;

	foreach(cell, job->branches)
	{
		JobBranch *branch = lfirst(cell);

		if (branch->error != NULL && !branch->reported)
			warn_of_error(branch);
	}
	if (job->failure != NULL && !job->reported)
		warn_of_failure(job);
}

static void
record_error(JobBranch *branch)
{
	SqlResult *row = sql_run("SELECT attempts + 1 FROM outbox.global_branch"
							 " WHERE branch_id = $1 AND finished_at IS NULL FOR UPDATE",
							 SQL_CSTRING(branch->gid));

	if (row->count == 0)
	{
		/* Another resolver has finished it. */
		branch->error = NULL;
		return;
	}
	sql_run("UPDATE outbox.global_branch SET error = $2, error_code = $3, attempts = attempts + 1,"
			" due_at = clock_timestamp() + $4 WHERE branch_id = $1",
			SQL_CSTRING(branch->gid), SQL_CSTRING(branch->error), SQL_CSTRING(unpack_sql_state(branch->sqlstate)),
			SQL_DURATION(backoff_delay(FIRST_PAUSE, LONGEST_PAUSE, sql_int4(row, 0, 0))));
	if (sql_int4(row, 0, 0) == 1 && !branch->reported)
		warn_of_error(branch);
}

static int
record_branch(const SqlResult *gids, uint64 row, void *arg)
{
	JobBranch *branch = list_nth(arg, (int) row);

	if (branch->outcome != NULL)
		resolver_record_outcome(branch->gid, branch->outcome);
	else if (branch->error != NULL)
		record_error(branch);
	return 1;
}

static void
record_branches(const Job *job)
{
	/* The branches come in order, and the job has not got to those from this one on. */
	SqlResult gids = {.count = job->next_branch, .ncolumns = 1};

	gids.values = palloc(sizeof(Datum) * gids.count);
	for (int i = 0; i < job->next_branch; i++)
		gids.values[i] = CStringGetTextDatum(((const JobBranch *) list_nth(job->branches, i))->gid);
	(void) run_each_alone(RECORD_TASK, &gids, record_branch, job->branches);
}

/* The pause grows with the outage, and a participant that hangs is left alone twice as long as it hung. */
static void
record_failure(Job *job)
{
	TimestampTz now = GetCurrentTimestamp();
	int64 cost = Min(now - job->started_at, (int64) participant_timeout_ms * 1000);
	SqlResult *failure = sql_run("INSERT INTO outbox.participant_failure AS f VALUES ($1, $2, $3, $3 + $4, $5, $6)"
								 " ON CONFLICT (participant, enlisted_by) DO UPDATE SET error = $5, error_code = $6,"
								 " retry_at = $3 + $4 + least(($3 - f.since) / 2, interval '5 s') RETURNING since = $3",
								 SQL_CSTRING(job->participant.server), SQL_CSTRING(job->participant.role),
								 SQL_TIME(now), SQL_DURATION(2 * cost + FIRST_PAUSE), SQL_CSTRING(job->failure),
								 SQL_CSTRING(unpack_sql_state(job->sqlstate)));

	if (sql_bool(failure, 0, 0))
		warn_of_failure(job);
}

void
resolver_record(Job *job)
{
	if (job->branches != NIL)
		TEST_POINT("global_before_record");

	/* A crash that loses this only makes the next resolver find it out again. */
	(void) set_config_option("synchronous_commit", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);

	if (job->branches != NIL)
		record_branches(job);
	if (job->failure != NULL)
	{
		record_failure(job);
		return;
	}
	if (!store_has_no_pages("participant_failure"))
		sql_run("DELETE FROM outbox.participant_failure WHERE participant = $1 AND enlisted_by = $2",
				SQL_CSTRING(job->participant.server), SQL_CSTRING(job->participant.role));
	if (job->pattern != NULL)
		record_sweep(job);
}
