/*
 * job.c
 *	  Asking a participant what it has prepared, and making it finish branches.
 *
 * This database and a foreign server are asked the same questions, and differ
 * only in how the question gets there.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "commands/identity.h"
#include "core/sql.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "twophase/job.h"
#include "utils/memutils.h"

/*
 * A transaction id means something only on one server and one timeline, and in
 * another database it says nothing about this one's data.
 */
#define THIS_DATABASE "(SELECT oid FROM pg_database WHERE datname = current_database())"
#define THIS_SERVER(database) \
	"(pg_control_system()).system_identifier::text || '.'::text || left(pg_walfile_name(pg_current_wal_lsn()), 8)" \
	" || '.'::text || " database "::text"

/*
 * The shifts sign-extend the distance to a recent 64-bit transaction id, which
 * gives the epoch.  Every type is exact, so that no function or operator on the
 * participant's search_path is a better match than PostgreSQL's own.
 */
#define LIST_PREPARED \
	"SELECT gid, (recent + ((transaction::text::int8 - recent) << 32 >> 32))::text," \
	" (date_part('epoch'::text, clock_timestamp() - prepared) * 1000::float8)::int8::text, " THIS_SERVER( \
		"dbid") " FROM pg_prepared_xact(), txid_snapshot_xmax(txid_current_snapshot()) recent" \
				" WHERE gid LIKE $1 AND dbid = " THIS_DATABASE
#define LIST_COLUMNS 4

#define ASK_STATUS "SELECT txid_status($1::text::int8), " THIS_SERVER(THIS_DATABASE)
#define STATUS_COLUMNS 2

/* How long to wait for another resolver that is finishing the same branch. */
#define PAUSE_MS 5
#define MAX_PAUSES 200

typedef struct LocalQuestion
{
	const Job *job;
	Answer *answer;
} LocalQuestion;

static void
open_link(void *arg)
{
	Job *job = arg;

	job->link = link_acquire(&job->participant);
}

static void
release_link(void *arg)
{
	Job *job = arg;

	if (job->link != NULL)
		link_release(job->link);
	job->link = NULL;
}

static void
end_job(Job *job, const char *failure, int sqlstate)
{
	job->done = true;
	job->failure = failure;
	job->sqlstate = sqlstate;
	release_link(job);
}

Job *
job_create(const Participant *participant)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "outbox job", ALLOCSET_DEFAULT_SIZES);
	Job *job = MemoryContextAllocZero(memory, sizeof(Job));
	ErrorData *error;

	job->memory = memory;
	job->participant.server = MemoryContextStrdup(memory, participant->server);
	job->participant.role = MemoryContextStrdup(memory, participant->role);
	job->started_at = GetCurrentTimestamp();
	job->on_delete = (MemoryContextCallback){.func = release_link, .arg = job};
	MemoryContextRegisterResetCallback(memory, &job->on_delete);

	error = participant_is_local(participant) ? NULL : try_in_subtransaction(open_link, job);
	if (error != NULL)
		end_job(job, MemoryContextStrdup(memory, error->message), error->sqlerrcode);
	return job;
}

void
job_list(Job *job, const char *pattern)
{
	job->pattern = MemoryContextStrdup(job->memory, pattern);
}

void
job_finish(Job *job, const char *gid, bool commit, int64 xid, const char *xid_source)
{
	MemoryContext caller = MemoryContextSwitchTo(job->memory);
	JobBranch *branch = palloc(sizeof(JobBranch));

	*branch = (JobBranch){.gid = pstrdup(gid), .commit = commit, .xid = xid};
	branch->xid_source = xid_source == NULL ? "" : pstrdup(xid_source);
	job->branches = lappend(job->branches, branch);
	MemoryContextSwitchTo(caller);
}

static JobBranch *
current_branch(const Job *job)
{
	return list_nth(job->branches, job->next_branch);
}

static void
send_question(const Job *job)
{
	const JobBranch *branch = job->pattern != NULL ? NULL : current_branch(job);

	if (branch == NULL)
		link_send_frequent(job->link, LIST_PREPARED, job->pattern);
	else if (job->asking_status)
		link_send(job->link, ASK_STATUS, psprintf(INT64_FORMAT, branch->xid));
	else
	{
		const char *verb = branch->commit ? "COMMIT" : "ROLLBACK";

		link_send(job->link, psprintf("%s PREPARED %s", verb, quote_literal_cstr(branch->gid)), NULL);
	}
}

static void
query_locally(Answer *answer, const char *query, const char *parameter)
{
	SqlResult *rows = sql_run(query, SQL_CSTRING(parameter));

	answer->nrows = (int) rows->count;
	answer->ncolumns = rows->ncolumns;
	answer->values = palloc(sizeof(char *) * rows->count * rows->ncolumns);
	for (int i = 0; i < answer->nrows * answer->ncolumns; i++)
		answer->values[i] = sql_cstring(rows, 0, i);
}

/* After an error, the subtransaction's abort restores the user. */
static void
finish_locally(const JobBranch *branch, const char *role_name)
{
	Oid role = get_role_oid(role_name, true);
	Oid caller;
	int security_context;

	if (!OidIsValid(role))
	{
		SqlResult *prepared = sql_run("SELECT gid FROM pg_prepared_xact() WHERE gid = $1", SQL_CSTRING(branch->gid));

		/* It takes no rights to learn that the branch is gone too. */
		ereport(ERROR,
				(errcode(prepared->count > 0 ? ERRCODE_INSUFFICIENT_PRIVILEGE : ERRCODE_UNDEFINED_OBJECT),
				 errmsg("the role that enlisted it no longer exists")));
	}
	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(role, security_context | SECURITY_LOCAL_USERID_CHANGE);
	FinishPreparedTransaction(branch->gid, branch->commit);
	SetUserIdAndSecContext(caller, security_context);
}

static void
answer_locally(void *arg)
{
	const Job *job = ((LocalQuestion *) arg)->job;
	Answer *answer = ((LocalQuestion *) arg)->answer;

	if (job->pattern != NULL)
		query_locally(answer, LIST_PREPARED, job->pattern);
	else if (job->asking_status)
		query_locally(answer, ASK_STATUS, psprintf(INT64_FORMAT, current_branch(job)->xid));
	else
		finish_locally(current_branch(job), job->participant.role);
}

static Answer *
ask_locally(const Job *job)
{
	LocalQuestion question = {job, palloc0(sizeof(Answer))};
	ErrorData *error = try_in_subtransaction(answer_locally, &question);

	if (error != NULL)
	{
		/* Only a top-level abort would let go of a prepared transaction that was being finished. */
		AtAbort_Twophase();
		question.answer->error = error->message;
		question.answer->sqlstate = error->sqlerrcode;
	}
	return question.answer;
}

static void
take_listing(Job *job, const Answer *answer)
{
	for (int row = 0; row < answer->nrows; row++)
	{
		char **values = &answer->values[(size_t) row * answer->ncolumns];
		PreparedXact *xact = palloc(sizeof(PreparedXact));

		if (answer->ncolumns != LIST_COLUMNS || values[0] == NULL || values[1] == NULL || values[2] == NULL ||
			values[3] == NULL)
		{
			end_job(job, "its list of prepared transactions is malformed", ERRCODE_PROTOCOL_VIOLATION);
			return;
		}
		*xact = (PreparedXact){.gid = values[0], .xid = strtoll(values[1], NULL, 10), .server = values[3]};
		xact->old = strtoll(values[2], NULL, 10) >= prepared_warning_age_ms;
		job->prepared = lappend(job->prepared, xact);
	}
	end_job(job, answer->error, answer->sqlstate);
}

static void
end_branch(Job *job, const char *outcome)
{
	current_branch(job)->outcome = outcome;
	job->next_branch++;
	job->asking_status = false;
	if (outcome != NULL)
		job->pauses = 0;
	if (job->next_branch == list_length(job->branches))
		end_job(job, NULL, 0);
}

static void
fail_branch(Job *job, const char *error, int sqlstate)
{
	current_branch(job)->error = error;
	current_branch(job)->sqlstate = sqlstate;
	end_branch(job, NULL);
}

static void
try_again_soon(Job *job, const char *error)
{
	job->asking_status = false;
	if (++job->pauses > MAX_PAUSES)
		fail_branch(job, error, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE);
	else
		job->paused_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) PAUSE_MS);
}

static void
take_finish(Job *job, const Answer *answer)
{
	const JobBranch *branch = current_branch(job);

	if (answer->error == NULL)
		end_branch(job, branch->commit ? "committed" : "aborted");
	else if (answer->sqlstate == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		try_again_soon(job, answer->error);
	else if (answer->sqlstate != ERRCODE_UNDEFINED_OBJECT)
		fail_branch(job, answer->error, answer->sqlstate);
	else if (branch->xid != 0)
		job->asking_status = true;
	else
		end_branch(job, branch->commit ? "unknown" : "absent");
}

/*
 * The status is NULL for an id that is too old, and an error for one that the
 * server has not reached.  After a failover or a restore the id may be another
 * transaction's.  In none of these cases is anything known about the branch.
 */
static void
take_status(Job *job, const Answer *answer)
{
	bool answered = answer->nrows == 1 && answer->ncolumns == STATUS_COLUMNS && answer->values[1] != NULL;
	const char *status = answered ? answer->values[0] : NULL;
	const char *source = answered ? participant_xid_source(&job->participant, answer->values[1]) : NULL;

	if (answer->error != NULL && answer->sqlstate != ERRCODE_INVALID_PARAMETER_VALUE)
		fail_branch(job, answer->error, answer->sqlstate);
	else if (status == NULL || (strcmp(source, current_branch(job)->xid_source) != 0 && !TEST_DISABLED("xid_source")))
		end_branch(job, "unknown");
	else if (strcmp(status, "committed") == 0 || strcmp(status, "aborted") == 0)
		end_branch(job, status);
	else
		try_again_soon(job, "it is no longer prepared, but its transaction id is still in progress");
}

/* Returns false if the job has to wait. */
static bool
advance(Job *job)
{
	const Answer *answer;

	if (job->paused_until > GetCurrentTimestamp())
		return false;
	if (job->link == NULL)
		answer = ask_locally(job);
	else
	{
		if (!job->in_flight)
			send_question(job);
		answer = link_poll(job->link);
		job->in_flight = answer == NULL;
		if (answer == NULL)
			return false;
	}

	if (answer->failure != NULL)
		end_job(job, answer->failure, ERRCODE_CONNECTION_FAILURE);
	else if (job->pattern != NULL)
		take_listing(job, answer);
	else if (job->asking_status)
		take_status(job, answer);
	else
		take_finish(job, answer);
	return true;
}

static void
wait_for_any(List *jobs, long timeout_ms)
{
	List *links = NIL;
	ListCell *cell;

	foreach(cell, jobs)
	{
		const Job *job = lfirst(cell);

		if (job->in_flight)
			links = lappend(links, job->link);
		else
			timeout_ms = Min(timeout_ms, PAUSE_MS);
	}
	links_wait(links, timeout_ms);
	list_free(links);
}

Job *
jobs_await(List *jobs, long timeout_ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) timeout_ms);

	while (jobs != NIL)
	{
		Job *done = NULL;
		bool moved = false;
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, jobs)
		{
			Job *job = lfirst(cell);
			MemoryContext caller = MemoryContextSwitchTo(job->memory);

			moved |= !job->done && advance(job);
			MemoryContextSwitchTo(caller);
			if (job->done && done == NULL)
				done = job;
		}
		timeout_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		if (done != NULL || timeout_ms == 0)
			return done;
		if (!moved)
			wait_for_any(jobs, timeout_ms);
	}
	return NULL;
}

const PreparedXact *
job_find_prepared(const Job *job, const char *gid)
{
	ListCell *cell;

	foreach(cell, job->prepared)
	{
		if (strcmp(((const PreparedXact *) lfirst(cell))->gid, gid) == 0)
			return lfirst(cell);
	}
	return NULL;
}
