/*
 * sweep.h
 *	  Going through a queue of timers, a short piece at a time.
 */
#ifndef OUTBOX_SAGA_SWEEP_H
#define OUTBOX_SAGA_SWEEP_H

#include "saga/timer.h"

/* The body of a maintenance task that commits: moves due sagas for a moment, and says whether more may be due. */
extern bool sweep_continue(TimerQueue queue);

/* Moves each saga that is due in the queue, inside the caller's transaction, and counts the moves. */
extern int sweep_as_caller(TimerQueue queue);

#endif
