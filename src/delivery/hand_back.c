/*
 * hand_back.c
 *	  Returning events from a worker to their lanes.
 */
#include "postgres.h"

#include "core/backoff.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/retention.h"
#include "core/sql.h"
#include "delivery/hand_back.h"
#include "delivery/parked.h"
#include "utils/snapmgr.h"

/* A backoff is shortened by up to this part of it, so that events that failed together drift apart. */
#define JITTER 0.2

/* A larger lease expires this many events at a time, so that a read can do it within a short statement_timeout. */
#define EXPIRED_AT_ONCE 5000

#define LOST_LEASE_MEMORY (7 * USECS_PER_DAY)
#define FINISHED_LEASE_MEMORY (10 * USECS_PER_MINUTE)
#define PURGED_AT_ONCE 1000

static int64
backoff_after(const Subscription *subscription, int32 attempts)
{
	int64 delay = backoff_delay(subscription->backoff, subscription->max_backoff, attempts);

	return (int64) ((double) delay * (1 - JITTER * random_fraction()));
}

/* The row for an item, but for its position. */
static Parked
to_parked(const Subscription *subscription, const BatchItem *item, const HandBack *how, TimestampTz now)
{
	Parked row = {.count = 1, .key_hash = item->key_hash, .not_before = now, .attempts = item->attempts};

	row.batch_limit = how->batch_limit;
	if (item->has_parked_row)
		row.failure = parked_end_lease(subscription->id, item->position);
	else if (item->failure != NULL)
		row.failure = *item->failure;
	if (item->state == ITEM_BEHIND)
		return row;

	if (how->failed || how->error != NULL)
	{
		row.failure.error = how->error;
		row.failure.failed_at = how->given_up_at != 0 ? how->given_up_at : now;
	}
	if (row.failure.first_failed_at == 0)
		row.failure.first_failed_at = how->by_id ? now : row.failure.failed_at;
	if (how->failed)
		row.attempts = Min(item->attempts + 1, MOST_ATTEMPTS);
	if (how->given_up_at != 0 || (how->failed && row.attempts >= subscription->max_attempts && !how->spared))
		row.not_before = DEAD;
	else
		row.not_before += how->delay == AFTER_BACKOFF ? backoff_after(subscription, row.attempts) : how->delay;
	return row;
}

/* Only a transaction that takes several batches from a lane can get here. */
static void
report_overtaken(const ItemDetail *earlier, const ItemDetail *later)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("event %s cannot be handed back", uuid_to_cstring(&earlier->id)),
			 errdetail("The later event %s of key %s is already done.", uuid_to_cstring(&later->id),
					   quoted(later->key)),
			 errhint("Answer a batch before taking the next.")));
}

/* Settles an open item and the open ones after it in its key, and adds them to the selection. */
static void
settle_from(Batch *batch, int first, const Selection *named, Selection *selection)
{
	for (int item = first; item != NO_ITEM; item = batch_detail(batch, item)->next_of_key)
	{
		if (batch->items[item].state == ITEM_DONE)
			report_overtaken(batch_detail(batch, first), batch_detail(batch, item));
		if (batch->items[item].state != ITEM_OPEN)
			continue;
		batch_settle(batch, item, selection_has(named, item) ? ITEM_RETURNED : ITEM_BEHIND);
		selection_add(selection, item);
	}
}

/* The first open item that follows an erased one in its key, or NO_ITEM. */
static int
open_survivor(const Batch *batch, int erased)
{
	int item = batch_detail(batch, erased)->next_survivor;

	while (item != NO_ITEM && batch->items[item].state != ITEM_OPEN)
		item = batch_detail(batch, item)->next_of_key;
	return item;
}

/* Adds the followers to the selection, and returns the first of each key.  An erased item counts as a key by itself. */
static Selection
settle_with_followers(Batch *batch, Selection *selection)
{
	Selection named = {.count = selection->count};
	Selection firsts = {0};

	named.items = memcpy(palloc(sizeof(int) * named.count), selection->items, sizeof(int) * named.count);
	for (int i = 0; i < named.count; i++)
	{
		int first = named.items[i];

		while (first != NO_ITEM && batch->items[first].state == ITEM_OPEN)
		{
			selection_add(&firsts, first);
			settle_from(batch, first, &named, selection);
			first = batch_detail(batch, first)->is_gone ? open_survivor(batch, first) : NO_ITEM;
		}
	}
	selection_sort(selection);
	return firsts;
}

/* Locks the lanes of the selected items in order of number, so that two calls cannot deadlock. */
static void
lock_lanes(LaneSet *lanes, const Batch *batch, const Selection *selection, bool wait)
{
	Selection numbers = {0};

	for (int i = 0; i < selection->count; i++)
		selection_add(&numbers, lane_of_hash(lanes->subscription, batch->items[selection->items[i]].key_hash));
	selection_sort(&numbers);
	for (int i = 0; i < numbers.count; i++)
		(void) lane_set_get(lanes, numbers.items[i], wait);
}

void
hand_back(LaneSet *lanes, Batch *batch, Selection *selection, const HandBack *how)
{
	const Subscription *subscription = lanes->subscription;
	TimestampTz now;
	Selection firsts;
	Parked *queue;
	int64 *position;
	LogFetcher fetcher = {0};

	if (selection->count == 0)
		return;
	lock_lanes(lanes, batch, selection, true);
	batch_describe(batch);
	selection_sort(selection);
	firsts = settle_with_followers(batch, selection);

	now = GetCurrentTimestamp();
	queue = palloc(sizeof(Parked) * selection->count);
	position = palloc(sizeof(int64) * selection->count);
	for (int i = 0; i < firsts.count; i++)
	{
		const text *key = batch_detail(batch, firsts.items[i])->key;
		Lane *lane = lanes->lanes[lane_of_hash(subscription, batch->items[firsts.items[i]].key_hash)];
		int length = 0;

		CHECK_FOR_INTERRUPTS();
		for (int item = firsts.items[i]; item != NO_ITEM; item = batch_detail(batch, item)->next_of_key)
		{
			Parked *last = length > 0 ? &queue[length - 1] : NULL;
			Parked row;

			if (!selection_has(selection, item))
				continue;
			row = to_parked(subscription, &batch->items[item], how, now);

			/* Nothing is stored of an event that was erased while the worker had it, least of all an error. */
			if (log_fetch(&fetcher, batch->items[item].position) == NULL)
				continue;
			row.positions = position;
			*position = batch->items[item].position;
			if (key == NULL || (row.not_before == DEAD && !subscription->dead_holds_key))
			{
				parked_add_loose(lane, &row);
				continue;
			}
			position++;
			if (last != NULL && last->count < MAX_RUN && parked_is_plain(last, now) && parked_is_plain(&row, now))
				last->count++;
			else
				queue[length++] = row;
		}
		if (length > 0)
			parked_prepend(lane, queue, length, key);
	}
	log_fetcher_end(&fetcher);
}

/* The worker has lost the whole lease, even if only some of its events are taken yet. */
static void
take_back(LaneSet *lanes, Lease *lease, Selection *selection, const HandBack *how)
{
	if (selection->count > 0 && !lease_was_lost(&lease->id))
		sql_run("INSERT INTO outbox.lost_lease VALUES ($1, clock_timestamp())", SQL_UUID(&lease->id));
	hand_back(lanes, &lease->batch, selection, how);
	if (lease_is_open(lease))
		lease_save(lease);
	else
		lease_remove(lease);
}

/*
 * Nobody knows which event killed the worker, or if any did.  So the batch comes again in halves, then one event at a
 * time, and only an event that was alone can die.  Halving is left out where it would use up the last attempt.
 */
static HandBack
plan_expiry(const Subscription *subscription, const Lease *lease, const Selection *open)
{
	HandBack how = {.failed = true, .error = cstring_to_text("the lease expired")};
	int32 attempts = 0;

	how.spared = open->count > 1 || lease_was_lost(&lease->id);

	/* The worker may have done the work, and a consumer no longer remembers the ids. */
	if (lease->until < GetCurrentTimestamp() - retention_default())
	{
		how.given_up_at = lease->until;
		how.error = cstring_to_text("the lease expired longer ago than the default key retention, "
									"so delivering the event again could repeat its effect");
		return how;
	}

	for (int i = 0; i < open->count; i++)
		attempts = Max(attempts, lease->batch.items[open->items[i]].attempts + 1);
	how.batch_limit = lease->batch_limit == 0 && attempts + 2 <= subscription->max_attempts ? (open->count + 1) / 2 : 1;

	/* One that has failed alone must not go on killing workers as fast as they come. */
	if (lease->batch_limit == 1)
		how.delay = AFTER_BACKOFF;
	return how;
}

Lease *
lease_expire(LaneSet *lanes, const Lease *seen)
{
	Lease *lease = lease_lock(&seen->id, false, false);
	Selection taken = {0};
	Selection open;
	HandBack how;
	int most;

	if (lease == NULL || lease->until > GetCurrentTimestamp())
		return NULL;
	open = batch_select_open(&lease->batch, 0, lease->batch.count);
	if (open.count != batch_select_open(&seen->batch, 0, seen->batch.count).count)
		return NULL;

	/* After a change of lanes it may span several, and those may never all be free at once. */
	lock_lanes(lanes, &lease->batch, &open, false);

	/* The last ones, so that what stays in the lease still comes first in its keys. */
	most = open.count <= 2 * EXPIRED_AT_ONCE ? open.count : EXPIRED_AT_ONCE;
	for (int i = open.count - 1; i >= 0 && taken.count < most; i--)
	{
		if (lanes->lanes[lane_of_hash(lanes->subscription, lease->batch.items[open.items[i]].key_hash)] != NULL)
			selection_add(&taken, open.items[i]);
	}
	if (taken.count == 0)
		return NULL;
	how = plan_expiry(lanes->subscription, lease, &open);
	take_back(lanes, lease, &taken, &how);
	return lease;
}

void
lease_void(LaneSet *lanes, const pg_uuid_t *id)
{
	Lease *lease = lease_lock(id, true, false);
	Selection open;

	if (lease == NULL)
		return;
	open = batch_select_open(&lease->batch, 0, lease->batch.count);
	take_back(lanes, lease, &open, &(HandBack){.batch_limit = lease->batch_limit});
}

bool
lease_was_lost(const pg_uuid_t *delivery_id)
{
	return sql_run_latest("SELECT FROM outbox.lost_lease WHERE delivery_id = $1", SQL_UUID(delivery_id))->count > 0;
}

/* Newest first, so that open leases which nobody comes to end cannot fill every batch. */
static bool
purge_finished_leases(void)
{
	SqlResult *old = sql_run("SELECT delivery_id FROM outbox.lease WHERE lease_until < $1"
							 " ORDER BY lease_until DESC LIMIT $2",
							 SQL_TIME(GetCurrentTimestamp() - FINISHED_LEASE_MEMORY), SQL_INT4(PURGED_AT_ONCE));
	int removed = 0;

	for (uint64 i = 0; i < old->count; i++)
	{
		Lease *lease = lease_read(sql_uuid(old, i, 0), GetActiveSnapshot());

		if (lease == NULL || lease_is_open(lease) || (lease = lease_lock(&lease->id, false, false)) == NULL)
			continue;
		lease_remove(lease);
		removed++;
	}
	return old->count == PURGED_AT_ONCE && removed > 0;
}

bool
purge_lost_leases(void)
{
	SqlResult *purged = sql_run("DELETE FROM outbox.lost_lease WHERE delivery_id = ANY (ARRAY("
								"SELECT delivery_id FROM outbox.lost_lease WHERE lost_at < $1"
								" ORDER BY lost_at LIMIT $2 FOR UPDATE SKIP LOCKED))",
								SQL_TIME(GetCurrentTimestamp() - LOST_LEASE_MEMORY), SQL_INT4(PURGED_AT_ONCE));

	return purge_finished_leases() || purged->count == PURGED_AT_ONCE;
}
