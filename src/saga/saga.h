/*
 * saga.h
 *	  One saga, in memory.
 *
 * A caller opens a saga, which locks it; moves it with machine.h; saves it; and
 * closes it.  The rows of its steps and its timer are written only along with
 * its own row, so that row's lock covers them.
 */
#ifndef OUTBOX_SAGA_H
#define OUTBOX_SAGA_H

#include "core/row.h"
#include "datatype/timestamp.h"
#include "saga/definition.h"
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

typedef struct Step
{
	const StepDefinition *definition;
	pg_uuid_t id;
	TimestampTz issued_at;
	TimestampTz phase_began_at;
	StepState state;
	int32 attempts; /* of its action, and then of its compensation */
	Datum result;	/* zero until the action is known to have worked */
	text *error;
	Datum refusal; /* the result that came with ok = false, or a function's error message */

	bool changed;
	ItemPointerData tid; /* invalid until it has a row */
} Step;

typedef struct Saga
{
	pg_uuid_t id;
	text *name;
	text *key;
	Datum input;
	const Definition *definition;
	Step *steps;

	SagaState state;
	int position;  /* of the current step, from 0 */
	bool undoing;  /* the current command is that step's compensation */
	bool awaiting; /* its last send is unanswered */
	text *command_id;
	TimestampTz due_at; /* DT_NOEND unless it moves by itself */

	/* Why it must be undone, or NULL.  Set while it is not undoing, it awaits an answer first. */
	text *cause;
	Datum refusal;

	TimestampTz now; /* when it was opened */
	Store store;
	Row row;
	Row timer;
} Saga;

extern const char *const saga_state_names[];

static inline Step *
saga_step(const Saga *saga)
{
	return &saga->steps[saga->position];
}

static inline const Operation *
saga_operation(const Saga *saga)
{
	const StepDefinition *step = saga_step(saga)->definition;

	return saga->undoing ? &step->compensation : &step->action;
}

/* NULL if there is none, or, without "wait", if another transaction has it. */
extern Saga *saga_open(const pg_uuid_t *id, bool wait);

/* Locks the key.  If a saga has it, saga->row.exists, and only its id and input are read. */
extern Saga *saga_open_key(text *name, text *key);

/* If none has, makes one of the latest version, which is yet to be started and saved. */
extern void saga_create(Saga *saga, Datum input);

extern void saga_save(Saga *saga);
extern void saga_close(Saga *saga);

/* The saga that waits for a reply to this command.  Ask again once it is open. */
extern bool saga_find_by_command(const text *command_id, pg_uuid_t *id);

/* Up to "limit" of those that are due, the oldest first. */
extern int sagas_due(pg_uuid_t *ids, int limit);

#endif
