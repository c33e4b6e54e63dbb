/*
 * machine.c
 *	  How a saga moves.
 *
 * Every step before the current one has worked.  Going back, every step after
 * it has been undone, has failed, or has nothing to undo.
 */
#include "postgres.h"

#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "mb/pg_wchar.h"
#include "saga/machine.h"
#include "utils/builtins.h"

#define BACKOFF_UNIT (100 * INT64CONST(1000))
#define MAX_DOUBLINGS 30
#define MAX_ERROR_BYTES 2000

static Step *
change_step(Saga *saga)
{
	saga_step(saga)->changed = true;
	return saga_step(saga);
}

static bool
is_past_pivot(const Saga *saga)
{
	for (int i = 0; i < saga->position; i++)
	{
		if (saga->steps[i].definition->pivot)
			return true;
	}
	return false;
}

static bool
has_attempts_left(const Saga *saga)
{
	return saga_step(saga)->attempts < saga_step(saga)->definition->attempts;
}

static Jsonb *
results_so_far(const Saga *saga)
{
	JsonObject results;

	json_begin(&results);
	for (int i = 0; i < list_length(saga->definition->steps); i++)
	{
		if (saga->steps[i].result != (Datum) 0)
			json_add_jsonb(&results, text_to_cstring(saga->steps[i].definition->name), DatumGetJsonbP(saga->steps[i].result));
	}
	return json_finish(&results);
}

Jsonb *
saga_command(const Saga *saga)
{
	const Step *step = saga_step(saga);
	JsonObject command;

	/* A compensation bears the date of its action: a participant that has forgotten one must not take the other as new. */
	command_begin(&command, saga->undoing ? "compensation" : "action", saga->command_id, step->issued_at, SAGA_REPLY_TOPIC);
	json_add_text(&command, "saga", saga->name);
	json_add_text(&command, "key", saga->key);
	json_add_cstring(&command, "saga_id", uuid_to_cstring(&saga->id));
	json_add_text(&command, "step", step->definition->name);
	json_add_cstring(&command, "step_id", uuid_to_cstring(&step->id));
	json_add_bool(&command, "retriable", saga->undoing || is_past_pivot(saga));
	json_add_jsonb(&command, "input", DatumGetJsonbP(saga->input));
	json_add_jsonb(&command, "results", results_so_far(saga));
	return json_finish(&command);
}

/* Sends the current command, or has maintenance call its function. */
static void
attempt(Saga *saga)
{
	const text *topic = saga_operation(saga)->topic;

	saga->awaiting = topic != NULL;
	if (topic == NULL)
	{
		saga->due_at = Min(saga->due_at, saga->now);
		return;
	}
	change_step(saga)->attempts++;
	saga->due_at = saga->now + saga_step(saga)->definition->timeout;
	command_send(topic, saga_command(saga));
}

static void
begin_attempts(Saga *saga)
{
	Step *step = change_step(saga);

	saga->state = saga->cause != NULL ? SAGA_COMPENSATING : SAGA_RUNNING;
	step->state = saga->undoing ? STEP_COMPENSATING : STEP_RUNNING;
	step->phase_began_at = saga->now;
	step->attempts = 0;
	attempt(saga);
}

static void
begin_command(Saga *saga, int position, bool undoing)
{
	saga->position = position;
	saga->undoing = undoing;
	saga->command_id = command_id_generate();
	if (!undoing)
	{
		uuid_generate(&saga_step(saga)->id, saga->now);
		saga_step(saga)->issued_at = saga->now;
	}
	begin_attempts(saga);
}

static void
stop(Saga *saga, SagaState state)
{
	saga->state = state;
	saga->awaiting = false;
	saga->due_at = DT_NOEND;

	/* An operator's retry sends the same command again. */
	if (state != SAGA_STUCK)
		saga->command_id = NULL;
}

/* Undoes the steps from that one back to the first. */
static void
go_back(Saga *saga, int position)
{
	/* The first cause stands.  Without one, it is the current step's error. */
	if (saga->cause == NULL)
	{
		saga->cause = saga_step(saga)->error;
		saga->refusal = saga_step(saga)->refusal;
	}
	while (position >= 0 && !operation_exists(&saga->steps[position].definition->compensation))
		position--;
	if (position >= 0)
		begin_command(saga, position, true);
	else
		stop(saga, SAGA_COMPENSATED);
}

static Datum
json_null(void)
{
	JsonbValue value = {.type = jbvNull};

	return JsonbPGetDatum(JsonbValueToJsonb(&value));
}

/* The current command worked. */
static void
move_on(Saga *saga, StepState state, Jsonb *result)
{
	Step *step = change_step(saga);

	step->state = state;
	step->error = NULL;
	step->refusal = (Datum) 0;
	if (saga->undoing)
	{
		go_back(saga, saga->position - 1);
		return;
	}

	step->result = result != NULL ? JsonbPGetDatum(result) : json_null();
	if (saga->cause != NULL)
		go_back(saga, saga->position);
	else if (saga->position + 1 < list_length(saga->definition->steps))
		begin_command(saga, saga->position + 1, false);
	else
		stop(saga, SAGA_COMPLETED);
}

static void
succeed(Saga *saga, Jsonb *result)
{
	move_on(saga, saga->undoing ? STEP_COMPENSATED : STEP_DONE, result);
}

static void
note_error(Saga *saga, const char *what, Jsonb *refusal)
{
	Step *step = change_step(saga);

	step->error = cstring_to_text(psprintf("%s %s %s", saga->undoing ? "the compensation of step" : "step",
										   quoted(step->definition->name), what));
	step->refusal = PointerGetDatum(refusal);
}

/* The current command is known to have had no effect. */
static void
fail(Saga *saga, bool transient)
{
	Step *step = change_step(saga);
	bool must_work = saga->undoing || is_past_pivot(saga);

	if ((transient || must_work) && has_attempts_left(saga))
	{
		/* At once, then after 0.1, 0.3, 0.7 ... seconds. */
		int64 backoff = BACKOFF_UNIT * ((INT64CONST(1) << Min(Max(step->attempts - 1, 0), MAX_DOUBLINGS)) - 1);

		saga->awaiting = false;
		saga->due_at = saga->now + Min(backoff, step->definition->timeout);
		return;
	}
	if (!saga->undoing)
		step->state = STEP_FAILED;
	if (must_work)
		stop(saga, SAGA_STUCK);
	else
		go_back(saga, saga->position - 1);
}

void
saga_start(Saga *saga)
{
	begin_command(saga, 0, false);
}

bool
saga_take_reply(Saga *saga, const Reply *reply)
{
	if (saga->due_at == DT_NOEND || saga_operation(saga)->topic == NULL || !text_equal(saga->command_id, reply->command_id))
		return false;
	if (reply->ok)
		succeed(saga, reply->result);
	else if (saga->awaiting)
	{
		note_error(saga, "failed", reply->result);
		fail(saga, false);
	}
	else
		return false;
	return true;
}

void
saga_time_out(Saga *saga)
{
	const StepDefinition *definition = saga_step(saga)->definition;

	if (has_attempts_left(saga))
	{
		attempt(saga);
		return;
	}

	note_error(saga, psprintf("timed out: attempt %d got no reply", saga_step(saga)->attempts), NULL);
	if (!saga->undoing)
		change_step(saga)->state = STEP_UNKNOWN;
	if (saga->undoing || definition->pivot || is_past_pivot(saga) || !operation_exists(&definition->compensation))
		stop(saga, SAGA_STUCK);
	else
		go_back(saga, saga->position);
}

void
saga_function_returned(Saga *saga, Jsonb *result)
{
	change_step(saga)->attempts++;
	succeed(saga, result);
}

static bool
is_transient(int sqlstate)
{
	return sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE || sqlstate == ERRCODE_T_R_DEADLOCK_DETECTED ||
		   sqlstate == ERRCODE_LOCK_NOT_AVAILABLE || sqlstate == ERRCODE_QUERY_CANCELED ||
		   ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_INSUFFICIENT_RESOURCES;
}

/* The message may quote the saga's data, so it is kept where a monitor does not see it. */
void
saga_function_failed(Saga *saga, int sqlstate, const char *message)
{
	JsonbValue refusal = {.type = jbvString, .val.string.val = unconstify(char *, message)};

	refusal.val.string.len = pg_mbcliplen(message, (int) strlen(message), MAX_ERROR_BYTES);
	change_step(saga)->attempts++;
	note_error(saga, psprintf("failed with SQLSTATE %s", unpack_sql_state(sqlstate)), JsonbValueToJsonb(&refusal));
	fail(saga, is_transient(sqlstate));
}

static void refuse_order(const Saga *saga, const char *verb, const char *why, const char *hint) pg_attribute_noreturn();

static void
refuse_order(const Saga *saga, const char *verb, const char *why, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("cannot %s saga %s with key %s: %s", verb, quoted(saga->name), quoted(saga->key), why),
			 errhint("%s", hint)));
}

bool
saga_cancel(Saga *saga, const text *reason)
{
	const StepDefinition *definition = saga_step(saga)->definition;
	bool was_sent = definition->action.topic != NULL;

	if (saga->state == SAGA_COMPENSATING || saga->state == SAGA_COMPENSATED)
		return false;
	if (saga->state == SAGA_COMPLETED)
		refuse_order(saga, "cancel", "it is completed", "Start another saga to reverse its effects.");
	if (saga->state == SAGA_STUCK)
		refuse_order(saga, "cancel", "it is stuck", "Settle its current step with outbox.resume_saga().");
	if (is_past_pivot(saga) || (definition->pivot && was_sent))
		refuse_order(saga, "cancel", "it has reached its pivot step", "From that step on, a saga only goes forward.");

	saga->cause = cstring_to_text(psprintf("cancelled: %s", text_to_cstring(reason)));
	if (!was_sent)
	{
		change_step(saga)->state = STEP_PENDING;
		go_back(saga, saga->position - 1);
	}
	else if (operation_exists(&definition->compensation))
		go_back(saga, saga->position);
	else
	{
		/* Nothing can call this action off, so the earlier steps must stand until it is answered. */
		saga->state = SAGA_COMPENSATING;
	}
	return true;
}

void
saga_resume(Saga *saga, Resumption resumption)
{
	if (saga->state != SAGA_STUCK)
		refuse_order(saga, "resume", psprintf("it is %s", saga_state_names[saga->state]), "Only a stuck saga can be resumed.");

	switch (resumption)
	{
		case RESUME_RETRY:
			begin_attempts(saga);
			break;
		case RESUME_SKIP:
			move_on(saga, STEP_SKIPPED, NULL);
			break;
		case RESUME_FAIL:
			if (saga->undoing || is_past_pivot(saga))
				refuse_order(saga, "fail a step of", saga->undoing ? "a compensation must work" : "it is past its pivot step",
							 "Remove the cause and use 'retry', or do the work by hand and use 'skip'.");
			note_error(saga, "failed, as an operator found", NULL);
			fail(saga, false);
			break;
	}
}
