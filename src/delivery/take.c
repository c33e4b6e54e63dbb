/*
 * take.c
 *	  Taking the next batch from a subscription.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/durability.h"
#include "core/ids.h"
#include "core/test_database.h"
#include "core/testing.h"
#include "delivery/consumed.h"
#include "delivery/delivery_id.h"
#include "delivery/early_unlock.h"
#include "delivery/fill.h"
#include "delivery/hand_back.h"
#include "delivery/lease_limit.h"
#include "delivery/take.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/*
 * A lane that is written stays locked, which in a transaction block may be for long.  So there a read must have skipped
 * more entries to save them, and twice as many with each further lane.
 */
#define WORTH_SAVING_IN_BLOCK 16384

/* A read stops and keeps its place after this long, or after a quarter of statement_timeout. */
#define LONGEST_READ_MS 500

/* Long enough for a queue of workers to commit in turn, and under the default deadlock_timeout. */
#define PATIENCE_MS 250

#define ROTATIONS 64

typedef struct Taker
{
	const TakeRequest *request;
	const Subscription *subscription;
	bool consumes;
	Snapshot snapshot;
	Snapshot work_snapshot; /* that the caller will work under, or NULL if it will take a later one */
	LogExtent extent;
	TimestampTz deadline;
	int64 worth_saving;
	LeasePermit permit;
	bool permit_refused;

	pg_uuid_t delivery_id;
	bool found;
	bool out_of_time;
	bool wrote;
	bool met_recent_lane;
} Taker;

/* Lists the open leases, after ending as many expired ones as it can before the deadline.  True if it ended any. */
static bool
review_leases(Taker *taker, Lane *lane, List **open)
{
	TimestampTz now = GetCurrentTimestamp();
	LaneSet lanes = {0};
	ListCell *cell;
	bool expired = false;

	lease_move_out_of_lane(lane);
	foreach(cell, leases_of_lane(lane))
	{
		Lease *lease = lfirst(cell);
		Lease *rest;

		while (lease->until <= now && lease_is_open(lease) && !taker->out_of_time)
		{
			if (lanes.lanes == NULL)
				lanes = lane_set_empty(lane->subscription);
			lanes.lanes[lane->number] = lane;
			if ((rest = lease_expire(&lanes, lease)) == NULL)
				break;
			lease = rest;
			expired = true;
			taker->out_of_time = GetCurrentTimestamp() >= taker->deadline;
		}
		if (lease_is_open(lease))
			*open = lappend(*open, lease);
	}
	if (expired)
	{
		lanes.lanes[lane->number] = NULL;
		lane_set_save(&lanes);
		lane->changed = true;
	}
	return expired;
}

static void
hand_over(Taker *taker, Lane *lane, Outgoing *outgoing)
{
	outgoing_finish(outgoing);
	if (taker->consumes)
		consumed_add(taker->subscription->id, lane->number, &taker->delivery_id, &outgoing->batch);
	else
	{
		Lease lease = {.id = taker->delivery_id, .batch_limit = outgoing->batch_limit, .batch = outgoing->batch};

		durability_await_standbys();
		consumed_void(taker->subscription->id, lane->number);
		lease.until = GetCurrentTimestamp() + taker->request->lease;
		lease_create(lane, &lease);
	}
	lane->last_active = GetCurrentTimestamp();
	lane->changed = taker->found = true;
}

/*
 * A worker that gets no events may well not end its transaction block.  Had it stored the events of busy keys, it would
 * keep the lane, and the workers that have those keys could not nack.  So it tries the read out first.
 */
static bool
dry_run_finds_work(Fill fill)
{
	Outgoing outgoing = {.max_events = 1};
	Snapshot snapshot;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	fill.lane = lane_read(fill.lane->subscription, fill.lane->number, snapshot);
	fill.outgoing = &outgoing;
	fill.bound = WORTH_SAVING_IN_BLOCK;
	fill_batch(&fill);
	UnregisterSnapshot(snapshot);
	return fill_found_work(&fill);
}

static void
read_lane(Taker *taker, Lane *lane)
{
	const TakeRequest *request = taker->request;
	Outgoing outgoing = {request->max_events, request->messages, request->message_type, &taker->delivery_id};
	Fill fill = {.lane = lane, .outgoing = &outgoing, .snapshot = taker->snapshot, .extent = taker->extent};
	List *leases = NIL;

	lane_require_own(lane);
	if (lane->cursor.high_water > taker->extent.last)
		position_check_reached(lane->cursor.high_water);

	/* At the limit, the other lanes are still searched for a lease that has expired. */
	if (review_leases(taker, lane, &leases))
		taker->permit_refused = false;
	if (!taker->consumes && !taker->permit_refused)
		taker->permit_refused = !lease_permit_request(&taker->permit, lane, list_length(leases));
	if (taker->permit_refused || taker->out_of_time)
		return;

	taker->delivery_id = delivery_id_make((DeliveryAddress){taker->subscription->id, lane->number, !taker->consumes});
	fill.leases = leases;
	fill.for_lease = !taker->consumes;
	fill.committed_only = !taker->consumes && !database_is_for_tests();
	fill.deadline = taker->deadline;
	fill.bound = UNBOUNDED;
	if (IsTransactionBlock() && leases != NIL && !lane->changed && !dry_run_finds_work(fill))
		return;
	fill_batch(&fill);

	if (outgoing.batch.count > 0)
		hand_over(taker, lane, &outgoing);
	else if (fill.examined >= taker->worth_saving || fill.stopped_early)
	{
		lane->changed = true;
		taker->worth_saving *= IsTransactionBlock() ? 2 : 1;
	}
	taker->out_of_time = fill.stopped_early || (lane->changed && GetCurrentTimestamp() >= taker->deadline);
}

/* A consumer works under its statement's snapshot, and must see what its events' transactions wrote. */
static void
look_at_log(Taker *taker)
{
	UnregisterSnapshot(taker->snapshot);
	taker->extent = log_extent();
	taker->snapshot = RegisterSnapshot(taker->consumes ? GetActiveSnapshot() : GetLatestSnapshot());
}

/* False if the lane is locked. */
static bool
take_from_lane(Taker *taker, int32 number, int patience_ms)
{
	Lane *lane;

	CHECK_FOR_INTERRUPTS();
	if (!lane_try_lock(taker->subscription->id, number, taker->consumes, patience_ms))
		return false;
	if (patience_ms > 0)
		look_at_log(taker);
	lane = lane_read(taker->subscription, number, SnapshotSelf);

	/* Whoever works on an event must see the work on the earlier events of its key. */
	lane->work_snapshot = taker->work_snapshot;
	if (lane->work_snapshot != NULL && lane_is_newer_than(lane, lane->work_snapshot))
		taker->met_recent_lane = true;
	else
		read_lane(taker, lane);

	taker->wrote |= lane->changed;
	if (lane->changed)
	{
		lane_require_not_displaced(lane);
		lane_save(lane);
	}
	else
		lane_unlock(taker->subscription->id, number, taker->consumes);
	return true;
}

static int
within_timeout(int milliseconds)
{
	return StatementTimeout > 0 ? Min(StatementTimeout / 4, milliseconds) : milliseconds;
}

/* Where this backend starts looking: after the lane that it took last, so that none starves. */
static uint32 *
rotation_of(const Subscription *subscription)
{
	static uint32 rotations[ROTATIONS];
	uint32 *rotation = &rotations[subscription->id % ROTATIONS];

	if (*rotation == 0)
		random_bytes(rotation, sizeof(uint16));
	return rotation;
}

static void
take_from_any_lane(Taker *taker)
{
	const Subscription *subscription = taker->subscription;
	uint32 *rotation = rotation_of(subscription);
	int32 busy = -1;

	look_at_log(taker);
	for (int i = 0; i < subscription->nlanes && !taker->found && !taker->out_of_time; i++)
	{
		int32 number = (int32) (++*rotation % subscription->nlanes);

		if (!take_from_lane(taker, number, 0) && busy < 0 && !lane_has_other_consumer(subscription->id, number))
			busy = number;
	}

	/* Not while this call holds other lanes, for which that lane's holder might be waiting. */
	if (busy >= 0 && !taker->wrote && !taker->out_of_time)
		(void) take_from_lane(taker, busy, within_timeout(PATIENCE_MS));
	UnregisterSnapshot(taker->snapshot);
}

bool
take_batch(const TakeRequest *request, pg_uuid_t *delivery_id)
{
	const text *name = request->subscription;
	int longest = within_timeout(TEST_DISABLED("longest_read") ? INT_MAX : LONGEST_READ_MS);
	Taker taker = {.request = request, .consumes = request->lease == 0};
	bool had_written = TransactionIdIsValid(GetTopTransactionIdIfAny());
	bool shared;

	TEST_POINT("before_take");
	shared = subscription_share(name, false);
	taker.subscription = request->internal ? subscription_find(name) : subscription_require(name, NULL);
	taker.deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), TEST_DISABLED("read_time") ? 0 : longest);
	taker.worth_saving = IsTransactionBlock() ? WORTH_SAVING_IN_BLOCK : WORTH_SAVING;
	if (request->for_statement || (IsolationUsesXactSnapshot() && (taker.consumes || IsTransactionBlock())))
		taker.work_snapshot = GetActiveSnapshot();
	if (shared && taker.subscription != NULL && !taker.subscription->paused)
		take_from_any_lane(&taker);

	if (!taker.found)
		lease_permit_return(&taker.permit);
	if (shared && !taker.wrote)
		subscription_unshare(name);
	if (!taker.found && taker.met_recent_lane && IsolationUsesXactSnapshot())
		report_concurrent_update();
	if (taker.wrote && !taker.consumes && !had_written)
		early_unlock_allow();
	*delivery_id = taker.delivery_id;
	return taker.found;
}
