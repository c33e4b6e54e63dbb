/*
 * take.c
 *	  Taking the next batch from a subscription.
 *
 * A batch is filled from the lane's parked events that are due, and then from
 * the log.  An event in the log whose key is held, or whose deliver_at has not
 * come, is parked, and the cursor moves on.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "core/durability.h"
#include "core/ids.h"
#include "core/testing.h"
#include "delivery/consumed.h"
#include "delivery/delivery_id.h"
#include "delivery/hand_back.h"
#include "delivery/outlook.h"
#include "delivery/parked.h"
#include "delivery/process.h"
#include "delivery/take.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#define MAX_BATCH_BYTES ((Size) 64 * 1024 * 1024)

/* A read that has something to return looks no further than this many index entries. */
#define SCAN_BOUND 250000

/*
 * A lane that has nothing is written only once this many entries were skipped
 * in it.  Writing keeps it busy, which in a transaction block may be for long,
 * so there the bar is higher, and doubles with each lane.
 */
#define WORTH_SAVING 1024
#define WORTH_SAVING_IN_BLOCK 16384

#define ROTATIONS 64

typedef struct Taker
{
	const TakeRequest *request;
	const Subscription *subscription;
	ReadOptions options;
	TimestampTz now;
	int64 worth_saving;
	bool met_recent_lane;

	/* The batch being filled. */
	Lane *lane;
	bool lane_changed;
	pg_uuid_t delivery_id;
	Batch batch;
	Size bytes;
	int32 crowd;
	bool full;
} Taker;

static Size
column_size(const EventRow *event, int column)
{
	const struct varlena *value = (const struct varlena *) DatumGetPointer(event->values[column]);

	if (event->nulls[column])
		return 0;
	if (VARATT_IS_EXTERNAL(value) || VARATT_IS_COMPRESSED(value))
		return toast_raw_datum_size(event->values[column]) - VARHDRSZ;
	return VARSIZE_ANY_EXHDR(value);
}

/* Adds the event to the batch, or finds the batch full.  Suspects of an expired lease keep to themselves. */
static inline bool
admit(Taker *taker, const EventRow *event, int32 attempts, int32 crowd)
{
	Size size = column_size(event, EVENT_PAYLOAD) + column_size(event, EVENT_PAYLOAD_BYTES) + column_size(event, EVENT_HEADERS);
	int count = taker->batch.count;

	if (count > 0 && (taker->bytes + size > MAX_BATCH_BYTES || (crowd > 0) != (taker->crowd > 0) || (crowd > 0 && count >= crowd)))
	{
		taker->full = true;
		return false;
	}
	durability_flush_row(event->tuple->t_data);
	batch_append(&taker->batch, (BatchItem){event_position(event), attempts, ITEM_OPEN});
	taker->bytes += size;
	taker->crowd = count == 0 ? crowd : Min(crowd, taker->crowd);
	taker->full = count + 1 == taker->request->max_events || count + 1 == taker->crowd;
	return true;
}

static inline void
emit(Taker *taker, const EventRow *event, int32 attempts)
{
	static const int source[] = {
		[MESSAGE_ID] = EVENT_ID,
		[MESSAGE_TOPIC] = EVENT_TOPIC,
		[MESSAGE_KEY] = EVENT_KEY,
		[MESSAGE_TYPE] = EVENT_TYPE,
		[MESSAGE_PAYLOAD] = EVENT_PAYLOAD,
		[MESSAGE_PAYLOAD_BYTES] = EVENT_PAYLOAD_BYTES,
		[MESSAGE_HEADERS] = EVENT_HEADERS,
		[MESSAGE_VERSION] = EVENT_VERSION,
	};
	Message message = {0};

	for (size_t column = 0; column < lengthof(source); column++)
	{
		message.values[column] = event->values[source[column]];
		message.nulls[column] = event->nulls[source[column]];
	}
	message.values[MESSAGE_PUBLISHED_AT] = event->values[event->nulls[EVENT_PUBLISHED_AT] ? EVENT_STORED_AT : EVENT_PUBLISHED_AT];
	message.values[MESSAGE_ATTEMPT] = Int32GetDatum(attempts + 1);
	message.values[MESSAGE_DELIVERY_ID] = UUIDPGetDatum(&taker->delivery_id);
	tuplestore_putvalues(taker->request->messages, taker->request->message_type, message.values, message.nulls);
}

/* False if the batch takes no more parked events. */
static bool
take_one_parked(Taker *taker, Parked *parked, const EventRow *event)
{
	const text *key = event == NULL ? NULL : event_key(event);
	bool must_queue = key != NULL && parked->held_key == NULL &&
					  parked_holds_key(taker->lane, key, parked->key_hash, SnapshotSelf);

	if (event != NULL && !must_queue &&
		((taker->options.committed_only && event_is_own(event->tuple)) || !admit(taker, event, parked->attempts, parked->crowd)))
		return false;
	parked_remove(taker->lane, parked);
	if (must_queue)
		(void) parked_join_queue(taker->lane, parked, key);
	taker->lane_changed = true;
	return true;
}

static void
take_parked(Taker *taker)
{
	LogFetcher fetcher = {0};
	Parked parked;

	/* In this order, so that next_due is exact afterwards. */
	while (parked_first(taker->lane, &parked) && parked.not_before <= taker->now && !taker->full &&
		   take_one_parked(taker, &parked, log_fetch(&fetcher, parked.position)))
		CHECK_FOR_INTERRUPTS();
	log_fetcher_end(&fetcher);
}

static bool
park_if_not_due(Taker *taker, const EventRow *event)
{
	Parked parked = {.position = event_position(event), .key_hash = event_key_hash(event)};

	parked.not_before = Max(taker->now, event_deliver_at(event));
	if (parked.not_before > taker->now)
		parked_add_loose(taker->lane, &parked);
	else if (event->nulls[EVENT_KEY] || !parked_join_queue(taker->lane, &parked, event_key(event)))
		return false;
	taker->lane_changed = true;
	return true;
}

static void
take_fresh(Taker *taker, bool emit_at_once)
{
	Lane *lane = taker->lane;
	LogReader *reader;
	const EventRow *event;

	lane_refresh_settings(lane);
	taker->options.filter = subscription_filter(lane->subscription, lane->number);
	reader = reader_begin(&lane->cursor, &taker->options);
	while (!taker->full && (event = reader_peek(reader, taker->batch.count > 0 ? SCAN_BOUND : UNBOUNDED)) != NULL)
	{
		if ((lane->held == NULL && event->nulls[EVENT_DELIVER_AT]) || !park_if_not_due(taker, event))
		{
			if (!admit(taker, event, 0, 0))
				break;
			if (emit_at_once)
				emit(taker, event, 0);
		}
		reader_advance(reader);
	}
	if (reader_examined(reader) >= taker->worth_saving)
	{
		taker->lane_changed = true;
		taker->worth_saving *= IsTransactionBlock() ? 2 : 1;
	}
	lane->cursor = reader_end(reader);
}

typedef struct Ranked
{
	int64 rank;
	int index;
	BatchItem item;
} Ranked;

static int
compare_ranks(const void *a, const void *b)
{
	const Ranked *left = a;
	const Ranked *right = b;

	if (left->rank != right->rank)
		return left->rank < right->rank ? -1 : 1;
	return left->index - right->index;
}

/* By position, except that an event that joined its key's queue late stays where it is in that. */
static void
emit_in_order(Taker *taker)
{
	Batch *batch = &taker->batch;
	Ranked *ranked = palloc(sizeof(Ranked) * batch->count);
	Batch sorted = {0};
	LogFetcher fetcher = {0};

	batch_describe(batch);
	for (int i = 0; i < batch->count; i++)
	{
		int previous = batch_detail(batch, i)->previous_of_key;

		ranked[i] = (Ranked){Max(batch->items[i].position, previous == NO_ITEM ? 0 : ranked[previous].rank), i, batch->items[i]};
	}
	qsort(ranked, batch->count, sizeof(Ranked), compare_ranks);

	for (int i = 0; i < batch->count; i++)
	{
		const EventRow *event = log_fetch(&fetcher, ranked[i].item.position);

		if (event == NULL)
			continue;
		batch_append(&sorted, ranked[i].item);
		emit(taker, event, ranked[i].item.attempts);
	}
	log_fetcher_end(&fetcher);
	*batch = sorted;
}

static void
expire_lease(Taker *taker)
{
	Lane *lane = taker->lane;
	Outlook outlook = {0};
	bool others_wait = outlook_next_work(&outlook, lane, taker->options.snapshot, taker->options.extent) <= taker->now;

	lease_expire(lane, others_wait);
	taker->lane_changed = true;
	taker->now = GetCurrentTimestamp();
}

static void
fill_batch(Taker *taker)
{
	Lane *lane = taker->lane;
	bool has_parked;

	if (lane->cursor.high_water > taker->options.extent.last)
		position_check_reached(lane->cursor.high_water);
	if (lane_is_leased(lane))
		expire_lease(taker);
	taker->delivery_id = delivery_id_make((DeliveryAddress){taker->subscription->id, lane->number, taker->request->lease > 0});

	if (lane->next_due <= taker->now)
	{
		TimestampTz was_due = lane->next_due;

		take_parked(taker);
		taker->lane_changed |= lane->next_due != was_due;
	}
	has_parked = taker->batch.count > 0;
	if (!taker->full && taker->crowd == 0 && !cursor_is_past(&lane->cursor, taker->options.extent.last))
		take_fresh(taker, !has_parked);
	if (has_parked)
		emit_in_order(taker);
}

static void
hand_over(Taker *taker)
{
	Lane *lane = taker->lane;

	lane_clear_lease(lane);
	lane->last_active = taker->now;
	if (taker->request->lease > 0)
	{
		durability_await_standbys();
		consumed_void(taker->subscription->id, lane->number);
		lane->lease_until = GetCurrentTimestamp() + taker->request->lease;
		lane->delivery_id = taker->delivery_id;
		lane->crowd = taker->crowd;
		lane->leased = taker->batch;
	}
	else
		consumed_add(taker->subscription->id, lane->number, &taker->delivery_id, &taker->batch);
}

static bool
take_from_lane(Taker *taker, int32 number)
{
	if (!lane_try_lock(taker->subscription->id, number))
		return false;
	taker->lane = lane_read(taker->subscription, number, SnapshotSelf);
	taker->lane_changed = false;
	taker->now = GetCurrentTimestamp();

	if (taker->lane->lease_until <= taker->now)
	{
		if (taker->lane->is_recent)
			taker->met_recent_lane = true;
		else
			fill_batch(taker);
	}
	if (taker->batch.count > 0)
		hand_over(taker);
	if (taker->batch.count > 0 || taker->lane_changed)
		lane_save(taker->lane);
	else
		lane_unlock(taker->subscription->id, number);
	return taker->batch.count > 0;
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

bool
take_batch(const TakeRequest *request, pg_uuid_t *delivery_id)
{
	Taker taker = {.request = request, .worth_saving = IsTransactionBlock() ? WORTH_SAVING_IN_BLOCK : WORTH_SAVING};
	const Subscription *subscription;
	uint32 *rotation;
	bool found = false;

	subscription = request->internal ? subscription_find(request->subscription) : subscription_require(request->subscription);
	if (subscription == NULL || subscription->paused)
		return false;
	taker.subscription = subscription;
	taker.options.extent = log_extent();
	TEST_POINT("subscription_read");

	/* A consumer works under its statement's snapshot, and must see what its events' transactions wrote. */
	taker.options.committed_only = request->lease > 0;
	taker.options.snapshot = RegisterSnapshot(request->lease > 0 ? GetLatestSnapshot() : GetActiveSnapshot());

	rotation = rotation_of(subscription);
	for (int i = 0; i < subscription->nlanes && !found; i++)
	{
		CHECK_FOR_INTERRUPTS();
		found = take_from_lane(&taker, (int32) (++*rotation % subscription->nlanes));
	}
	UnregisterSnapshot(taker.options.snapshot);

	if (!found && taker.met_recent_lane)
		report_concurrent_update();
	*delivery_id = taker.delivery_id;
	return found;
}
