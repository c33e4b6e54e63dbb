/*
 * runner.c
 *	  Moving a saga that is due: firing a timer, or calling a function.
 *
 * A move is one transaction, which for a function holds both the call and the
 * record of its result.  If anything in it fails, the commit included, a second
 * transaction records that.  The saga's lock is held across both.
 *
 * A function can also end its process, and then nothing is left to record the
 * failure.  So a transaction before the call marks the step as in flight, and
 * whoever finds that mark counts an attempt.  That costs a commit, and is left
 * out for a step that cannot have ended a process yet: one that began after
 * this backend was already calling functions, and has not failed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/failure.h"
#include "core/ids.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "saga/command.h"
#include "saga/function.h"
#include "saga/machine.h"
#include "saga/replies.h"
#include "saga/runner.h"
#include "saga/saga.h"

#define PAUSE_WHEN_UNRECORDED (10 * USECS_PER_SEC)

typedef struct Move
{
	pg_uuid_t id;
	TimerQueue queue;
	TimestampTz until;
	RunMode mode;

	MoveOutcome outcome;
	text *command_id; /* of the step that is being moved, once it is chosen */
	bool needs_call;  /* the step has been marked, and is yet to be called */
	uint64 call_slot; /* the lock that it has for calls_per_name, or zero */
	TimestampTz called_at;
	ErrorData *error;
} Move;

/* When this backend first called a function, or a call of its was last cancelled. */
static TimestampTz calling_since = DT_NOEND;

int calls_per_name = 0;

static Step *
find_due_step(Saga *saga, TimerQueue queue, TimestampTz until)
{
	for (Step *step = saga->steps; step < saga->steps + saga->nsteps; step++)
	{
		bool is_call = step_operation(step)->function != NULL;

		if (step_is_active(step) && step->due_at <= until && is_call == (queue == QUEUE_CALLS))
			return step;
	}
	return NULL;
}

static void
call_function(Saga *saga, Step *step, Move *move)
{
	Jsonb *result;

	move->called_at = saga->now;
	result = function_call(saga, step, saga_command(saga, step), move->mode == RUN_AS_MAINTENANCE);
	TEST_POINT("saga_function_returned");
	saga->now = GetCurrentTimestamp();
	saga_call_returned(saga, step, result);
	if (find_due_step(saga, QUEUE_CALLS, saga->now) != NULL)
		move->outcome = MOVE_MADE_MORE_DUE;
}

static bool
needs_mark(const Step *step, const Move *move)
{
	return move->mode == RUN_AS_MAINTENANCE && (step->phase_began_at <= calling_since || step->attempts > 0) &&
		   !TEST_DISABLED("saga_call_mark");
}

static void
move_step(Saga *saga, Step *step, Move *move)
{
	move->command_id = step->command_id;
	move->outcome = MOVE_MADE;
	if (move->queue == QUEUE_TIMEOUTS)
		saga_fire_timer(saga, step);
	else if (move->needs_call)
	{
		move->needs_call = false;
		call_function(saga, step, move);
	}
	else if (step->in_flight)
		saga_call_failed(saga, step, ERRCODE_CRASH_SHUTDOWN, "the call was cancelled, or its process ended");
	else if (needs_mark(step, move))
	{
		/* A process that is killed takes the server down, and with it a commit that was not flushed. */
		ForceSyncCommit();
		move->needs_call = step->in_flight = step->changed = true;
	}
	else
		call_function(saga, step, move);
}

/* False if other backends are already making calls_per_name calls for sagas of this name. */
static bool
take_call_slot(const Saga *saga, Move *move)
{
	if (calls_per_name == 0 || move->call_slot != 0)
		return true;
	for (int i = 1; i <= calls_per_name; i++)
	{
		uint64 slot = lock_id(saga->name, NULL) + i;

		if (lock_try_for_session(LOCK_SPACE_MAINTENANCE, slot, ExclusiveLock))
		{
			move->call_slot = slot;
			return true;
		}
	}
	return false;
}

static void
make_move(void *arg)
{
	Move *move = arg;
	Saga *saga = saga_open(&move->id, false);
	Step *step;

	if (saga == NULL)
		return;

	/* Another backend may have moved it since it was found due, so the step is chosen only now. */
	if (move->needs_call)
		step = saga_step_with_command(saga, move->command_id);
	else
		step = find_due_step(saga, move->queue, Min(move->until, saga->now));
	if (step != NULL && (move->queue == QUEUE_CALLS ? take_call_slot(saga, move) : !saga_has_held_reply(&saga->id)))
		move_step(saga, step, move);

	/* A saga that 0.1.0 left changes by being opened, and saving it puts its timer in the right queue. */
	if (saga->steps[saga->position].changed && move->outcome == MOVE_NONE)
		move->outcome = MOVE_MADE;
	if (move->outcome != MOVE_NONE)
		saga_save(saga);
	saga_close(saga);
}

/* Maintenance limits a function's lock waits so that other sagas can move.  A NOWAIT of its own fails sooner. */
static bool
gave_way(const Saga *saga, const Move *move)
{
	return move->error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE &&
		   TimestampDifferenceExceeds(move->called_at, saga->now, TASK_LOCK_TIMEOUT_MS);
}

static void
record_error(void *arg)
{
	const Move *move = arg;
	Saga *saga = saga_open(&move->id, false);
	Step *step;

	if (saga == NULL)
		return;
	step = saga_step_with_command(saga, move->command_id);
	if (step == NULL)
		elog(ERROR, "saga %s moved while it was locked", uuid_to_cstring(&move->id));
	if (move->called_at == 0)
		saga_move_failed(saga, step, move->error);
	else if (gave_way(saga, move))
		saga_call_gave_way(saga, step, saga->now - move->called_at, move->error->message);
	else
		saga_call_failed(saga, step, move->error->sqlerrcode, move->error->message);
	saga_save(saga);
	saga_close(saga);
}

/* The saga cannot even be read or written, so health reports it, and its timers are put off. */
static void
report_error(void *arg)
{
	const Move *move = arg;

	failure_record("sagas", cstring_to_text(uuid_to_cstring(&move->id)), move->error, PAUSE_WHEN_UNRECORDED);
	sql_run("UPDATE outbox.saga_timer SET due_at = $2 WHERE saga_id = $1 AND due_at < $2",
			SQL_UUID(&move->id), SQL_TIME(GetCurrentTimestamp() + PAUSE_WHEN_UNRECORDED));
}

/* True if the work succeeded.  Otherwise move->error says why not. */
static bool
attempt(Move *move, void (*work)(void *arg))
{
	ErrorData *error = move->mode == RUN_AS_CALLER ? try_in_subtransaction(work, move) : try_transaction(work, move);

	if (error != NULL)
		move->error = error;
	return error == NULL;
}

static void
run_locked(Move *move)
{
	if (attempt(move, make_move) && (!move->needs_call || attempt(move, make_move)))
		return;

	move->outcome = MOVE_MADE;
	if (move->command_id != NULL && attempt(move, record_error))
		return;

	move->outcome = MOVE_NONE;
	if (move->mode == RUN_AS_CALLER)
		ReThrowError(move->error);
	if (error_is_transient(move->error->sqlerrcode) || !attempt(move, report_error))
		ereport(WARNING,
				(errcode(move->error->sqlerrcode),
				 errmsg("outbox could not move saga %s: %s", uuid_to_cstring(&move->id), move->error->message),
				 errhint("It will try again.")));
}

static void
release_locks(const Move *move)
{
	if (move->call_slot != 0)
		lock_release_for_session(LOCK_SPACE_MAINTENANCE, move->call_slot, ExclusiveLock);
	lock_release_for_session(LOCK_SPACE_SAGA, saga_lock_id(&move->id), ExclusiveLock);
}

MoveOutcome
saga_run(const pg_uuid_t *id, TimerQueue queue, TimestampTz until, RunMode mode)
{
	Move move = {.id = *id, .queue = queue, .until = until, .mode = mode};

	TEST_POINT("saga_found_due");
	if (queue == QUEUE_CALLS && calling_since == DT_NOEND)
		calling_since = GetCurrentTimestamp();
	if (!lock_try_for_session(LOCK_SPACE_SAGA, saga_lock_id(id), ExclusiveLock))
		return MOVE_NONE;
	PG_TRY();
	{
		run_locked(&move);
	}
	PG_CATCH();
	{
		/* A function that always outlasts statement_timeout must use up its attempts too. */
		calling_since = DT_NOEND;
		release_locks(&move);
		PG_RE_THROW();
	}
	PG_END_TRY();
	release_locks(&move);
	return move.outcome;
}
