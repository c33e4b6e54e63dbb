/*
 * runner.c
 *	  Moving the sagas that are due, and applying replies.
 *
 * Each move is a transaction of its own, which for a function holds the call
 * and the record of its result.  If anything in it fails, the commit included,
 * a second transaction records that.  So no saga can stop the others.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "saga/function.h"
#include "saga/machine.h"
#include "saga/runner.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#define DUE_BATCH 128

/* After this long, replies and the other parts get their turn. */
#define TURN_MS 20

#define POSTPONE_MS 1000

typedef struct Move
{
	pg_uuid_t id;
	bool made;
	bool failed;
	bool is_due_again;

	/* Set before a function is called. */
	text *command_id;
	TimestampTz called_at;

	ErrorData *error;
	bool timed_out;
} Move;

typedef struct DueSagas
{
	pg_uuid_t ids[DUE_BATCH];
	int count;
} DueSagas;

/* While replies are queued, no command is taken to be unanswered. */
static bool replies_are_queued = false;

/* The saga whose function is running. */
static const pg_uuid_t *calling = NULL;

void
check_not_in_own_step(const pg_uuid_t *id)
{
	if (calling != NULL && memcmp(calling, id, sizeof(pg_uuid_t)) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("a step cannot give orders to its own saga"),
				 errhint("Raise an error to have the saga compensated.")));
}

static void
apply_reply(const Reply *reply)
{
	pg_uuid_t id;
	Saga *saga;

	if (!saga_find_by_command(reply->command_id, &id))
		return;

	/* Waiting would hold up the replies behind this one.  After an error it comes again. */
	saga = saga_open(&id, false);
	if (saga == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				 errmsg("another transaction is changing saga %s", uuid_to_cstring(&id))));
	if (saga_take_reply(saga, reply))
		saga_save(saga);
	saga_close(saga);
}

bool
sagas_apply_replies(void)
{
	replies_are_queued = false;
	replies_are_queued = definitions_exist() && replies_apply(SAGA_REPLY_TOPIC, apply_reply);
	return replies_are_queued;
}

static void
call_function(Saga *saga, Move *move)
{
	Jsonb *command = saga_command(saga);
	Jsonb *result;

	move->command_id = saga->command_id;
	move->called_at = saga->now;
	calling = &move->id;
	result = function_call(saga->definition, saga_operation(saga), saga_step(saga)->definition->timeout, command);
	TEST_POINT("saga_function_returned");
	saga->now = GetCurrentTimestamp();
	saga_function_returned(saga, result);
}

static void
make_move(void *arg)
{
	Move *move = arg;
	Saga *saga = saga_open(&move->id, false);

	if (saga == NULL)
		return;

	/* Another backend may have moved it since it was found due. */
	if ((saga->due_at <= saga->now || TEST_DISABLED("saga_recheck")) && !(saga->awaiting && replies_are_queued))
	{
		if (saga_operation(saga)->function != NULL)
			call_function(saga, move);
		else
			saga_time_out(saga);
		saga_save(saga);
		move->made = true;
		move->is_due_again = saga->due_at <= saga->now;
	}
	saga_close(saga);
}

/*
 * A function waits for a lock only briefly, so that other sagas can move.  Such
 * waits cost no attempt until they add up to the step's timeout.
 */
static bool
gave_way(const Saga *saga, const Move *move)
{
	const Step *step = saga_step(saga);

	return move->error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE &&
		   TimestampDifferenceExceeds(move->called_at, saga->now, TASK_LOCK_TIMEOUT_MS) &&
		   (saga->now - step->phase_began_at) / step->definition->timeout <= step->attempts;
}

static void
record_function_error(void *arg)
{
	Move *move = arg;
	Saga *saga = saga_open(&move->id, false);

	if (saga == NULL)
		return;

	/* The rollback let the saga go, and another backend may have called the function since. */
	if (saga->due_at <= move->called_at && text_equal(saga->command_id, move->command_id))
	{
		if (gave_way(saga, move))
			saga->due_at = TimestampTzPlusMilliseconds(saga->now, TASK_LOCK_TIMEOUT_MS);
		else
			saga_function_failed(saga, move->error->sqlerrcode, move->timed_out ? "the function ran past the step's timeout" : move->error->message);
		saga_save(saga);
		move->made = true;
		move->is_due_again = saga->due_at <= saga->now;
	}
	saga_close(saga);
}

static void
postpone(void *arg)
{
	const Move *move = arg;
	Saga *saga = saga_open(&move->id, false);

	if (saga == NULL)
		return;
	if (saga->due_at <= saga->now)
	{
		saga->due_at = TimestampTzPlusMilliseconds(saga->now, POSTPONE_MS);
		saga_save(saga);
	}
	saga_close(saga);
}

/* Does the work and commits it.  Returns the error, a cancel too, if either failed. */
static ErrorData *
try_move(void (*work)(void *arg), void *arg)
{
	MemoryContext memory = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		error = try_transaction(work, arg);
	}
	PG_CATCH();
	{
		/* A failed commit has begun another transaction by now.  A cancel has only rolled the subtransaction back. */
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		XactIsoLevel = XACT_READ_COMMITTED;
	}
	PG_END_TRY();
	calling = NULL;
	return error;
}

static void
warn_of(const ErrorData *error, const char *what)
{
	ereport(WARNING,
			(errcode(error->sqlerrcode),
			 errmsg("outbox could not %s: %s", what, error->message),
			 errhint("It will try again.")));
}

static void
raise_if_cancelled(ErrorData *error)
{
	if (error != NULL && error_is_cancel(error))
		ReThrowError(error);
}

static void
move_saga(Move *move)
{
	ErrorData *error = try_move(make_move, move);

	if (error == NULL)
		return;
	move->made = false;
	move->failed = true;
	move->is_due_again = false;

	/* A cancel is recorded before it is passed on, or a function that always outlasts statement_timeout would block the queue. */
	if (move->command_id != NULL)
	{
		move->error = error;
		move->timed_out = error->sqlerrcode == ERRCODE_QUERY_CANCELED && function_timed_out();
		error = try_move(record_function_error, move);
		if (!move->timed_out)
			raise_if_cancelled(move->error);
	}
	raise_if_cancelled(error);
	if (error != NULL)
	{
		move->made = false;
		move->is_due_again = false;
		warn_of(error, psprintf("move saga %s", uuid_to_cstring(&move->id)));
		raise_if_cancelled(try_move(postpone, move));
	}
}

static void
find_due(void *arg)
{
	DueSagas *due = arg;

	due->count = sagas_due(due->ids, DUE_BATCH);
}

bool
sagas_run_due(void)
{
	TimestampTz began = GetCurrentTimestamp();
	DueSagas due = {.count = 0};
	ErrorData *error = try_move(find_due, &due);
	MemoryContext move_memory;
	MemoryContext caller;
	bool moved = false;

	raise_if_cancelled(error);

	/* It is no fault that the extension was dropped. */
	if (error != NULL && OidIsValid(get_extension_oid("outbox", true)))
		warn_of(error, "look for sagas that are due");
	if (due.count == 0)
		return replies_are_queued;

	move_memory = AllocSetContextCreate(CurrentMemoryContext, "outbox saga move", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(move_memory);
	for (int i = 0; i < due.count;)
	{
		Move move = {.id = due.ids[i]};

		CHECK_FOR_INTERRUPTS();
		TEST_POINT("saga_found_due");
		move_saga(&move);
		MemoryContextReset(move_memory);
		moved |= move.made;

		/* A failure may have waited for a lock.  Skipping a busy saga does not end the turn, or those behind it would starve. */
		if ((moved || move.failed) && TimestampDifferenceExceeds(began, GetCurrentTimestamp(), TURN_MS))
			break;
		if (!move.is_due_again)
			i++;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(move_memory);
	return moved || replies_are_queued;
}
