/*
 * place.c
 *	  Where a subscription keeps some events, and locking them there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "delivery/former_lanes.h"
#include "delivery/hand_back.h"
#include "delivery/operator_command.h"
#include "delivery/passed.h"
#include "repair/place.h"
#include "utils/snapmgr.h"

typedef struct Search
{
	const FoundEvents *events;
	Place *places;
} Search;

bool
subscription_matches(const Subscription *subscription, const EventRow *event)
{
	LogFilter filter = subscription_filter(subscription, EVERY_LANE);

	return filter_wants_topic(&filter, found_topic(event));
}

LaneSet
read_lanes_of(const Subscription *subscription, const FoundEvents *events, Snapshot snapshot)
{
	LaneSet lanes = lane_set_empty(subscription);

	for (int i = 0; i < events->count; i++)
	{
		int32 number = lane_of_hash(subscription, event_key_hash(&events->items[i]));

		if (lanes.lanes[number] == NULL)
			lanes.lanes[number] = lane_read(subscription, number, snapshot);
	}
	return lanes;
}

LaneSet
lock_lanes_of(const Subscription *subscription, const FoundEvents *events)
{
	LaneSet lanes = lane_set_empty(subscription);
	Selection numbers = {0};

	for (int i = 0; i < events->count; i++)
		selection_add(&numbers, lane_of_hash(subscription, event_key_hash(&events->items[i])));
	selection_sort(&numbers);
	for (int i = 0; i < numbers.count; i++)
		lease_move_out_of_lane(lane_set_get(&lanes, numbers.items[i], true));
	return lanes;
}

void
save_or_unlock_lanes(const LaneSet *lanes)
{
	const Subscription *subscription = lanes->subscription;
	bool changed = false;

	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		if (lanes->lanes[number] == NULL)
			continue;
		if (lanes->lanes[number]->changed)
			changed = true;
		else
			lane_unlock(subscription->id, number, false);
	}
	if (changed)
		lane_set_save(lanes);
	else
		subscription_unshare(subscription->name);
}

static void
note_place(const PassedEvent *passed, void *arg)
{
	Search *search = arg;
	int index = found_index(search->events, passed->position);

	if (index >= 0 && passed->place != PASSED_ANSWERED)
		search->places[index] = passed->place == PASSED_LEASED ? PLACE_LEASED : PLACE_STORED;
}

Place *
places_of(const LaneSet *lanes, const FoundEvents *events)
{
	Search search = {events, palloc0(sizeof(Place) * events->count)};
	bool any_read = false;

	for (int i = 0; i < events->count; i++)
	{
		const EventRow *event = &events->items[i];

		CHECK_FOR_INTERRUPTS();
		if (!lane_has_unread(lane_of_event(lanes, event), event))
			any_read = true;
		else if (subscription_matches(lanes->subscription, event))
			search.places[i] = PLACE_UNREAD;
	}

	/* What a subscription has passed stays owed, even if its topics no longer match. */
	if (any_read)
		passed_walk(lanes, note_place, &search);
	return search.places;
}

/* The first of the events that is open in the lease, or NULL. */
static const EventRow *
first_open_in(const Lease *lease, const FoundEvents *events)
{
	for (int i = 0; i < lease->batch.count; i++)
	{
		int index = found_index(events, lease->batch.items[i].position);

		if (index >= 0 && lease->batch.items[i].state == ITEM_OPEN)
			return &events->items[index];
	}
	return NULL;
}

static void
end_or_refuse(LaneSet *lanes, const Lease *lease, const FoundEvents *events, const char *verb)
{
	const EventRow *event;

	while ((event = first_open_in(lease, events)) != NULL)
	{
		TimestampTz until = lease->until;

		lease = until <= GetCurrentTimestamp() ? lease_expire(lanes, lease) : NULL;
		if (lease == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_WRONG_STATE),
					 errmsg("event %s cannot be %s while it is leased", uuid_to_cstring(found_id(event)), verb),
					 errdetail("A worker of subscription %s has it until %s.", quoted(lanes->subscription->name),
							   timestamptz_to_str(until)),
					 errhint("Try again when that lease has ended. To keep the event from being leased again, "
							 "call outbox.alter_subscription() with paused => true.")));
	}
}

Place *
require_not_leased(LaneSet *lanes, const FoundEvents *events, const char *verb)
{
	ListCell *cell;

	foreach(cell, leases_of_lanes(lanes->lanes, lanes->subscription->nlanes))
		end_or_refuse(lanes, lfirst(cell), events, verb);
	return places_of(lanes, events);
}

List *
subscriptions_owed(const FoundEvents *events)
{
	List *owed = NIL;
	Snapshot snapshot;
	ListCell *cell;

	/* Such a transaction may have read the events already, in a subscription that no snapshot shows to be owed them. */
	await_rewinds();
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	foreach(cell, subscription_list(snapshot))
	{
		LaneSet lanes = read_lanes_of(lfirst(cell), events, snapshot);
		const Place *places = places_of(&lanes, events);
		bool is_owed = false;

		for (int i = 0; i < events->count; i++)
			is_owed |= places[i] != PLACE_NONE;
		if (is_owed)
			owed = lappend(owed, lfirst(cell));
	}
	UnregisterSnapshot(snapshot);
	return owed;
}
