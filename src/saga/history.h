/*
 * history.h
 *	  The record of what happened to a saga, which outbox.saga_history shows.
 */
#ifndef OUTBOX_SAGA_HISTORY_H
#define OUTBOX_SAGA_HISTORY_H

#include "saga/state.h"

typedef enum HistoryEvent
{
	HISTORY_STARTED,
	HISTORY_SENT,
	HISTORY_SUCCEEDED,
	HISTORY_FAILED,
	HISTORY_TIMED_OUT,
	HISTORY_SIGNALLED,
	HISTORY_CANCELLED,
	HISTORY_STUCK,
	HISTORY_RESUMED,
	HISTORY_FINISHED
} HistoryEvent;

/* Notes the event in memory, with the phase and attempt that the step has now.  The last two may be NULL. */
extern void history_add(Saga *saga, HistoryEvent event, const Step *step, const Failure *failure);

/* Writes what was noted, and raises saga->history_length. */
extern void history_save(Saga *saga);

#endif
