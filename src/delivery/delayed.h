/*
 * delayed.h
 *	  Events that a lane's cursor has passed before their deliver_at.
 *
 * A row of outbox.delayed holds a short run of them, sorted by time, and is found by its first.  The runs of different
 * reads overlap in time, so taking events merges the runs that have come due, and stores what is left of them anew.
 */
#ifndef OUTBOX_DELAYED_H
#define OUTBOX_DELAYED_H

#include "delivery/lane.h"
#include "lib/pairingheap.h"

typedef struct DelayedEvent
{
	TimestampTz deliver_at;
	int64 position;
} DelayedEvent;

/* One call's changes to a lane's delayed events.  Set "lane", zero the rest, and end with delayed_flush(). */
typedef struct DelayedEvents
{
	Lane *lane;
	pairingheap *runs; /* taken out of the table, by their next event */
	DelayedEvent *added;
	int nadded;
	int capacity;
} DelayedEvents;

/* The first event whose time has come, or NULL.  It stays the first until delayed_advance(). */
extern const DelayedEvent *delayed_peek(DelayedEvents *delayed, TimestampTz now);
extern void delayed_advance(DelayedEvents *delayed);

/* Do not peek after this. */
extern void delayed_add(DelayedEvents *delayed, DelayedEvent event);

/* Stores what was added or is left over.  It needs the lane's lock, or in a dry run only sets the lane's mark. */
extern void delayed_flush(DelayedEvents *delayed);

/* Calls "visit" for each of the lane's delayed events. */
extern void delayed_walk(const Lane *lane, void (*visit)(const DelayedEvent *event, void *arg), void *arg);

/* Removes the events for which "test" is true.  It needs the lane's lock. */
extern void delayed_remove_if(Lane *lane, bool (*test)(int64 position, void *arg), void *arg);

#endif
