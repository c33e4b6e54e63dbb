/*
 * change_lanes.c
 *	  Giving a subscription another number of lanes.
 *
 * All of a key's passed events move together and keep their order.  An open lease stays as it is, and every new lane
 * that has one of its keys lists it.  former_lanes.h says what becomes of the cursors.
 */
#include "postgres.h"

#include "core/sql.h"
#include "delivery/change_lanes.h"
#include "delivery/consumed.h"
#include "delivery/delayed.h"
#include "delivery/delivery_id.h"
#include "delivery/former_lanes.h"
#include "delivery/lease.h"
#include "delivery/parked.h"

typedef struct DelayedMove
{
	const Subscription *after;
	DelayedEvents *by_lane;
	LogFetcher fetcher;
} DelayedMove;

/* Makes the new lanes, with their cursors and nothing else. */
static LaneSet
make_lanes(const LaneSet *old, const Subscription *after)
{
	LaneSet lanes = lane_set_empty(after);
	Cursor cursor = {.high_water = PG_INT64_MAX};
	TimestampTz last_active = DT_NOBEGIN;
	int64 revision = 1;
	int64 former_through = 0;
	int64 furthest = 0;

	for (int32 number = 0; number < old->subscription->nlanes; number++)
	{
		const Lane *lane = old->lanes[number];

		cursor.high_water = Min(cursor.high_water, lane_read_through(lane));
		furthest = Max(furthest, lane->cursor.high_water);
		former_through = Max(former_through, lane->former_through);
		revision = Max(revision, lane->revision);
		last_active = Max(last_active, lane->last_active);
	}
	if (former_through == 0)
		former_lanes_clear(after->id);
	if (old->subscription->nlanes == 1)
		cursor = old->lanes[0]->cursor;
	else if (furthest > cursor.high_water)
	{
		former_lanes_add(old, revision);
		former_through = Max(former_through, furthest);
	}

	for (int32 number = 0; number < after->nlanes; number++)
	{
		lanes.lanes[number] = lane_make(after, number, cursor, revision);
		lanes.lanes[number]->former_through = former_through;
		lanes.lanes[number]->last_active = last_active;
	}
	return lanes;
}

static void
list_lease(LaneSet *lanes, const Lease *lease)
{
	int64 short_id = delivery_id_shorten(&lease->id);

	for (int i = 0; i < lease->batch.count; i++)
	{
		Lane *lane = lanes->lanes[lane_of_hash(lanes->subscription, lease->batch.items[i].key_hash)];

		if (lane->nleases == 0 || lane->leases[lane->nleases - 1] != short_id)
			lane_add_lease(lane, short_id);
	}
}

static void
move_lists(LaneSet *lanes, const Lane *old)
{
	for (const EventRef *ref = old->waiting.items; ref < old->waiting.items + old->waiting.count; ref++)
		event_refs_append(&lanes->lanes[lane_of_hash(lanes->subscription, ref->key_hash)]->waiting, ref->position,
						  ref->key_hash);
	for (const EventRef *ref = old->heads.items; ref < old->heads.items + old->heads.count; ref++)
		event_refs_append(&lanes->lanes[lane_of_hash(lanes->subscription, ref->key_hash)]->heads, ref->position,
						  ref->key_hash);
}

static void
move_delayed_event(const DelayedEvent *delayed, void *arg)
{
	DelayedMove *move = arg;
	const EventRow *event = log_fetch(&move->fetcher, delayed->position);

	if (event != NULL)
		delayed_add(&move->by_lane[lane_of_hash(move->after, event_key_hash(event))], *delayed);
}

/* The old rows are first put under negative lane numbers, where the new rows cannot be mistaken for them. */
static void
move_delayed(LaneSet *lanes, const LaneSet *old)
{
	const Subscription *after = lanes->subscription;
	DelayedMove move = {after, palloc0(sizeof(DelayedEvents) * after->nlanes)};

	for (int32 number = 0; number < after->nlanes; number++)
		move.by_lane[number].lane = lanes->lanes[number];
	sql_run_latest("UPDATE outbox.delayed SET lane = -1 - lane WHERE subscription = $1", SQL_INT4(after->id));
	for (int32 number = 0; number < old->subscription->nlanes; number++)
	{
		Lane set_aside = *old->lanes[number];

		set_aside.number = -1 - number;
		delayed_walk(&set_aside, move_delayed_event, &move);
	}
	log_fetcher_end(&move.fetcher);
	sql_run_latest("DELETE FROM outbox.delayed WHERE subscription = $1 AND lane < 0", SQL_INT4(after->id));
	for (int32 number = 0; number < after->nlanes; number++)
		delayed_flush(&move.by_lane[number]);
}

void
change_lanes(const Subscription *before, int32 nlanes)
{
	LaneSet old = lane_set_all(before);
	LaneSet lanes;
	ListCell *cell;

	sql_run_latest("UPDATE outbox.subscription SET lanes = $2, max_leases = coalesce(max_leases, lanes) WHERE id = $1",
				   SQL_INT4(before->id), SQL_INT4(nlanes));
	lanes = make_lanes(&old, subscription_by_id(before->id, NULL));
	for (int32 number = 0; number < before->nlanes; number++)
	{
		lease_move_out_of_lane(old.lanes[number]);
		move_lists(&lanes, old.lanes[number]);
		consumed_void(before->id, number);
		lane_delete(old.lanes[number]);
	}
	foreach(cell, leases_of_lanes(old.lanes, before->nlanes))
		list_lease(&lanes, lfirst(cell));
	move_delayed(&lanes, &old);

	sql_run_latest("UPDATE outbox.parked SET lane = (key_hash::bigint & 4294967295) % $2"
				   " WHERE subscription = $1 AND lane <> (key_hash::bigint & 4294967295) % $2",
				   SQL_INT4(before->id), SQL_INT4(nlanes));
	for (int32 number = 0; number < nlanes; number++)
		parked_recount(lanes.lanes[number]);
	lane_set_save(&lanes);
}
