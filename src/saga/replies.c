/*
 * replies.c
 *	  Applying the replies that participants have published.
 *
 * Waiting for a saga that another transaction has would delay the replies behind
 * it.  Such a reply is held instead: it moves to outbox.saga_held_reply, where
 * the saga's timers see it, and is applied as soon as the saga is free.
 */
#include "postgres.h"

#include "commands/failure.h"
#include "core/args.h"
#include "core/task.h"
#include "core/transaction.h"
#include "saga/machine.h"
#include "saga/replies.h"
#include "saga/saga.h"

#define HELD_TASK "held saga replies"
#define HELD_BATCH 16

/* Finding the oldest unread reply reads the whole backlog, so it gets one part in this many of the time. */
#define BACKLOG_TIME_SHARE 20

typedef struct Application
{
	const Reply *reply;
	pg_uuid_t saga_id;
	const ErrorData *error; /* of the first try, which the second records */
	bool saga_was_busy;
	bool moved;
} Application;

/* A ReplyHandler takes no argument to count in. */
static int moves_made = 0;

/* Whether this backend's last batch had any replies. */
static bool is_reading = false;

static void
move_saga(void *arg)
{
	Application *application = arg;
	Reply reply = *application->reply;
	Saga *saga = saga_open(&application->saga_id, false);
	Step *step;

	application->saga_was_busy = saga == NULL;
	if (saga == NULL)
		return;
	step = saga_step_with_command(saga, reply.command_id);
	if (step != NULL && application->error != NULL)
	{
		saga_move_failed(saga, step, application->error);
		application->moved = true;
	}
	else if (step != NULL)
	{
		if (reply.result != NULL)
			(void) check_embedded_payload(JsonbPGetDatum(reply.result), "result");
		application->moved = saga_take_reply(saga, &reply);
	}
	if (application->moved)
		saga_save(saga);
	saga_close(saga);
}

/* False if the reply must be tried again later.  One that can never be applied leaves its saga stuck. */
static bool
try_reply(const Reply *reply, pg_uuid_t *saga_id)
{
	Application application = {.reply = reply};

	if (!saga_find_by_command(reply->command_id, saga_id))
		return true;
	application.saga_id = *saga_id;
	application.error = try_in_subtransaction(move_saga, &application);
	if (application.error != NULL)
	{
		if (error_is_transient(application.error->sqlerrcode))
			return false;
		application.moved = false;
		move_saga(&application);
	}
	moves_made += application.moved;
	return !application.saga_was_busy;
}

static void
apply_or_hold(const Reply *reply)
{
	pg_uuid_t saga_id;

	if (!try_reply(reply, &saga_id))
		sql_run("INSERT INTO outbox.saga_held_reply VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
				SQL_UUID(&saga_id), SQL_TEXT(reply->command_id), SQL_BOOL(reply->ok),
				SQL_JSONB(JsonbPGetDatum(reply->result)));
}

static int
apply_held(const SqlResult *sagas, uint64 row, void *arg)
{
	pg_uuid_t saga_id = *sql_uuid(sagas, row, 1);
	SqlResult *held = sql_run("SELECT command_id, ok, result FROM outbox.saga_held_reply WHERE saga_id = $1",
							  SQL_UUID(&saga_id));

	for (uint64 i = 0; i < held->count; i++)
	{
		Reply reply = {sql_text(held, i, 0), sql_bool(held, i, 1), sql_jsonb(held, i, 2)};

		if (try_reply(&reply, &saga_id))
			sql_run("DELETE FROM outbox.saga_held_reply WHERE (saga_id, command_id, ok) = ($1, $2, $3)",
					SQL_UUID(&saga_id), SQL_TEXT(reply.command_id), SQL_BOOL(reply.ok));
	}
	return 0;
}

/* Each call goes on where the last one stopped, so that sagas that stay busy hide no others.  True until the end. */
static bool
apply_some_held(void)
{
	static pg_uuid_t last_tried;
	SqlResult *sagas = sql_run(
		"SELECT saga_id::text, saga_id FROM outbox.saga_held_reply WHERE saga_id > $2"
		" GROUP BY saga_id HAVING " ITEM_MAY_RUN("$1", "saga_id::text") " ORDER BY 2 LIMIT $3",
		SQL_CSTRING(HELD_TASK), SQL_UUID(&last_tried), SQL_INT4(HELD_BATCH));

	if (sagas->count == 0)
	{
		last_tried = (pg_uuid_t){{0}};
		return false;
	}
	last_tried = *sql_uuid(sagas, sagas->count - 1, 1);
	(void) run_each_alone(HELD_TASK, sagas, apply_held, NULL);
	return true;
}

bool
saga_replies_apply(int *moves)
{
	bool more;

	if (!definitions_exist())
		return false;
	moves_made = 0;
	more = apply_some_held();
	is_reading = replies_apply(SAGA_REPLY_TOPIC, apply_or_hold) > 0;
	*moves += moves_made;
	return more || is_reading;
}

bool
saga_replies_are_being_read(void)
{
	return is_reading;
}

TimestampTz
saga_replies_next_due(void)
{
	if (sql_run("SELECT FROM outbox.saga_held_reply LIMIT 1")->count > 0)
		return DUE_NOW;
	return replies_next_due(SAGA_REPLY_TOPIC);
}

/* The replies that another maintainer has taken count as unread until it commits. */
TimestampTz
saga_replies_read_until(void)
{
	static TimestampTz read_until = DT_NOBEGIN;
	static TimestampTz ask_again_at = DT_NOBEGIN;
	TimestampTz now = GetCurrentTimestamp();

	if (now >= ask_again_at || !is_reading)
	{
		SqlResult *oldest = sql_run("SELECT least(due_since, $2) FROM outbox.subscription, outbox._backlog(id)"
									" WHERE name = $1",
									SQL_CSTRING(SAGA_REPLY_TOPIC), SQL_TIME(now));

		/* Without the subscription, which the first batch makes, no reply has been read. */
		read_until = oldest->count == 0 ? DT_NOBEGIN : sql_time(oldest, 0, 0);
		if (read_until < now)
		{
			ask_again_at = now + (GetCurrentTimestamp() - now) * BACKLOG_TIME_SHARE;
			task_wake(WORK_REPLIES, DUE_NOW);
		}
	}
	return read_until;
}

bool
saga_has_held_reply(const pg_uuid_t *id)
{
	return sql_run_latest("SELECT FROM outbox.saga_held_reply WHERE saga_id = $1 LIMIT 1", SQL_UUID(id))->count > 0;
}
