/*
 * timer.h
 *	  The timers of steps, by which maintenance and replies find their sagas.
 */
#ifndef OUTBOX_SAGA_TIMER_H
#define OUTBOX_SAGA_TIMER_H

#include "saga/state.h"

/* Function calls have a queue of their own, so that they can run in another process than the rest. */
typedef enum TimerQueue
{
	QUEUE_TIMEOUTS,
	QUEUE_CALLS
} TimerQueue;

/* A place in a queue, which is ordered by these three. */
typedef struct DueTimer
{
	TimestampTz due_at;
	pg_uuid_t saga_id;
	int32 position;
} DueTimer;

/* Reads the due times of an open saga's steps. */
extern void timers_load(Saga *saga);

/* Writes the timer of each step that has changed, and has maintenance woken at commit. */
extern void timers_save(Saga *saga);

/* Finds the saga that has a timer for this command. */
extern bool timer_find_command(const text *command_id, pg_uuid_t *saga_id);

/* Copies up to "limit" timers that come after "after" and are due by "until", in order.  Returns their number. */
extern int timers_due(TimerQueue queue, const DueTimer *after, TimestampTz until, DueTimer *found, int limit);

/* When the queue's first timer is due, or DT_NOEND. */
extern TimestampTz timers_next_due(TimerQueue queue);

#endif
