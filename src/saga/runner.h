/*
 * runner.h
 *	  Moving a saga that is due: firing a timer, or calling a function.
 */
#ifndef OUTBOX_SAGA_RUNNER_H
#define OUTBOX_SAGA_RUNNER_H

#include "saga/timer.h"

typedef enum RunMode
{
	RUN_AS_MAINTENANCE, /* at the top level of a procedure, committing as it goes */
	RUN_AS_CALLER		/* inside the caller's transaction, with functions running as the caller */
} RunMode;

typedef enum MoveOutcome
{
	MOVE_NONE, /* the saga is busy, or is no longer due */
	MOVE_MADE,
	MOVE_MADE_MORE_DUE /* a function worked, and another of this saga's is due at once */
} MoveOutcome;

/*
 * Moves one step of the saga that stands in this queue and is due by "until".
 * It never waits for the saga.  An error is recorded with the saga; only a
 * cancel is raised.
 */
extern MoveOutcome saga_run(const pg_uuid_t *id, TimerQueue queue, TimestampTz until, RunMode mode);

/* See sagas_limit_calls().  Zero is no limit. */
extern int calls_per_name;

#endif
