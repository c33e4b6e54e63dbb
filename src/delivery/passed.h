/*
 * passed.h
 *	  The events that a subscription's cursors have passed and that it is still owed, wherever they are kept.
 */
#ifndef OUTBOX_PASSED_H
#define OUTBOX_PASSED_H

#include "delivery/lane.h"

typedef enum PassedPlace
{
	PASSED_LEASED,	 /* open in a lease */
	PASSED_ANSWERED, /* answered, in a lease that still needs its id.  It is owed only if it is visited again. */
	PASSED_PARKED,
	PASSED_WAITING, /* on a lane's waiting list */
	PASSED_DELAYED
} PassedPlace;

typedef struct PassedEvent
{
	int64 position;
	PassedPlace place;
	TimestampTz not_before; /* DT_NOBEGIN if it has no time, and infinity for a dead letter */
	bool is_held;			/* it waits behind an earlier event of its key */
	bool has_failed;
	bool follows_in_run; /* it is no older than the event visited before it */
} PassedEvent;

typedef void (*PassedVisitor)(const PassedEvent *event, void *arg);

/* Visits all that the lanes in the set have, in no particular order.  They were read under one snapshot. */
extern void passed_walk(const LaneSet *lanes, PassedVisitor visit, void *arg);

/* Removes from a locked lane those, leased ones aside, for which "test" is true.  Their keys go on. */
extern void passed_remove_if(Lane *lane, bool (*test)(int64 position, void *arg), void *arg);

#endif
