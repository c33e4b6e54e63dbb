/*
 * machine.c
 *	  How a saga moves.
 *
 * A stage is one step, or the steps of one parallel group.  The rules are these,
 * and test/model/saga.pml checks them:
 *
 * 1. Only steps of the current stage are active.  Every earlier stage worked.
 * 2. When no step is active, the saga goes on to the next stage.
 * 3. The first failure or cancel gives the saga a cause, and turns it back.
 *    Each step of the current stage that worked, or may have, is compensated.
 *    A command that is out and has no compensation stays active until it is
 *    answered, since nothing can call it off.
 * 4. With a cause, "the next stage" is the one before, and it is compensated.
 * 5. A compensation must work, and so must a step after the pivot.  If it
 *    does not, or if an action that cannot be undone gets no answer, the step
 *    is stuck.  It stays active, so a late reply or an operator can settle it.
 */
#include "postgres.h"

#include "core/backoff.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "mb/pg_wchar.h"
#include "saga/command.h"
#include "saga/history.h"
#include "saga/machine.h"
#include "saga/saga.h"
#include "utils/builtins.h"

#define FIRST_BACKOFF (USECS_PER_SEC / 10)
#define PAUSE_AFTER_LOCK_WAIT (USECS_PER_SEC / 2)
#define PAUSE_AFTER_FAILED_MOVE USECS_PER_SEC
#define MAX_ERROR_BYTES 2000

#define foreach_in_stage(step, saga) \
	for (Step * (step) = stage_edge(saga, -1), *step##_last = stage_edge(saga, 1); (step) <= step##_last; (step)++)

/* The first step of the current stage for a direction of -1, and the last for 1. */
static Step *
stage_edge(const Saga *saga, int direction)
{
	int edge = saga->position;

	while (edge + direction >= 0 && edge + direction < saga->nsteps &&
		   steps_share_group(&saga->steps[edge], &saga->steps[edge + direction]))
		edge += direction;
	return &saga->steps[edge];
}

static bool
is_turned_back(const Saga *saga)
{
	return saga->cause.message != NULL;
}

static bool
has_compensation(const Step *step)
{
	return operation_exists(&step->definition->compensation);
}

static void
set_due(Step *step, TimestampTz due_at, bool in_flight)
{
	step->due_at = due_at;
	step->in_flight = in_flight;
	step->stuck = false;
	step->changed = true;
}

/* Sends the step's command, makes its function due, or begins its wait. */
static void
begin_attempt(Saga *saga, Step *step)
{
	const StepDefinition *definition = step->definition;
	const Operation *operation = step_operation(step);

	if (operation->function != NULL)
	{
		set_due(step, saga->now, false);
		return;
	}
	step->attempts++;
	if (definition->sleep > 0)
		set_due(step, step->issued_at + definition->sleep, false);
	else
		set_due(step, definition->timeout > 0 ? saga->now + definition->timeout : DT_NOEND, operation->topic != NULL);
	if (operation->topic != NULL)
	{
		command_send(operation->topic, saga_command(saga, step));
		history_add(saga, HISTORY_SENT, step, NULL);
	}
}

/* Gives the step a full count of attempts, in the phase that the state says, and begins the first. */
static void
begin_phase(Saga *saga, Step *step, StepState state)
{
	step->state = state;
	step->phase_began_at = saga->now;
	step->attempts = 0;
	step->lock_wait = 0;
	begin_attempt(saga, step);
}

static void
issue(const Saga *saga, Step *step)
{
	uuid_generate(&step->id, saga->now);
	step->issued_at = step->phase_began_at = saga->now;
}

static void
begin_action(Saga *saga, Step *step)
{
	issue(saga, step);
	step->command_id = command_id_generate();
	begin_phase(saga, step, STEP_RUNNING);
}

static void
begin_compensation(Saga *saga, Step *step)
{
	step->command_id = command_id_generate();
	begin_phase(saga, step, STEP_COMPENSATING);
}

static void
end_step(Step *step, StepState state)
{
	step->state = state;
	step->command_id = NULL;
	step->lock_wait = 0;
	set_due(step, DT_NOEND, false);
}

/* Rule 3.  The first cause stands. */
static void
turn_back(Saga *saga, Failure cause)
{
	if (is_turned_back(saga))
		return;
	saga->cause = cause;
	foreach_in_stage(step, saga)
	{
		/* A function that has not committed has had no effect, and neither has a wait. */
		if (step_is_active(step) && step->definition->action.topic == NULL)
			end_step(step, STEP_PENDING);
		else if (step->state != STEP_FAILED && has_compensation(step))
			begin_compensation(saga, step);
	}
}

static void
get_stuck(Saga *saga, Step *step)
{
	if (!step->stuck)
		history_add(saga, HISTORY_STUCK, step, &step->failure);
	set_due(step, DT_NOEND, step->in_flight);
	step->stuck = true;
}

/* The step's command worked, or an operator says so. */
static void
count_as_worked(Step *step, StepState state, Jsonb *result)
{
	if (!step_is_undoing(step))
		step->result = JsonbPGetDatum(result != NULL ? result : JsonbValueToJsonb(&(JsonbValue){.type = jbvNull}));
	step->failure = (Failure){0};
	end_step(step, state);
}

static void
succeed(Saga *saga, Step *step, Jsonb *result)
{
	history_add(saga, HISTORY_SUCCEEDED, step, NULL);
	count_as_worked(step, step_is_undoing(step) ? STEP_COMPENSATED : STEP_DONE, result);
}

static void
note_failure(Saga *saga, Step *step, HistoryEvent event, const char *what, Jsonb *refusal)
{
	const char *subject = step_is_undoing(step) ? "the compensation of step" : "step";

	step->failure.message = cstring_to_text(psprintf("%s %s %s", subject, quoted(step->definition->name), what));
	step->failure.refusal = PointerGetDatum(refusal);
	step->changed = true;
	history_add(saga, event, step, &step->failure);
}

/* The step's command is known to have had no effect. */
static void
fail(Saga *saga, Step *step, bool may_pass)
{
	const StepDefinition *definition = step->definition;

	step->in_flight = false;
	if ((may_pass || step_must_work(saga, step)) && step->attempts < definition->attempts)
	{
		/* At once, then after 0.1, 0.3, 0.7 ... seconds. */
		int64 backoff = backoff_delay(FIRST_BACKOFF, definition->timeout + FIRST_BACKOFF, step->attempts);

		set_due(step, saga->now + backoff - FIRST_BACKOFF, false);
	}
	else if (step_must_work(saga, step))
	{
		if (!step_is_undoing(step))
			step->state = STEP_FAILED;
		get_stuck(saga, step);
	}
	else
	{
		end_step(step, STEP_FAILED);
		turn_back(saga, step->failure);
	}
}

/* The answer to a command, or the signal to an await. */
static void
take_answer(Saga *saga, Step *step, bool ok, Jsonb *result)
{
	if (ok)
		succeed(saga, step, result);
	else
	{
		note_failure(saga, step, HISTORY_FAILED, "failed", result);
		fail(saga, step, false);
	}
}

static void
apply_signal(Saga *saga, Step *step)
{
	Jsonb *result = step->signal_result == (Datum) 0 ? NULL : DatumGetJsonbP(step->signal_result);

	step->signal_result = (Datum) 0;
	take_answer(saga, step, step->signal_ok, result);
}

static void
begin_stage(Saga *saga, int position)
{
	saga->position = position;
	foreach_in_stage(step, saga)
	{
		if (!is_turned_back(saga))
			begin_action(saga, step);
		else if (has_compensation(step))
			begin_compensation(saga, step);
	}

	/* A signal that was kept may turn the saga back, which needs every step of the stage to have begun. */
	foreach_in_stage(step, saga)
	{
		if (step->signalled && step_is_active(step))
			apply_signal(saga, step);
	}
}

/* The stage's first step that is stuck, or else its first that is active, or NULL. */
static const Step *
current_step(const Saga *saga)
{
	const Step *current = NULL;

	foreach_in_stage(step, saga)
	{
		if (step->stuck)
			return step;
		if (current == NULL && step_is_active(step))
			current = step;
	}
	return current;
}

/* Rules 2 and 4.  Every move ends with this, which also sets the saga's state and position. */
static void
advance(Saga *saga)
{
	const Step *current;

	while ((current = current_step(saga)) == NULL)
	{
		int direction = is_turned_back(saga) ? -1 : 1;
		int next = stage_edge(saga, direction)->position + direction;

		if (next < 0 || next == saga->nsteps)
		{
			saga->state = is_turned_back(saga) ? SAGA_COMPENSATED : SAGA_COMPLETED;
			history_add(saga, HISTORY_FINISHED, NULL, &saga->cause);
			return;
		}
		begin_stage(saga, next);
	}
	saga->position = current->position;
	if (current->stuck)
		saga->state = SAGA_STUCK;
	else
		saga->state = is_turned_back(saga) ? SAGA_COMPENSATING : SAGA_RUNNING;
}

void
saga_start(Saga *saga)
{
	history_add(saga, HISTORY_STARTED, NULL, NULL);
	begin_stage(saga, 0);
	advance(saga);
}

Step *
saga_step_with_command(Saga *saga, const text *command_id)
{
	foreach_in_stage(step, saga)
	{
		if (step_is_active(step) && text_equal(step->command_id, command_id))
			return step;
	}
	return NULL;
}

bool
saga_take_reply(Saga *saga, const Reply *reply)
{
	Step *step = saga_step_with_command(saga, reply->command_id);

	/* Each send counts as failed only once, however often that answer is repeated. */
	if (step == NULL || step_operation(step)->topic == NULL || (!reply->ok && !step->in_flight))
		return false;
	take_answer(saga, step, reply->ok, reply->result);
	advance(saga);
	return true;
}

static Step *
step_that_awaits(const Saga *saga, const text *signal)
{
	for (Step *step = saga->steps; step < saga->steps + saga->nsteps; step++)
	{
		if (step->definition->signal != NULL && text_equal(step->definition->signal, signal))
			return step;
	}
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("no step of saga %s awaits signal %s", quoted(saga->name), quoted(signal)),
			 errdetail("The saga with key %s has version %d.", quoted(saga->key), saga->definition->version),
			 errhint("The column \"await\" of outbox.saga_definitions has each version's signals.")));
}

bool
saga_take_signal(Saga *saga, const text *signal, bool ok, Jsonb *result)
{
	Step *step = step_that_awaits(saga, signal);

	/* An erased saga has lost its cause, so only its state shows that it was undone. */
	if (saga_is_finished(saga) || is_turned_back(saga))
		return false;
	if (step->signalled || (!step_is_active(step) && step->state != STEP_PENDING))
		return false;
	step->signalled = step->changed = true;
	step->signal_ok = ok;
	step->signal_result = PointerGetDatum(result);
	history_add(saga, HISTORY_SIGNALLED, step, NULL);
	if (step_is_active(step))
		apply_signal(saga, step);
	else
		issue(saga, step);
	advance(saga);
	return true;
}

/* The command may or may not have worked. */
static void
time_out_command(Saga *saga, Step *step)
{
	const char *what = psprintf("timed out: attempt %d got no reply", step->attempts);

	if (step->attempts < step->definition->attempts)
	{
		history_add(saga, HISTORY_TIMED_OUT, step, NULL);
		begin_attempt(saga, step);
		return;
	}
	note_failure(saga, step, HISTORY_TIMED_OUT, what, NULL);
	if (!step_is_undoing(step))
		step->state = STEP_UNKNOWN;
	if (step_must_work(saga, step) || step->definition->pivot || !has_compensation(step))
		get_stuck(saga, step);
	else
		turn_back(saga, step->failure);
}

void
saga_fire_timer(Saga *saga, Step *step)
{
	const text *signal = step->definition->signal;

	if (step->definition->sleep > 0)
		succeed(saga, step, NULL);
	else if (signal != NULL)
	{
		note_failure(saga, step, HISTORY_TIMED_OUT, psprintf("timed out: no signal %s came", quoted(signal)), NULL);
		fail(saga, step, false);
	}
	else if (step->in_flight)
		time_out_command(saga, step);
	else
		begin_attempt(saga, step);
	advance(saga);
}

void
saga_call_returned(Saga *saga, Step *step, Jsonb *result)
{
	step->attempts++;
	succeed(saga, step, result);
	advance(saga);
}

bool
error_is_transient(int sqlstate)
{
	return sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE || sqlstate == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   sqlstate == ERRCODE_LOCK_NOT_AVAILABLE || sqlstate == ERRCODE_QUERY_CANCELED ||
		   sqlstate == ERRCODE_CRASH_SHUTDOWN || ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_INSUFFICIENT_RESOURCES;
}

static void
note_error(Saga *saga, Step *step, const char *what, int sqlstate, const char *message)
{
	JsonbValue refusal = {.type = jbvString, .val.string.val = unconstify(char *, message)};

	refusal.val.string.len = pg_mbcliplen(message, (int) strlen(message), MAX_ERROR_BYTES);
	note_failure(saga, step, HISTORY_FAILED, psprintf("%s with SQLSTATE %s", what, unpack_sql_state(sqlstate)),
				 JsonbValueToJsonb(&refusal));
}

void
saga_call_failed(Saga *saga, Step *step, int sqlstate, const char *message)
{
	step->attempts++;
	step->lock_wait = 0;
	note_error(saga, step, "failed", sqlstate, message);
	fail(saga, step, error_is_transient(sqlstate));
	advance(saga);
}

/* Only the waits count against the timeout, and not the time that the step spent in the queue. */
void
saga_call_gave_way(Saga *saga, Step *step, int64 waited, const char *message)
{
	step->lock_wait += waited;
	if (step->lock_wait >= step->definition->timeout)
		saga_call_failed(saga, step, ERRCODE_LOCK_NOT_AVAILABLE, message);
	else
		set_due(step, saga->now + PAUSE_AFTER_LOCK_WAIT, false);
}

void
saga_move_failed(Saga *saga, Step *step, const ErrorData *error)
{
	note_error(saga, step, "could not be moved on, failing", error->sqlerrcode, error->message);
	if (error_is_transient(error->sqlerrcode))
		set_due(step, saga->now + PAUSE_AFTER_FAILED_MOVE, step->in_flight);
	else
		get_stuck(saga, step);
	advance(saga);
}

static void refuse(const Saga *saga, const char *verb, const char *why, const char *hint) pg_attribute_noreturn();

static void
refuse(const Saga *saga, const char *verb, const char *why, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("cannot %s saga %s with key %s: %s", verb, quoted(saga->name), quoted(saga->key), why),
			 errhint("%s", hint)));
}

bool
saga_cancel(Saga *saga, const text *reason)
{
	const StepDefinition *current = saga->steps[saga->position].definition;
	Failure cause = {.message = cstring_to_text(psprintf("cancelled: %s", text_to_cstring(reason)))};

	if (saga->state == SAGA_COMPENSATING || saga->state == SAGA_COMPENSATED)
		return false;
	if (saga->state == SAGA_COMPLETED)
		refuse(saga, "cancel", "it is completed", "Start another saga to reverse its effects.");
	if (saga->state == SAGA_STUCK)
		refuse(saga, "cancel", "it is stuck", "Settle its current step with outbox.resume_saga().");
	if (saga_is_past_pivot(saga) || (current->pivot && current->action.topic != NULL))
		refuse(saga, "cancel", "it has reached its pivot step", "From that step on, a saga only goes forward.");

	history_add(saga, HISTORY_CANCELLED, NULL, &cause);
	turn_back(saga, cause);
	advance(saga);
	return true;
}

static void
retry_stuck_steps(Saga *saga)
{
	foreach_in_stage(step, saga)
	{
		if (!step->stuck)
			continue;
		history_add(saga, HISTORY_RESUMED, step, NULL);

		/* An await that was refused waits for its signal anew. */
		step->signalled = false;
		begin_phase(saga, step, step_is_undoing(step) ? STEP_COMPENSATING : STEP_RUNNING);
	}
}

void
saga_resume(Saga *saga, Resumption resumption)
{
	Step *step = &saga->steps[saga->position];

	if (saga->state != SAGA_STUCK)
		refuse(saga, "resume", psprintf("it is %s", saga_state_names[saga->state]),
			   "Only a stuck saga can be resumed.");

	switch (resumption)
	{
		case RESUME_RETRY:
			retry_stuck_steps(saga);
			break;
		case RESUME_SKIP:
			history_add(saga, HISTORY_RESUMED, step, NULL);
			count_as_worked(step, STEP_SKIPPED, NULL);
			break;
		case RESUME_FAIL:
			if (step_must_work(saga, step))
				refuse(saga, "fail a step of",
					   step_is_undoing(step) ? "a compensation must work" : "it is past its pivot step",
					   "Remove the cause and use 'retry', or do the work by hand and use 'skip'.");
			history_add(saga, HISTORY_RESUMED, step, NULL);
			note_failure(saga, step, HISTORY_FAILED, "failed, as an operator found", NULL);
			fail(saga, step, false);
			break;
	}
	advance(saga);
}
