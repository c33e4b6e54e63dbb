/*
 * machine.h
 *	  How a saga moves.
 *
 * These change an open saga in memory and publish its commands.  None calls a
 * step's function: the saga falls due, and maintenance does that.
 */
#ifndef OUTBOX_SAGA_MACHINE_H
#define OUTBOX_SAGA_MACHINE_H

#include "commands/command.h"
#include "saga/saga.h"

typedef enum Resumption
{
	RESUME_RETRY,
	RESUME_SKIP,
	RESUME_FAIL
} Resumption;

extern void saga_start(Saga *saga);

/* The current command. */
extern Jsonb *saga_command(const Saga *saga);

/* False, with nothing changed, for a repeat or a reply that comes too late. */
extern bool saga_take_reply(Saga *saga, const Reply *reply);

/* The current command goes to a topic, and the saga is due. */
extern void saga_time_out(Saga *saga);

/* The current command's function was called.  After an error, its work was rolled back. */
extern void saga_function_returned(Saga *saga, Jsonb *result);
extern void saga_function_failed(Saga *saga, int sqlstate, const char *message);

/* Both raise OB006 in the wrong state.  saga_cancel is false if the saga is being undone already. */
extern bool saga_cancel(Saga *saga, const text *reason);
extern void saga_resume(Saga *saga, Resumption resumption);

#endif
