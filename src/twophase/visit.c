/*
 * visit.c
 *	  Asking a participant what it has prepared, and making it finish branches.
 *
 * This database and a foreign server are asked the same questions, and differ
 * only in how the question gets there.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "core/sql.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "commands/identity.h"
#include "twophase/visit.h"
#include "utils/memutils.h"

/*
 * The shifts sign-extend the distance to a recent 64-bit transaction id, which
 * gives the epoch.  Every type is exact, so that no function or operator on the
 * participant's search_path is a better match than PostgreSQL's own.
 */
#define LIST_PREPARED \
	"SELECT gid, (recent + ((transaction::text::int8 - recent) << 32 >> 32))::text," \
	" (date_part('epoch'::text, clock_timestamp() - prepared) * 1000::float8)::int8::text" \
	" FROM pg_prepared_xact(), txid_snapshot_xmax(txid_current_snapshot()) recent" \
	" WHERE gid LIKE $1 AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database())"
#define LIST_COLUMNS 3

#define ASK_STATUS "SELECT txid_status($1::text::int8)"

/* How long to wait for another resolver that is finishing the same branch. */
#define PAUSE_MS 5
#define MAX_PAUSES 200

typedef struct Opening
{
	Visit *visit;
	bool for_maintenance;
} Opening;

typedef struct LocalQuestion
{
	const Visit *visit;
	Answer *answer;
} LocalQuestion;

static void
open_link(void *arg)
{
	Opening *opening = arg;

	opening->visit->link = link_acquire(&opening->visit->participant, opening->for_maintenance);
}

static void
release_link(void *arg)
{
	Visit *visit = arg;

	if (visit->link != NULL)
		link_release(visit->link);
	visit->link = NULL;
}

static void
end_visit(Visit *visit, const char *failure)
{
	visit->done = true;
	visit->failure = failure;
	release_link(visit);
}

Visit *
visit_create(const Participant *participant, bool for_maintenance)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "outbox visit", ALLOCSET_DEFAULT_SIZES);
	Visit *visit = MemoryContextAllocZero(memory, sizeof(Visit));
	Opening opening = {visit, for_maintenance};
	ErrorData *error;

	visit->memory = memory;
	visit->participant.server = MemoryContextStrdup(memory, participant->server);
	visit->participant.role = MemoryContextStrdup(memory, participant->role);
	visit->started_at = GetCurrentTimestamp();
	visit->on_delete = (MemoryContextCallback){.func = release_link, .arg = visit};
	MemoryContextRegisterResetCallback(memory, &visit->on_delete);

	error = participant_is_local(participant) ? NULL : try_in_subtransaction(open_link, &opening);
	if (error != NULL)
		end_visit(visit, MemoryContextStrdup(memory, error->message));
	return visit;
}

void
visit_list(Visit *visit, const char *pattern)
{
	visit->pattern = MemoryContextStrdup(visit->memory, pattern);
}

void
visit_finish(Visit *visit, const char *gid, bool commit, int64 xid)
{
	MemoryContext caller = MemoryContextSwitchTo(visit->memory);
	Task *task = palloc(sizeof(Task));

	*task = (Task){.gid = pstrdup(gid), .commit = commit, .xid = xid};
	visit->tasks = lappend(visit->tasks, task);
	MemoryContextSwitchTo(caller);
}

static Task *
current_task(const Visit *visit)
{
	return list_nth(visit->tasks, visit->next_task);
}

static void
send_question(const Visit *visit)
{
	const Task *task = visit->pattern != NULL ? NULL : current_task(visit);

	if (task == NULL)
		link_send(visit->link, LIST_PREPARED, visit->pattern);
	else if (visit->asking_status)
		link_send(visit->link, ASK_STATUS, psprintf(INT64_FORMAT, task->xid));
	else
		link_send(visit->link, psprintf("%s PREPARED %s", task->commit ? "COMMIT" : "ROLLBACK", quote_literal_cstr(task->gid)), NULL);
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
finish_locally(const Task *task, const char *role_name)
{
	Oid role = get_role_oid(role_name, true);
	Oid caller;
	int security_context;

	if (!OidIsValid(role))
	{
		bool prepared = sql_run("SELECT gid FROM pg_prepared_xact() WHERE gid = $1", SQL_CSTRING(task->gid))->count > 0;

		/* It takes no rights to learn that the branch is gone too. */
		ereport(ERROR,
				(errcode(prepared ? ERRCODE_INSUFFICIENT_PRIVILEGE : ERRCODE_UNDEFINED_OBJECT),
				 errmsg("the role that enlisted it no longer exists")));
	}
	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(role, security_context | SECURITY_LOCAL_USERID_CHANGE);
	FinishPreparedTransaction(task->gid, task->commit);
	SetUserIdAndSecContext(caller, security_context);
}

static void
answer_locally(void *arg)
{
	const Visit *visit = ((LocalQuestion *) arg)->visit;
	Answer *answer = ((LocalQuestion *) arg)->answer;

	if (visit->pattern != NULL)
		query_locally(answer, LIST_PREPARED, visit->pattern);
	else if (visit->asking_status)
		query_locally(answer, ASK_STATUS, psprintf(INT64_FORMAT, current_task(visit)->xid));
	else
		finish_locally(current_task(visit), visit->participant.role);
}

static Answer *
ask_locally(const Visit *visit)
{
	LocalQuestion question = {visit, palloc0(sizeof(Answer))};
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
take_listing(Visit *visit, const Answer *answer)
{
	for (int row = 0; row < answer->nrows; row++)
	{
		char **values = &answer->values[(size_t) row * answer->ncolumns];
		Sighting *sighting = palloc(sizeof(Sighting));

		if (answer->ncolumns != LIST_COLUMNS || values[0] == NULL || values[1] == NULL || values[2] == NULL)
		{
			end_visit(visit, "its list of prepared transactions is malformed");
			return;
		}
		*sighting = (Sighting){values[0], strtoll(values[1], NULL, 10), strtoll(values[2], NULL, 10) >= prepared_warning_age_ms};
		visit->sightings = lappend(visit->sightings, sighting);
	}
	end_visit(visit, answer->error);
}

static void
end_task(Visit *visit, const char *outcome, const char *error)
{
	current_task(visit)->outcome = outcome;
	current_task(visit)->error = error;
	visit->next_task++;
	visit->asking_status = false;
	if (outcome != NULL)
		visit->pauses = 0;
	if (visit->next_task == list_length(visit->tasks))
		end_visit(visit, NULL);
}

static void
try_again_soon(Visit *visit, const char *error)
{
	visit->asking_status = false;
	if (++visit->pauses > MAX_PAUSES)
		end_task(visit, NULL, error);
	else
		visit->paused_until = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) PAUSE_MS);
}

static void
take_finish(Visit *visit, const Answer *answer)
{
	const Task *task = current_task(visit);

	if (answer->error == NULL || (answer->sqlstate == ERRCODE_UNDEFINED_OBJECT && TEST_DISABLED("global_ask_status")))
		end_task(visit, task->commit ? "committed" : "aborted", NULL);
	else if (answer->sqlstate == ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
		try_again_soon(visit, answer->error);
	else if (answer->sqlstate != ERRCODE_UNDEFINED_OBJECT)
		end_task(visit, NULL, answer->error);
	else if (task->xid != 0)
		visit->asking_status = true;
	else
		end_task(visit, task->commit ? "unknown" : "absent", NULL);
}

/*
 * The status is NULL for an id that is too old.  It is an error for one that this
 * server has not reached: a failover took the prepare back, so nothing was committed.
 */
static void
take_status(Visit *visit, const Answer *answer)
{
	const char *status = answer->nrows * answer->ncolumns == 1 ? answer->values[0] : NULL;

	if (answer->error != NULL && answer->sqlstate != ERRCODE_INVALID_PARAMETER_VALUE)
		end_task(visit, NULL, answer->error);
	else if (answer->error != NULL)
		end_task(visit, "aborted", NULL);
	else if (status == NULL)
		end_task(visit, "unknown", NULL);
	else if (strcmp(status, "committed") == 0 || strcmp(status, "aborted") == 0)
		end_task(visit, status, NULL);
	else
		try_again_soon(visit, "it is no longer prepared, but its transaction id is still in progress");
}

/* Returns false if the visit has to wait. */
static bool
advance(Visit *visit)
{
	const Answer *answer;

	if (visit->paused_until > GetCurrentTimestamp())
		return false;
	if (visit->link == NULL)
		answer = ask_locally(visit);
	else
	{
		if (!visit->in_flight)
			send_question(visit);
		answer = link_poll(visit->link);
		visit->in_flight = answer == NULL;
		if (answer == NULL)
			return false;
	}

	if (answer->failure != NULL)
		end_visit(visit, answer->failure);
	else if (visit->pattern != NULL)
		take_listing(visit, answer);
	else if (visit->asking_status)
		take_status(visit, answer);
	else
		take_finish(visit, answer);
	return true;
}

static void
wait_for_any(List *visits, long timeout_ms)
{
	List *links = NIL;
	ListCell *cell;

	foreach(cell, visits)
	{
		const Visit *visit = lfirst(cell);

		if (visit->in_flight)
			links = lappend(links, visit->link);
		else
			timeout_ms = Min(timeout_ms, PAUSE_MS);
	}
	links_wait(links, timeout_ms);
	list_free(links);
}

Visit *
visits_await(List *visits, long timeout_ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) timeout_ms);

	while (visits != NIL)
	{
		Visit *done = NULL;
		bool moved = false;
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		foreach(cell, visits)
		{
			Visit *visit = lfirst(cell);
			MemoryContext caller = MemoryContextSwitchTo(visit->memory);

			moved |= !visit->done && advance(visit);
			MemoryContextSwitchTo(caller);
			if (visit->done && done == NULL)
				done = visit;
		}
		timeout_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);
		if (done != NULL || timeout_ms == 0)
			return done;
		if (!moved)
			wait_for_any(visits, timeout_ms);
	}
	return NULL;
}

const Sighting *
visit_sighting(const Visit *visit, const char *gid)
{
	ListCell *cell;

	foreach(cell, visit->sightings)
	{
		if (strcmp(((const Sighting *) lfirst(cell))->gid, gid) == 0)
			return lfirst(cell);
	}
	return NULL;
}
