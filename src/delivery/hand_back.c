/*
 * hand_back.c
 *	  Returning events from a worker to their lane.
 */
#include "postgres.h"

#include <math.h>

#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/testing.h"
#include "delivery/hand_back.h"
#include "delivery/parked.h"

/* A backoff is shortened by up to this part of it, so that events that failed together drift apart. */
#define JITTER 0.2

#define LOST_LEASE_MEMORY (7 * USECS_PER_DAY)
#define LOST_LEASES_A_TURN 1000

static int64
backoff_after(const Subscription *subscription, int32 attempts)
{
	double doubled = ldexp((double) subscription->backoff, Min(attempts - 1, 63));

	return (int64) (Min(doubled, (double) subscription->max_backoff) * (1 - JITTER * random_fraction()));
}

static Parked
to_parked(const Subscription *subscription, const Batch *batch, int index, const HandBack *how, TimestampTz now)
{
	const BatchItem *item = &batch->items[index];
	Parked event = {.position = item->position, .key_hash = batch_detail(batch, index)->key_hash};

	event.attempts = item->attempts;
	event.crowd = how->crowd;
	event.not_before = event.failed_at = now;
	if (item->state == ITEM_BEHIND || !how->failed)
		return event;

	event.attempts = Min(item->attempts + 1, MOST_ATTEMPTS);
	event.error = how->error;
	if (event.attempts >= subscription->max_attempts && !how->spared)
		event.not_before = DEAD;
	else
		event.not_before += how->delay == AFTER_BACKOFF ? backoff_after(subscription, event.attempts) : how->delay;
	return event;
}

/* Only a transaction that takes several batches from a lane can get here. */
static void
report_overtaken(const ItemDetail *earlier, const ItemDetail *later)
{
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("event %s cannot be handed back", uuid_to_cstring(&earlier->id)),
			 errdetail("The later event %s of key %s is already done.", uuid_to_cstring(&later->id), quoted(later->key)),
			 errhint("Answer a batch before taking the next.")));
}

/* Adds the followers to the selection, and returns the first of each key. */
static Selection
settle_with_followers(Batch *batch, Selection *selection)
{
	Selection named = {.count = selection->count};
	Selection firsts = {0};

	named.items = memcpy(palloc(sizeof(int) * named.count), selection->items, sizeof(int) * named.count);
	for (int i = 0; i < named.count; i++)
	{
		if (batch->items[named.items[i]].state != ITEM_OPEN)
			continue;
		selection_add(&firsts, named.items[i]);
		for (int item = named.items[i]; item != NO_ITEM; item = batch_detail(batch, item)->next_of_key)
		{
			if (batch->items[item].state == ITEM_DONE)
				report_overtaken(batch_detail(batch, named.items[i]), batch_detail(batch, item));
			if (batch->items[item].state != ITEM_OPEN)
				continue;
			batch_settle(batch, item, selection_has(&named, item) ? ITEM_RETURNED : ITEM_BEHIND);
			selection_add(selection, item);
		}
	}
	selection_sort(selection);
	return firsts;
}

void
hand_back(Lane *lane, Batch *batch, Selection *selection, const HandBack *how)
{
	TimestampTz now = GetCurrentTimestamp();
	Selection firsts;
	Parked *queue;

	if (selection->count == 0)
		return;
	if (how->failed)
		lane_refresh_settings(lane);
	batch_describe(batch);
	selection_sort(selection);
	firsts = settle_with_followers(batch, selection);

	queue = palloc(sizeof(Parked) * selection->count);
	for (int i = 0; i < firsts.count; i++)
	{
		const text *key = batch_detail(batch, firsts.items[i])->key;
		int length = 0;

		CHECK_FOR_INTERRUPTS();
		for (int item = firsts.items[i]; item != NO_ITEM; item = batch_detail(batch, item)->next_of_key)
		{
			if (!selection_has(selection, item))
				continue;
			queue[length] = to_parked(lane->subscription, batch, item, how, now);
			if (key == NULL || (queue[length].not_before == DEAD && !lane->subscription->dead_holds_key) ||
				TEST_DISABLED("hold"))
				parked_add_loose(lane, &queue[length]);
			else
				length++;
		}
		if (length > 0)
			parked_lead_queue(lane, queue, length, key);
	}
}

static void
take_lease_back(Lane *lane, Selection *open, const HandBack *how)
{
	hand_back(lane, &lane->leased, open, how);
	sql_run("INSERT INTO outbox.lost_lease VALUES ($1, clock_timestamp())", SQL_UUID(&lane->delivery_id));
	lane_clear_lease(lane);
}

/*
 * Nobody knows which event killed the worker, or if any did.  So the batch
 * comes again in halves, then one event at a time, and only an event that was
 * alone can die.  Halving is left out where it would use up the last attempt.
 */
void
lease_expire(Lane *lane, bool others_wait)
{
	Selection open = batch_select_open(&lane->leased, 0, lane->leased.count);
	HandBack how = {.failed = true, .spared = open.count > 1, .error = cstring_to_text("the lease expired")};
	int32 attempts = 0;

	for (int i = 0; i < open.count; i++)
		attempts = Max(attempts, lane->leased.items[open.items[i]].attempts + 1);
	how.crowd = lane->crowd == 0 && attempts + 2 <= lane->subscription->max_attempts ? (open.count + 1) / 2 : 1;
	if (TEST_DISABLED("narrow"))
		how = (HandBack){.failed = true};

	/* One that fails alone again must not keep the lane to itself. */
	if (lane->crowd == 1 && others_wait)
		how.delay = AFTER_BACKOFF;
	take_lease_back(lane, &open, &how);
}

void
lease_void(Lane *lane)
{
	Selection open = batch_select_open(&lane->leased, 0, lane->leased.count);

	take_lease_back(lane, &open, &(HandBack){.crowd = lane->crowd});
}

bool
lease_was_lost(const pg_uuid_t *delivery_id)
{
	return sql_run_latest("SELECT FROM outbox.lost_lease WHERE delivery_id = $1", SQL_UUID(delivery_id))->count > 0;
}

bool
purge_lost_leases(void)
{
	return sql_run("DELETE FROM outbox.lost_lease WHERE delivery_id = ANY (ARRAY("
				   "SELECT delivery_id FROM outbox.lost_lease WHERE lost_at < $1"
				   " ORDER BY lost_at LIMIT $2 FOR UPDATE SKIP LOCKED))",
				   SQL_TIME(GetCurrentTimestamp() - LOST_LEASE_MEMORY), SQL_INT4(LOST_LEASES_A_TURN))
			   ->count == LOST_LEASES_A_TURN;
}
