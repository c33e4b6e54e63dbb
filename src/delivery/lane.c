/*
 * lane.c
 *	  The state of one lane of a subscription.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/arrays.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/sql.h"
#include "delivery/columns.h"
#include "delivery/lane.h"
#include "delivery/packed.h"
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
	LANE_BATCH_LIMIT,
	LANE_PENDING,
	LANE_HELD,
	LANE_POSITIONS,
	LANE_MARKS,
	LANE_STAMP,
	LANE_LEASES,
	LANE_WAITING,
	LANE_HEADS,
	LANE_RETRY_DEBT,
	LANE_NEXT_DELAYED,
	LANE_NEXT_DELAYED_POSITION,
	LANE_FORMER_THROUGH
};

static TableDef lane_table = {
	"lane",
	"int4 int4 int8 int8 timestamptz timestamptz int8 timestamptz uuid int4 _int8 _int4 _int8 _int4"
	" int8 _int8 bytea bytea int8 timestamptz int8 int8",
	{"lane_pkey"}};

#define lock_mode(consumes) ((consumes) ? AccessExclusiveLock : ExclusiveLock)

/*
 * The revisions that this backend last saw.  A scan that starts from one need
 * not read the index page full of older ones.  A wrong guess costs a second scan.
 */
#define REVISION_HINTS 256
static int64 revision_hints[REVISION_HINTS];

/* The last transaction that replaced a revision which its own snapshot did not show. */
static TransactionId replaced_unseen = InvalidTransactionId;

static int64 *
revision_hint(int32 subscription, int32 number)
{
	return &revision_hints[((uint32) subscription * 17 + number) % REVISION_HINTS];
}

void
event_refs_append(EventRefs *refs, int64 position, uint32 key_hash)
{
	if (refs->count == refs->capacity)
		refs->items = array_make_room(refs->items, refs->count, &refs->capacity, sizeof(EventRef));
	refs->items[refs->count++] = (EventRef){position, key_hash};
}

void
due_mark_lower(DueMark *mark, TimestampTz at, int64 position)
{
	if (at < mark->at || (at == mark->at && position < mark->position))
		*mark = (DueMark){at, position};
}

bool
lane_scan_due(const Lane *lane, DueMark mark, StoreScan *scan, Store *store, int index)
{
	ScanKeyData keys[4];

	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->number);
	store_key_time(&keys[2], 2, BTEqualStrategyNumber, mark.at);
	store_key_int8(&keys[3], 3, BTGreaterEqualStrategyNumber, mark.position);
	store_scan_begin(scan, store, index, lane->snapshot, keys, lengthof(keys));
	if (store_scan_next(scan, ForwardScanDirection))
		return true;
	store_key_time(&keys[2], 2, BTGreaterStrategyNumber, mark.at);
	store_key_time(&keys[3], 2, BTLessStrategyNumber, DT_NOEND);
	store_scan_restart(scan, keys, lengthof(keys));
	return store_scan_next(scan, ForwardScanDirection);
}

static uint64
lane_lock_id(int32 subscription, int32 number)
{
	return (uint64) subscription << 32 | (uint32) number;
}

bool
lane_has_other_consumer(int32 subscription, int32 number)
{
	return lock_count_conflicts(LOCK_SPACE_LANE, lane_lock_id(subscription, number), AccessShareLock) > 0;
}

bool
lane_try_lock(int32 subscription, int32 number, bool consumes, int patience_ms)
{
	uint64 id = lane_lock_id(subscription, number);

	return lock_try(LOCK_SPACE_LANE, id, lock_mode(consumes)) ||
		   (patience_ms > 0 && !lane_has_other_consumer(subscription, number) &&
			lock_acquire_within(LOCK_SPACE_LANE, id, lock_mode(consumes), patience_ms));
}

void
lane_unlock(int32 subscription, int32 number, bool consumes)
{
	lock_release(LOCK_SPACE_LANE, lane_lock_id(subscription, number), lock_mode(consumes));
}

static InlineLease *
decode_inline_lease(const StoreScan *scan)
{
	InlineLease *lease;

	if (scan->nulls[LANE_LEASE_UNTIL])
		return NULL;
	lease = palloc(sizeof(InlineLease));
	lease->id = *DatumGetUUIDP(scan->values[LANE_DELIVERY_ID]);
	lease->until = DatumGetTimestampTz(scan->values[LANE_LEASE_UNTIL]);
	lease->batch_limit = DatumGetInt32(column_or(scan, LANE_BATCH_LIMIT, 0));
	lease->positions = array_to_numbers(column_or(scan, LANE_POSITIONS, 0), sizeof(int64), &lease->count);
	lease->marks = array_to_numbers(column_or(scan, LANE_MARKS, 0), sizeof(int32), &lease->nmarks);
	return lease;
}

static EventRefs
decode_refs(const StoreScan *scan, int column)
{
	EventRefs refs;

	refs.items = unpack_numbers(column_or(scan, column, 0), PACKED_WIDTH(EventRef), &refs.count);
	refs.capacity = refs.count;
	return refs;
}

static void
decode(Lane *lane, StoreScan *scan)
{
	int nbuckets;

	lane->revision = DatumGetInt64(scan->values[LANE_REVISION]);
	lane->tid = scan->tuple->t_self;
	lane->writer = HeapTupleHeaderGetXmin(scan->tuple->t_data);
	lane->is_foreign = column_int8(scan, LANE_STAMP, 0) != lane->subscription->stamp;
	lane->cursor = cursor_decode(scan->values[LANE_HIGH_WATER], column_or(scan, LANE_PENDING, 0));
	lane->former_through = column_int8(scan, LANE_FORMER_THROUGH, 0);
	lane->last_active = column_int8(scan, LANE_LAST_ACTIVE, DT_NOBEGIN);
	lane->retry_debt = column_int8(scan, LANE_RETRY_DEBT, 0);
	lane->waiting = decode_refs(scan, LANE_WAITING);
	lane->heads = decode_refs(scan, LANE_HEADS);
	lane->next_parked.at = column_int8(scan, LANE_NEXT_DUE, DT_NOEND);
	lane->next_parked.position = column_int8(scan, LANE_NEXT_DUE_POSITION, 0);
	lane->next_delayed.at = column_int8(scan, LANE_NEXT_DELAYED, DT_NOEND);
	lane->next_delayed.position = column_int8(scan, LANE_NEXT_DELAYED_POSITION, 0);
	lane->held = array_to_numbers(column_or(scan, LANE_HELD, 0), sizeof(int32), &nbuckets);
	if (lane->held != NULL && nbuckets != HELD_BUCKETS)
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("column outbox.lane.held has %d elements instead of %d", nbuckets, HELD_BUCKETS)));
	lane->leases = array_to_numbers(column_or(scan, LANE_LEASES, 0), sizeof(int64), &lane->nleases);
	lane->lease_capacity = lane->nleases;
	lane->inline_lease = decode_inline_lease(scan);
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
	lane->snapshot = snapshot;
	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, subscription->id);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, number);
	store_key_int8(&keys[2], 2, BTGreaterEqualStrategyNumber, *hint > 0 ? *hint : PG_INT64_MIN);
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
	if (lane->revision < 0 && store_scan_next(&scan, BackwardScanDirection))
		lane->is_foreign = true;
	store_scan_end(&scan);
	store_close(&store);
	*hint = Max(lane->revision, 0);
	return lane;
}

bool
lane_is_newer_than(const Lane *lane, Snapshot snapshot)
{
	if (TransactionIdIsCurrentTransactionId(lane->writer))
		return replaced_unseen == GetTopTransactionIdIfAny();
	return TransactionIdIsNormal(lane->writer) && XidInMVCCSnapshot(lane->writer, snapshot);
}

void
lane_require_own(const Lane *lane)
{
	if (lane->is_foreign)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("subscription %s has a cursor that is not its own", quoted(lane->subscription->name)),
				 errdetail("A dump's data was restored into a database that already had subscriptions."),
				 errhint("Restore the whole dump into an empty database. Or call outbox.unsubscribe(), subscribe again "
						 "with a start, and outbox.seek() to the time from which it should go on.")));
}

void
lane_require_not_displaced(const Lane *lane)
{
	if (lane->revision < 0 &&
		sql_run_latest("SELECT FROM outbox._displaced_lanes WHERE subscription = $1 AND number = $2",
					   SQL_INT4(lane->subscription->id), SQL_INT4(lane->number))
				->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("subscription %s may have missed its cursor in a restore", quoted(lane->subscription->name)),
				 errdetail("A dump's data was restored after it was created, and that dump's subscriptions were not."),
				 errhint("Restore the whole dump into an empty database. Or call outbox.seek() with the time from "
						 "which it should go on.")));
}

int64
lane_read_through(const Lane *lane)
{
	int64 through = lane->cursor.high_water;

	for (int i = 0; i < lane->cursor.pending.count; i++)
		through = Min(through, lane->cursor.pending.items[i].next - 1);
	return through;
}

Lane *
lane_make(const Subscription *subscription, int32 number, Cursor cursor, int64 revision)
{
	Lane *lane = palloc(sizeof(Lane));

	*lane = (Lane){.subscription = subscription, .number = number, .revision = revision, .cursor = cursor};
	lane->snapshot = SnapshotSelf;
	lane->last_active = DT_NOBEGIN;
	lane->next_parked.at = lane->next_delayed.at = DT_NOEND;
	lane->changed = true;
	return lane;
}

void
lane_add_lease(Lane *lane, int64 short_id)
{
	lane->leases = array_make_room(lane->leases, lane->nleases, &lane->lease_capacity, sizeof(int64));
	lane->leases[lane->nleases++] = short_id;
	lane->changed = true;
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
encode_inline_lease(NewRow *row, const InlineLease *lease)
{
	column_set_int8(row, LANE_LEASE_UNTIL, lease->until, 0);
	column_set(row, LANE_DELIVERY_ID, lease->count > 0 ? UUIDPGetDatum(&lease->id) : (Datum) 0);
	column_set(row, LANE_BATCH_LIMIT, Int32GetDatum(lease->batch_limit));
	column_set(row, LANE_POSITIONS, array_from_numbers(lease->positions, sizeof(int64), lease->count));
	column_set(row, LANE_MARKS, array_from_numbers(lease->marks, sizeof(int32), lease->nmarks));
}

static void
delete_revision(Store *store, Lane *lane)
{
	if (IsolationUsesXactSnapshot() && lane_is_newer_than(lane, GetTransactionSnapshot()))
		replaced_unseen = GetTopTransactionId();
	store_delete(store, &lane->tid);
}

void
lane_save(Lane *lane)
{
	static const InlineLease no_lease;
	NewRow row = {0};
	Store store;

	Assert(!lane_is_dry_run(lane));
	if (lane_read_through(lane) >= lane->former_through)
		lane->former_through = 0;

	/*
	 * A new subscription's first revision is negative and random.  If a dump's lanes are restored on top of it, the
	 * primary key lets them in, and a read finds them and refuses to go on.  Were they kept out, it would start afresh.
	 */
	if (lane->revision == 0)
		lane->revision = -(int64) ((uint64) lane->subscription->stamp >> 1) - 1;
	else
		lane->revision = Max(lane->revision, 0) + 1;

	row.values[LANE_SUBSCRIPTION] = Int32GetDatum(lane->subscription->id);
	row.values[LANE_NUMBER] = Int32GetDatum(lane->number);
	row.values[LANE_REVISION] = Int64GetDatum(lane->revision);
	row.values[LANE_HIGH_WATER] = Int64GetDatum(lane->cursor.high_water);
	column_set(&row, LANE_PENDING, cursor_encode_pending(&lane->cursor));
	column_set_int8(&row, LANE_FORMER_THROUGH, lane->former_through, 0);
	column_set_int8(&row, LANE_STAMP, lane->subscription->stamp, 0);
	column_set_int8(&row, LANE_LAST_ACTIVE, lane->last_active, DT_NOBEGIN);
	column_set_int8(&row, LANE_RETRY_DEBT, lane->retry_debt, 0);
	column_set(&row, LANE_WAITING, pack_numbers(lane->waiting.items, lane->waiting.count, PACKED_WIDTH(EventRef)));
	column_set(&row, LANE_HEADS, pack_numbers(lane->heads.items, lane->heads.count, PACKED_WIDTH(EventRef)));
	column_set_int8(&row, LANE_NEXT_DUE, lane->next_parked.at, DT_NOEND);
	column_set_int8(&row, LANE_NEXT_DUE_POSITION, lane->next_parked.position, 0);
	column_set_int8(&row, LANE_NEXT_DELAYED, lane->next_delayed.at, DT_NOEND);
	column_set_int8(&row, LANE_NEXT_DELAYED_POSITION, lane->next_delayed.position, 0);
	column_set(&row, LANE_HELD, array_from_numbers(lane->held, sizeof(int32), holds_any_key(lane) ? HELD_BUCKETS : 0));
	column_set(&row, LANE_LEASES, array_from_numbers(lane->leases, sizeof(int64), lane->nleases));
	encode_inline_lease(&row, lane->inline_lease != NULL ? lane->inline_lease : &no_lease);

	store_open(&store, &lane_table, RowExclusiveLock);
	if (ItemPointerIsValid(&lane->tid))
		delete_revision(&store, lane);
	lane->tid = store_insert(&store, row.values, row.nulls);
	store_close(&store);
	*revision_hint(lane->subscription->id, lane->number) = Max(lane->revision, 0);
	lane->changed = false;
}

void
lane_delete(Lane *lane)
{
	Store store;

	store_open(&store, &lane_table, RowExclusiveLock);
	delete_revision(&store, lane);
	store_close(&store);
}

LaneSet
lane_set_empty(const Subscription *subscription)
{
	return (LaneSet){subscription, palloc0(sizeof(Lane *) * subscription->nlanes)};
}

static Lane *
read_to_change(const Subscription *subscription, int32 number)
{
	Lane *lane = lane_read(subscription, number, SnapshotSelf);

	lane_require_own(lane);
	return lane;
}

LaneSet
lane_set_all(const Subscription *subscription)
{
	LaneSet set = lane_set_empty(subscription);

	for (int32 number = 0; number < subscription->nlanes; number++)
		set.lanes[number] = read_to_change(subscription, number);
	return set;
}

Lane *
lane_set_get(LaneSet *set, int32 number, bool wait)
{
	if (set->lanes[number] != NULL)
		return set->lanes[number];
	if (wait)
		lock_acquire(LOCK_SPACE_LANE, lane_lock_id(set->subscription->id, number), lock_mode(false));
	else if (!lane_try_lock(set->subscription->id, number, false, 0))
		return NULL;
	set->lanes[number] = read_to_change(set->subscription, number);
	return set->lanes[number];
}

void
lane_set_save(const LaneSet *set)
{
	for (int32 number = 0; number < set->subscription->nlanes; number++)
	{
		if (set->lanes[number] != NULL && set->lanes[number]->changed)
			lane_save(set->lanes[number]);
	}
}
