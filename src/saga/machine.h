/*
 * machine.h
 *	  How a saga moves.
 *
 * Each of these changes an open saga in memory and publishes the commands that
 * follow; the caller saves the saga.  None calls a step's function: the step
 * falls due, and maintenance calls it.
 */
#ifndef OUTBOX_SAGA_MACHINE_H
#define OUTBOX_SAGA_MACHINE_H

#include "commands/command.h"
#include "saga/state.h"

typedef enum Resumption
{
	RESUME_RETRY,
	RESUME_SKIP,
	RESUME_FAIL
} Resumption;

/* Begins the first step, or the first group. */
extern void saga_start(Saga *saga);

/* The active step that has this command, or NULL. */
extern Step *saga_step_with_command(Saga *saga, const text *command_id);

/* Applies a reply.  False, with nothing changed, for a repeat or a reply that comes too late. */
extern bool saga_take_reply(Saga *saga, const Reply *reply);

/* Applies a signal, or keeps it for its step.  False as above, and 42704 if no step awaits such a signal. */
extern bool saga_take_signal(Saga *saga, const text *signal, bool ok, Jsonb *result);

/* Moves a step that is due and has no function to call: it is sent again, gives up, or ends its sleep. */
extern void saga_fire_timer(Saga *saga, Step *step);

/* The step's function was called.  After an error, its work was rolled back. */
extern void saga_call_returned(Saga *saga, Step *step, Jsonb *result);
extern void saga_call_failed(Saga *saga, Step *step, int sqlstate, const char *message);

/* The call was rolled back after it had waited that many microseconds for a lock. */
extern void saga_call_gave_way(Saga *saga, Step *step, int64 waited, const char *message);

/* Applying the step's timer or reply raised this error.  The step is stuck, unless the error may pass. */
extern void saga_move_failed(Saga *saga, Step *step, const ErrorData *error);

/* Whether an error with this code may not happen again. */
extern bool error_is_transient(int sqlstate);

/* Both raise OB006 in the wrong state.  saga_cancel() is false if the saga is being undone already. */
extern bool saga_cancel(Saga *saga, const text *reason);
extern void saga_resume(Saga *saga, Resumption resumption);

#endif
