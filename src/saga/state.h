/*
 * state.h
 *	  One saga, in memory.
 *
 * A caller opens a saga with saga.h, which locks it; moves it with machine.h;
 * saves it; and closes it.
 */
#ifndef OUTBOX_SAGA_STATE_H
#define OUTBOX_SAGA_STATE_H

#include "core/row.h"
#include "datatype/timestamp.h"
#include "saga/definition.h"
#include "utils/jsonb.h"
#include "utils/uuid.h"

typedef enum SagaState
{
	SAGA_RUNNING,
	SAGA_COMPENSATING,
	SAGA_COMPLETED,
	SAGA_COMPENSATED,
	SAGA_STUCK
} SagaState;

typedef enum StepState
{
	STEP_PENDING,
	STEP_RUNNING,
	STEP_DONE,
	STEP_FAILED,
	STEP_UNKNOWN,
	STEP_COMPENSATING,
	STEP_COMPENSATED,
	STEP_SKIPPED
} StepState;

/* What went wrong.  A monitor may read the message, but not the refusal, which can quote the saga's data. */
typedef struct Failure
{
	text *message;
	Datum refusal; /* the result that came with ok = false, or an error's text; or zero */
} Failure;

typedef struct Step
{
	const StepDefinition *definition;
	int position; /* from 0 */
	pg_uuid_t id;
	TimestampTz issued_at;
	TimestampTz phase_began_at;
	StepState state;
	int32 attempts; /* of its action, and then of its compensation */
	Datum result;	/* zero until the action is known to have worked */
	Failure failure;

	/* A step is active while it has a command: its action, its wait, or its compensation. */
	text *command_id;
	TimestampTz due_at; /* when it is called, sent again or given up; DT_NOEND for never */
	bool in_flight;		/* the last send is unanswered, or a call began and its outcome is not recorded */
	bool stuck;
	int64 lock_wait; /* how long this attempt's calls have waited for locks, in microseconds */

	/* The signal of an await, which may come before the step begins. */
	bool signalled;
	bool signal_ok;
	Datum signal_result;

	bool changed;
	ItemPointerData tid;	   /* invalid until it has a row */
	ItemPointerData timer_tid; /* invalid unless it has a timer */
} Step;

typedef struct Saga
{
	pg_uuid_t id;
	text *name;
	text *key;
	Datum input;
	const Definition *definition;
	Step *steps;
	int nsteps;

	SagaState state;
	int position;  /* of the first step that is stuck, or else of the first that is active */
	Failure cause; /* why it is being undone; without a message, it goes forward */

	int32 history_length;
	List *new_history; /* what history_add() was given since the saga was opened */

	TimestampTz now; /* the time of the move that is being made */
	Store store;
	Row row;
} Saga;

static inline bool
step_is_active(const Step *step)
{
	return step->command_id != NULL;
}

static inline bool
step_is_undoing(const Step *step)
{
	return step->state == STEP_COMPENSATING;
}

/* What the step's command carries out.  For a sleep or an await it has neither topic nor function. */
static inline const Operation *
step_operation(const Step *step)
{
	return step_is_undoing(step) ? &step->definition->compensation : &step->definition->action;
}

static inline bool
steps_share_group(const Step *a, const Step *b)
{
	return a->definition->group > 0 && a->definition->group == b->definition->group;
}

static inline bool
saga_is_finished(const Saga *saga)
{
	return saga->state == SAGA_COMPLETED || saga->state == SAGA_COMPENSATED;
}

static inline bool
saga_is_past_pivot(const Saga *saga)
{
	for (int i = 0; i < saga->position; i++)
	{
		if (saga->steps[i].definition->pivot)
			return true;
	}
	return false;
}

/* Whether the saga has no way on if the step's command fails. */
static inline bool
step_must_work(const Saga *saga, const Step *step)
{
	return step_is_undoing(step) || saga_is_past_pivot(saga);
}

#endif
