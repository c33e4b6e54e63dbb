/*
 * owed.c
 *	  Whether any subscription is still owed an event.
 *
 * An event moves between a cursor, a lane's lists, a lease and the parked table within one transaction, so one snapshot
 * finds it in one of them.
 */
#include "postgres.h"

#include "delivery/former_lanes.h"
#include "delivery/owed.h"
#include "delivery/passed.h"

/* The passed events are kept as one bit for each of this many positions, and read again for the next stretch. */
#define STRETCH (INT64CONST(1) << 23)

struct OwedEvents
{
	Subscribers *subscribers;
	int64 stretch_start;
	uint8 *passed; /* NULL until it is needed */
};

OwedEvents *
owed_create(Subscribers *subscribers)
{
	OwedEvents *owed = palloc0(sizeof(OwedEvents));

	owed->subscribers = subscribers;
	return owed;
}

static bool
is_unread(OwedEvents *owed, const EventRow *event)
{
	TopicSubscribers *topic = subscribers_of(owed->subscribers, event);
	ListCell *cell;

	if (event_position(event) <= topic->read_through)
		return false;
	foreach(cell, topic->subscribers)
	{
		if (lane_has_unread(subscriber_lane((const Subscriber *) lfirst(cell), event), event))
			return true;
	}
	return false;
}

static void
note_passed(const PassedEvent *event, void *arg)
{
	OwedEvents *owed = arg;
	int64 offset = event->position - owed->stretch_start;

	if (offset >= 0 && offset < STRETCH)
		owed->passed[offset / BITS_PER_BYTE] |= 1 << offset % BITS_PER_BYTE;
}

static bool
is_passed(OwedEvents *owed, int64 position)
{
	int64 offset = position - owed->stretch_start;

	if (owed->passed == NULL || offset < 0 || offset >= STRETCH)
	{
		if (owed->passed != NULL)
			pfree(owed->passed);
		owed->passed = MemoryContextAllocZero(owed->subscribers->memory, STRETCH / BITS_PER_BYTE);
		owed->stretch_start = position;
		offset = 0;
		for (int i = 0; i < owed->subscribers->count; i++)
			passed_walk(&owed->subscribers->all[i].lanes, note_passed, owed);
	}
	return (owed->passed[offset / BITS_PER_BYTE] & 1 << offset % BITS_PER_BYTE) != 0;
}

bool
owed_by_any(OwedEvents *owed, const EventRow *event)
{
	MemoryContext caller = MemoryContextSwitchTo(owed->subscribers->memory);
	bool is_owed = is_unread(owed, event) || is_passed(owed, event_position(event));

	MemoryContextSwitchTo(caller);
	return is_owed;
}
