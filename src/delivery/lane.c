/*
 * lane.c
 *	  The state of one lane of a subscription.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "core/lock.h"
#include "core/testing.h"
#include "delivery/lane.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

enum
{
	LANE_SUBSCRIPTION,
	LANE_NUMBER,
	LANE_REVISION,
	LANE_HIGH_WATER,
	LANE_LAST_ACTIVE,
	LANE_NEXT_DUE,
	LANE_NEXT_DUE_POSITION,
	LANE_LEASE_UNTIL,
	LANE_DELIVERY_ID,
	LANE_CROWD,
	LANE_PENDING,
	LANE_HELD,
	LANE_POSITIONS,
	LANE_MARKS,
	LANE_COLUMNS
};

static TableDef lane_table = {
	"lane",
	"int4 int4 int8 int8 timestamptz timestamptz int8 timestamptz uuid int4 _int8 _int4 _int8 _int4",
	{"lane_pkey"}};

/*
 * The revisions that this backend last saw.  A scan that starts from one need
 * not read the index page full of older ones.  A wrong guess costs a second scan.
 */
#define REVISION_HINTS 256
static int64 revision_hints[REVISION_HINTS];

static int64 *
revision_hint(int32 subscription, int32 number)
{
	return &revision_hints[((uint32) subscription * 17 + number) % REVISION_HINTS];
}

static uint64
lane_lock_id(int32 subscription, int32 number)
{
	return (uint64) subscription << 32 | (uint32) number;
}

static void
lane_lock(int32 subscription, int32 number)
{
	if (!TEST_DISABLED("lane_lock"))
		lock_acquire(LOCK_SPACE_LANE, lane_lock_id(subscription, number), ExclusiveLock);
}

bool
lane_try_lock(int32 subscription, int32 number)
{
	return TEST_DISABLED("lane_lock") || lock_try(LOCK_SPACE_LANE, lane_lock_id(subscription, number), ExclusiveLock);
}

void
lane_unlock(int32 subscription, int32 number)
{
	if (!TEST_DISABLED("lane_lock"))
		lock_release(LOCK_SPACE_LANE, lane_lock_id(subscription, number), ExclusiveLock);
}

bool
lane_is_locked_by_others(int32 subscription, int32 number)
{
	return lock_is_held_by_others(LOCK_SPACE_LANE, lane_lock_id(subscription, number));
}

static Datum
column_or(const StoreScan *scan, int column, Datum otherwise)
{
	return scan->nulls[column] ? otherwise : scan->values[column];
}

static TimestampTz
time_or(const StoreScan *scan, int column, TimestampTz otherwise)
{
	return DatumGetTimestampTz(column_or(scan, column, TimestampTzGetDatum(otherwise)));
}

static void
decode_lease(Lane *lane, const StoreScan *scan)
{
	int count;
	int nmarks;
	const int64 *positions = array_to_numbers(column_or(scan, LANE_POSITIONS, 0), sizeof(int64), &count);
	const int32 *marks = array_to_numbers(column_or(scan, LANE_MARKS, 0), sizeof(int32), &nmarks);

	lane->lease_until = time_or(scan, LANE_LEASE_UNTIL, DT_NOBEGIN);
	if (scan->nulls[LANE_DELIVERY_ID])
		return;
	lane->delivery_id = *DatumGetUUIDP(scan->values[LANE_DELIVERY_ID]);
	lane->crowd = DatumGetInt32(column_or(scan, LANE_CROWD, 0));
	lane->leased = (Batch){.items = palloc(sizeof(BatchItem) * count), .count = count, .capacity = count};
	for (int i = 0; i < count; i++)
	{
		int32 mark = i < nmarks ? marks[i] : 0;

		lane->leased.items[i] = (BatchItem){positions[i], mark / ITEM_STATES, mark % ITEM_STATES};
	}
}

static void
decode(Lane *lane, StoreScan *scan)
{
	int nbuckets;

	lane->revision = DatumGetInt64(scan->values[LANE_REVISION]);
	lane->tid = scan->tuple->t_self;
	lane->is_recent = store_scan_is_recent(scan);
	lane->cursor = cursor_decode(scan->values[LANE_HIGH_WATER], column_or(scan, LANE_PENDING, 0));
	lane->last_active = time_or(scan, LANE_LAST_ACTIVE, DT_NOBEGIN);
	lane->next_due = time_or(scan, LANE_NEXT_DUE, DT_NOEND);
	lane->next_due_position = DatumGetInt64(column_or(scan, LANE_NEXT_DUE_POSITION, Int64GetDatum(0)));
	lane->held = array_to_numbers(column_or(scan, LANE_HELD, 0), sizeof(int32), &nbuckets);
	if (lane->held != NULL && nbuckets != HELD_BUCKETS)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("column outbox.lane.held has %d elements instead of %d", nbuckets, HELD_BUCKETS)));
	decode_lease(lane, scan);
}

Lane *
lane_read(const Subscription *subscription, int32 number, Snapshot snapshot)
{
	Lane *lane = palloc0(sizeof(Lane));
	int64 *hint = revision_hint(subscription->id, number);
	ScanKeyData keys[3];
	Store store;
	StoreScan scan;

	lane->subscription = subscription;
	lane->number = number;
	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, subscription->id);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, number);
	store_key_int8(&keys[2], 2, BTGreaterEqualStrategyNumber, *hint);
	store_open(&store, &lane_table, AccessShareLock);
	store_scan_begin(&scan, &store, 0, snapshot, keys, lengthof(keys));
	if (!store_scan_next(&scan, BackwardScanDirection))
	{
		store_key_int8(&keys[2], 2, BTLessStrategyNumber, *hint);
		store_scan_restart(&scan, keys, lengthof(keys));
		if (!store_scan_next(&scan, BackwardScanDirection))
			report_no_subscription(subscription->name);
	}
	decode(lane, &scan);
	store_scan_end(&scan);
	store_close(&store);
	*hint = lane->revision;
	return lane;
}

Lane *
lane_acquire(const Subscription *subscription, int32 number)
{
	Lane *lane;

	lane_lock(subscription->id, number);
	lane = lane_read(subscription, number, SnapshotSelf);
	if (lane->is_recent)
		report_concurrent_update();
	return lane;
}

void
lane_refresh_settings(Lane *lane)
{
	const Subscription *latest = subscription_by_id(lane->subscription->id, NULL);

	if (latest == NULL)
		report_no_subscription(lane->subscription->name);
	if (!TEST_DISABLED("settings"))
		lane->subscription = latest;
}

static void
encode_lease(const Lane *lane, Datum *values)
{
	int count = lane->leased.count;
	int64 *positions = palloc(sizeof(int64) * count);
	int32 *marks = palloc(sizeof(int32) * count);
	bool any_mark = false;

	for (int i = 0; i < count; i++)
	{
		const BatchItem *item = &lane->leased.items[i];

		positions[i] = item->position;
		marks[i] = item->attempts * ITEM_STATES + (int32) item->state;
		any_mark |= marks[i] != 0;
	}
	values[LANE_DELIVERY_ID] = UUIDPGetDatum(&lane->delivery_id);
	values[LANE_CROWD] = Int32GetDatum(lane->crowd);
	values[LANE_POSITIONS] = array_from_numbers(positions, sizeof(int64), count);
	values[LANE_MARKS] = array_from_numbers(marks, sizeof(int32), any_mark ? count : 0);
}

static bool
holds_any_key(const Lane *lane)
{
	for (int i = 0; lane->held != NULL && i < HELD_BUCKETS; i++)
	{
		if (lane->held[i] != 0)
			return true;
	}
	return false;
}

static void
insert_revision(Store *store, Lane *lane)
{
	Datum values[LANE_COLUMNS] = {0};
	bool nulls[LANE_COLUMNS] = {0};

	values[LANE_SUBSCRIPTION] = Int32GetDatum(lane->subscription->id);
	values[LANE_NUMBER] = Int32GetDatum(lane->number);
	values[LANE_REVISION] = Int64GetDatum(++lane->revision);
	values[LANE_HIGH_WATER] = Int64GetDatum(lane->cursor.high_water);
	values[LANE_LAST_ACTIVE] = TimestampTzGetDatum(lane->last_active);
	nulls[LANE_LAST_ACTIVE] = lane->last_active == DT_NOBEGIN;
	values[LANE_NEXT_DUE] = TimestampTzGetDatum(lane->next_due);
	values[LANE_NEXT_DUE_POSITION] = Int64GetDatum(lane->next_due_position);
	nulls[LANE_NEXT_DUE] = nulls[LANE_NEXT_DUE_POSITION] = lane->next_due == DT_NOEND;
	values[LANE_LEASE_UNTIL] = TimestampTzGetDatum(lane->lease_until);
	nulls[LANE_LEASE_UNTIL] = !lane_is_leased(lane);
	values[LANE_PENDING] = cursor_encode_pending(&lane->cursor);
	values[LANE_HELD] = array_from_numbers(lane->held, sizeof(int32), holds_any_key(lane) ? HELD_BUCKETS : 0);
	if (lane->leased.count > 0)
		encode_lease(lane, values);
	for (int i = LANE_DELIVERY_ID; i < LANE_COLUMNS; i++)
		nulls[i] = values[i] == (Datum) 0;

	lane->tid = store_insert(store, values, nulls);
	*revision_hint(lane->subscription->id, lane->number) = lane->revision;
}

void
lane_create(const Subscription *subscription, int32 number, Cursor cursor)
{
	Lane lane = {.subscription = subscription, .number = number, .cursor = cursor};
	Store store;

	lane.last_active = lane.lease_until = DT_NOBEGIN;
	lane.next_due = DT_NOEND;
	store_open(&store, &lane_table, RowExclusiveLock);
	insert_revision(&store, &lane);
	store_close(&store);
}

void
lane_clear_lease(Lane *lane)
{
	lane->lease_until = DT_NOBEGIN;
	lane->leased = (Batch){0};
}

void
lane_save(Lane *lane)
{
	Store store;

	if (lane_is_leased(lane) && !batch_has(&lane->leased, ITEM_OPEN))
	{
		lane->lease_until = DT_NOBEGIN;
		if (!batch_has(&lane->leased, ITEM_BEHIND))
			lane_clear_lease(lane);
	}
	store_open(&store, &lane_table, RowExclusiveLock);
	store_delete(&store, &lane->tid);
	insert_revision(&store, lane);
	store_close(&store);
}

void
lane_delete(Lane *lane)
{
	Store store;

	store_open(&store, &lane_table, RowExclusiveLock);
	store_delete(&store, &lane->tid);
	store_close(&store);
}
