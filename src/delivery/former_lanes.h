/*
 * former_lanes.h
 *	  The cursors that a subscription had before its number of lanes changed.
 *
 * The old lanes had each come to a different place in the log.  The new ones all start from the slowest, and skip what
 * the old cursors show to have been read.  So a change of lanes costs the same however far the lanes lie apart.
 */
#ifndef OUTBOX_FORMER_LANES_H
#define OUTBOX_FORMER_LANES_H

#include "delivery/discarded.h"

/* Stores the cursors of all the lanes.  "generation" must be higher than at any earlier change. */
extern void former_lanes_add(const LaneSet *lanes, int64 generation);

/* Forgets all that lane_had_read() knows of a subscription. */
extern void former_lanes_clear(int32 subscription);

/* Use lane_had_read() instead. */
extern bool former_lanes_had_read(const Lane *lane, const EventRow *event);

/* Was this event, which the lane's cursor covers, read before a change of lanes, or discarded? */
static inline bool
lane_had_read(const Lane *lane, const EventRow *event)
{
	return event_position(event) <= lane->former_through &&
		   (former_lanes_had_read(lane, event) || discarded_has(lane, event_position(event)));
}

/* Has the lane yet to read this event?  The caller knows that its topic and key are the lane's. */
static inline bool
lane_has_unread(const Lane *lane, const EventRow *event)
{
	return cursor_covers(&lane->cursor, event_position(event), event_leader(event)) && !lane_had_read(lane, event);
}

#endif
