/*
 * discarded.h
 *	  Events that an operator gave up before a lane's cursor had reached them.
 *
 * A cursor cannot leave one event out, since it joins the runs of a transaction.  So these are listed beside it, and
 * count as read: see lane_had_read().
 */
#ifndef OUTBOX_DISCARDED_H
#define OUTBOX_DISCARDED_H

#include "delivery/lane.h"

/* Lists an event that the lane has yet to read.  It needs the lane's lock, and the caller saves the lane. */
extern void discarded_add(Lane *lane, int64 position);

/* Is the event listed?  Use lane_had_read() instead. */
extern bool discarded_has(const Lane *lane, int64 position);

/* Forgets those of a subscription whose events are gone. */
extern void discarded_prune(int32 subscription);

/* Forgets all that a subscription has. */
extern void discarded_clear(int32 subscription);

#endif
