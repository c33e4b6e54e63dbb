/*
 * lease.c
 *	  The stored form of a lease.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "core/ids.h"
#include "core/sql.h"
#include "delivery/columns.h"
#include "delivery/delivery_id.h"
#include "delivery/lease.h"
#include "delivery/packed.h"
#include "lib/qunique.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

enum
{
	LEASE_DELIVERY_ID,
	LEASE_UNTIL,
	LEASE_SUBSCRIPTION,
	LEASE_BATCH_LIMIT,
	LEASE_ROWS_HIDDEN,
	LEASE_EVENTS
};

enum
{
	PROGRESS_DELIVERY_ID,
	PROGRESS_PART,
	PROGRESS_REVISION,
	PROGRESS_STATES
};

static TableDef lease_table = {"lease", "uuid timestamptz int4 int4 bool bytea", {"lease_pkey"}};
static TableDef progress_table = {"lease_progress", "uuid int4 int8 bytea", {"lease_progress_pkey"}};

/* A row of outbox.lease_progress has the states of this many items, in two bits each. */
#define PART_ITEMS 1024
#define STATES_A_BYTE 4
#define state_shift(item) ((item) % STATES_A_BYTE * 2)
#define count_parts(lease) (((lease)->batch.count + PART_ITEMS - 1) / PART_ITEMS)

typedef struct LeasePart
{
	int64 revision; /* 0 if it has no row, and all its items are open */
	ItemPointerData tid;
	uint8 states[PART_ITEMS / STATES_A_BYTE];
} LeasePart;

typedef struct StoredItem
{
	int64 position;
	uint64 hashes; /* id_hash << 32 | key_hash */
	int64 mark;	   /* attempts * 2 + has_parked_row */
} StoredItem;

/* A smaller batch is cheap to describe again. */
#define WORTH_REMEMBERING 8
#define REMEMBERED_LEASES 32

/* A lease's events never change, so these need no invalidation.  The items' states are read anew each time. */
static struct
{
	pg_uuid_t id;
	Batch batch; /* its items are in a memory context of their own, which the description hangs from */
} remembered[REMEMBERED_LEASES];

static Batch *
find_remembered(const pg_uuid_t *id)
{
	for (int i = 0; i < REMEMBERED_LEASES; i++)
	{
		if (remembered[i].batch.items != NULL && uuid_equal(&remembered[i].id, id))
			return &remembered[i].batch;
	}
	return NULL;
}

/* Takes the place of a lease that this backend has finished, or else of each in turn. */
static void
remember_lease(Lease *lease)
{
	static int next = 0;
	int slot = next;
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "outbox lease", ALLOCSET_DEFAULT_SIZES);
	Size size = sizeof(BatchItem) * lease->batch.count;

	lease->batch.items = memcpy(MemoryContextAlloc(memory, size), lease->batch.items, size);
	batch_describe(&lease->batch);
	if (lease->batch.description->is_tentative)
		return;

	for (int i = REMEMBERED_LEASES - 1; i >= 0; i--)
	{
		if (!batch_has(&remembered[i].batch, ITEM_OPEN))
			slot = i;
	}
	next = (slot + 1) % REMEMBERED_LEASES;
	if (remembered[slot].batch.items != NULL)
		MemoryContextDelete(GetMemoryChunkContext(remembered[slot].batch.items));
	MemoryContextSetParent(memory, TopMemoryContext);
	remembered[slot].id = lease->id;
	remembered[slot].batch = lease->batch;
}

static Batch
decode_batch(Datum events)
{
	Batch batch = {0};
	StoredItem *stored = unpack_numbers(events, PACKED_WIDTH(StoredItem), &batch.count);

	batch.capacity = batch.count;
	batch.items = palloc(sizeof(BatchItem) * batch.count);
	for (int i = 0; i < batch.count; i++)
		batch.items[i] = (BatchItem){stored[i].position, (uint32) stored[i].hashes, (int32) (stored[i].mark / 2),
									 ITEM_OPEN, stored[i].mark % 2 != 0, .id_hash = (uint32) (stored[i].hashes >> 32)};
	pfree(stored);
	return batch;
}

static Lease *
decode(const StoreScan *scan, const Batch *known)
{
	Lease *lease = palloc0(sizeof(Lease));
	HeapTupleHeader header = scan->tuple->t_data;

	lease->id = *DatumGetUUIDP(scan->values[LEASE_DELIVERY_ID]);
	lease->until = DatumGetTimestampTz(scan->values[LEASE_UNTIL]);
	lease->batch_limit = DatumGetInt32(scan->values[LEASE_BATCH_LIMIT]);
	lease->rows_hidden = DatumGetBool(scan->values[LEASE_ROWS_HIDDEN]);
	lease->is_locked = (header->t_infomask & (HEAP_XMAX_INVALID | HEAP_XMAX_IS_MULTI)) == 0 &&
					   !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(header)) &&
					   TransactionIdIsInProgress(HeapTupleHeaderGetRawXmax(header));
	lease->tid = scan->tuple->t_self;
	lease->batch = known != NULL ? *known : decode_batch(scan->values[LEASE_EVENTS]);
	return lease;
}

/* Each change inserts a part's next revision, so a backward scan finds it however many a snapshot keeps. */
static void
read_progress(Lease *lease, Snapshot snapshot)
{
	Store store;

	lease->parts = palloc0(sizeof(LeasePart) * count_parts(lease));
	store_open(&store, &progress_table, AccessShareLock);
	for (int number = 0; number < count_parts(lease); number++)
	{
		LeasePart *part = &lease->parts[number];
		ScanKeyData keys[2];
		StoreScan scan;

		store_key_uuid(&keys[0], 0, &lease->id);
		store_key_int4(&keys[1], 1, BTEqualStrategyNumber, number);
		store_scan_begin(&scan, &store, 0, snapshot, keys, lengthof(keys));
		if (store_scan_next(&scan, BackwardScanDirection))
		{
			const bytea *states = DatumGetByteaPP(scan.values[PROGRESS_STATES]);

			part->revision = DatumGetInt64(scan.values[PROGRESS_REVISION]);
			part->tid = scan.tuple->t_self;
			memcpy(part->states, VARDATA_ANY(states), Min(VARSIZE_ANY_EXHDR(states), sizeof(part->states)));
		}
		store_scan_end(&scan);
		for (int i = 0; i < PART_ITEMS && number * PART_ITEMS + i < lease->batch.count; i++)
			lease->batch.items[number * PART_ITEMS + i].state = part->states[i / STATES_A_BYTE] >> state_shift(i) & 3;
	}
	store_close(&store);
}

static void
write_progress(Lease *lease)
{
	Store store;

	store_open(&store, &progress_table, RowExclusiveLock);
	for (int number = 0; number < count_parts(lease); number++)
	{
		LeasePart *part = &lease->parts[number];
		int count = Min(PART_ITEMS, lease->batch.count - number * PART_ITEMS);
		int length = (count + STATES_A_BYTE - 1) / STATES_A_BYTE;
		uint8 states[sizeof(part->states)] = {0};
		NewRow row = {0};

		for (int i = 0; i < count; i++)
			states[i / STATES_A_BYTE] |= lease->batch.items[number * PART_ITEMS + i].state << state_shift(i);
		if (memcmp(states, part->states, length) == 0)
			continue;
		if (part->revision > 0)
			store_delete(&store, &part->tid);
		memcpy(part->states, states, length);
		row.values[PROGRESS_DELIVERY_ID] = UUIDPGetDatum(&lease->id);
		row.values[PROGRESS_PART] = Int32GetDatum(number);
		row.values[PROGRESS_REVISION] = Int64GetDatum(++part->revision);
		row.values[PROGRESS_STATES] = PointerGetDatum(cstring_to_text_with_len((const char *) states, length));
		part->tid = store_insert(&store, row.values, row.nulls);
	}
	store_close(&store);
}

void
lease_create(Lane *lane, Lease *lease)
{
	int count = lease->batch.count;
	StoredItem *stored = palloc(sizeof(StoredItem) * count);
	NewRow row = {0};
	Store store;

	for (int i = 0; i < count; i++)
	{
		const BatchItem *item = &lease->batch.items[i];

		stored[i] = (StoredItem){item->position, (uint64) item->id_hash << 32 | item->key_hash,
								 (int64) item->attempts * 2 + item->has_parked_row};
	}
	row.values[LEASE_DELIVERY_ID] = UUIDPGetDatum(&lease->id);
	row.values[LEASE_UNTIL] = TimestampTzGetDatum(lease->until);
	row.values[LEASE_SUBSCRIPTION] = Int32GetDatum(lane->subscription->id);
	row.values[LEASE_BATCH_LIMIT] = Int32GetDatum(lease->batch_limit);
	row.values[LEASE_ROWS_HIDDEN] = BoolGetDatum(false);
	row.values[LEASE_EVENTS] = pack_numbers(stored, count, PACKED_WIDTH(StoredItem));
	store_open(&store, &lease_table, RowExclusiveLock);
	lease->tid = store_insert(&store, row.values, row.nulls);
	store_close(&store);
	lane_add_lease(lane, delivery_id_shorten(&lease->id));
}

/* The caller ends the scan. */
static bool
scan_for(StoreScan *scan, Store *store, const pg_uuid_t *id, Snapshot snapshot)
{
	ScanKeyData key;

	store_key_uuid(&key, 0, id);
	store_scan_begin(scan, store, 0, snapshot, &key, 1);
	return store_scan_next(scan, ForwardScanDirection);
}

Lease *
lease_read(const pg_uuid_t *id, Snapshot snapshot)
{
	Store store;
	StoreScan scan;
	Lease *lease;

	store_open(&store, &lease_table, AccessShareLock);
	lease = scan_for(&scan, &store, id, snapshot) ? decode(&scan, NULL) : NULL;
	store_scan_end(&scan);
	store_close(&store);
	if (lease != NULL)
		read_progress(lease, snapshot);
	return lease;
}

/* A client can answer on one connection before the lease has committed on another.  False if there is no such lease. */
static bool
await_creation(Store *store, const pg_uuid_t *id)
{
	SnapshotData dirty;
	StoreScan scan;
	bool found;

	InitDirtySnapshot(dirty);
	found = scan_for(&scan, store, id, &dirty);
	store_scan_end(&scan);
	if (found && TransactionIdIsValid(dirty.xmin))
		XactLockTableWait(dirty.xmin, NULL, NULL, XLTW_None);
	return found;
}

/* A row lock, so that a transaction can answer any number of leases without filling the lock table. */
static TM_Result
lock_row(Store *store, StoreScan *scan, bool wait)
{
	ItemPointerData tid = scan->tuple->t_self;
	TupleTableSlot *slot = table_slot_create(store->heap, NULL);
	TM_FailureData failure;
	TM_Result result = table_tuple_lock(store->heap, &tid, scan->registered, slot, GetCurrentCommandId(true),
										LockTupleExclusive, wait ? LockWaitBlock : LockWaitSkip, 0, &failure);

	ExecDropSingleTupleTableSlot(slot);
	return result;
}

Lease *
lease_lock(const pg_uuid_t *id, bool wait, bool remember)
{
	const Batch *known = remember ? find_remembered(id) : NULL;
	Lease *lease = NULL;
	bool again = true;
	Store store;

	store_open(&store, &lease_table, RowExclusiveLock);
	while (again)
	{
		StoreScan scan;
		bool found = scan_for(&scan, &store, id, NULL);
		TM_Result result = found ? lock_row(&store, &scan, wait) : TM_Invisible;

		if (result == TM_Ok)
			lease = decode(&scan, known);
		store_scan_end(&scan);
		again = found ? result == TM_Updated || result == TM_Deleted : wait && await_creation(&store, id);
		CHECK_FOR_INTERRUPTS();
	}
	store_close(&store);
	if (lease == NULL)
		return NULL;
	if (remember && known == NULL && lease->batch.count >= WORTH_REMEMBERING)
		remember_lease(lease);
	read_progress(lease, SnapshotSelf);
	return lease;
}

void
lease_remove(Lease *lease)
{
	Store store;

	for (int number = 0; number < count_parts(lease); number++)
	{
		if (lease->parts[number].revision == 0)
			continue;
		store_open(&store, &progress_table, RowExclusiveLock);
		store_delete(&store, &lease->parts[number].tid);
		store_close(&store);
	}

	/* A direct store_delete() gives up on any row that is locked, even by this transaction. */
	store_open(&store, &lease_table, RowExclusiveLock);
	CommandCounterIncrement();
	if (lease_table.direct)
		simple_heap_delete(store.heap, &lease->tid);
	else
		store_delete(&store, &lease->tid);
	store_close(&store);
}

void
lease_save(Lease *lease)
{
	if (lease_is_open(lease) || batch_has(&lease->batch, ITEM_BEHIND))
		write_progress(lease);
	else
		lease_remove(lease);
}

void
lease_extend(Lease *lease, TimestampTz until)
{
	sql_run_latest("UPDATE outbox.lease SET lease_until = $2 WHERE delivery_id = $1", SQL_UUID(&lease->id),
				   SQL_TIME(until));
}

void
lease_mark_rows_hidden(const pg_uuid_t *delivery_id)
{
	sql_run_latest("UPDATE outbox.lease SET rows_hidden = true WHERE delivery_id = $1", SQL_UUID(delivery_id));
}

static Lease *
convert_inline_lease(const InlineLease *old)
{
	Lease *lease = palloc(sizeof(Lease));
	LogFetcher fetcher = {0};

	*lease = (Lease){.id = old->id, .until = old->until, .batch_limit = old->batch_limit};
	for (int i = 0; i < old->count; i++)
	{
		const EventRow *event = log_fetch(&fetcher, old->positions[i]);
		int32 mark = i < old->nmarks ? old->marks[i] : 0;
		BatchItem item = {old->positions[i], 0, mark / ITEM_STATES, mark % ITEM_STATES};

		if (event != NULL)
		{
			item.key_hash = event_key_hash(event);
			item.id_hash = batch_hash_id(DatumGetUUIDP(event->values[EVENT_ID]));
		}
		batch_append(&lease->batch, item);
	}
	log_fetcher_end(&fetcher);
	lease->parts = palloc0(sizeof(LeasePart) * count_parts(lease));
	return lease;
}

void
lease_move_out_of_lane(Lane *lane)
{
	Lease *lease;

	if (lane->inline_lease == NULL)
		return;
	lease = convert_inline_lease(lane->inline_lease);
	lease_create(lane, lease);
	write_progress(lease);
	lane->inline_lease = NULL;
}

/* Answers go on while the lane is locked, so SnapshotSelf could miss a row between two versions. */
static Snapshot
register_snapshot_for_leases(const Lane *lane)
{
	Snapshot snapshot;

	if (lane_is_dry_run(lane))
		return RegisterSnapshot(lane->snapshot);
	CommandCounterIncrement();
	if (lane->work_snapshot == NULL)
		return RegisterSnapshot(GetLatestSnapshot());
	PushCopiedSnapshot(lane->work_snapshot);
	UpdateActiveSnapshotCommandId();
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return snapshot;
}

/* Reads the open leases, and keeps only their ids in the array. */
static List *
read_leases(const Lane *lane, int64 *short_ids, int *count)
{
	Snapshot snapshot;
	List *leases = NIL;

	if (*count == 0)
		return NIL;
	snapshot = register_snapshot_for_leases(lane);
	for (int i = 0; i < *count; i++)
	{
		pg_uuid_t id = delivery_id_expand(lane->subscription->id, short_ids[i]);
		Lease *lease = lease_read(&id, snapshot);

		if (lease == NULL || !lease_is_open(lease))
			continue;
		short_ids[list_length(leases)] = short_ids[i];
		leases = lappend(leases, lease);
	}
	UnregisterSnapshot(snapshot);
	*count = list_length(leases);
	return leases;
}

List *
leases_of_lane(Lane *lane)
{
	List *leases = read_leases(lane, lane->leases, &lane->nleases);

	return lane->inline_lease == NULL ? leases : lappend(leases, convert_inline_lease(lane->inline_lease));
}

static int
compare_short_ids(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

List *
leases_of_lanes(Lane *const *lanes, int nlanes)
{
	Lane all = {0};
	List *leases = NIL;

	for (int number = 0; number < nlanes; number++)
	{
		if (lanes[number] == NULL)
			continue;
		all.subscription = lanes[number]->subscription;
		all.snapshot = lanes[number]->snapshot;
		for (int i = 0; i < lanes[number]->nleases; i++)
			lane_add_lease(&all, lanes[number]->leases[i]);
		if (lanes[number]->inline_lease != NULL)
			leases = lappend(leases, convert_inline_lease(lanes[number]->inline_lease));
	}

	/* A lease from before a change of lanes is listed in several. */
	if (all.nleases > 1)
	{
		qsort(all.leases, all.nleases, sizeof(int64), compare_short_ids);
		all.nleases = (int) qunique(all.leases, all.nleases, sizeof(int64), compare_short_ids);
	}
	return list_concat(leases, read_leases(&all, all.leases, &all.nleases));
}

int
leases_count_open(const Subscription *subscription, Snapshot snapshot)
{
	Lane **lanes = palloc(sizeof(Lane *) * subscription->nlanes);
	ListCell *cell;
	int open = 0;

	for (int32 number = 0; number < subscription->nlanes; number++)
		lanes[number] = lane_read(subscription, number, snapshot);
	foreach(cell, leases_of_lanes(lanes, subscription->nlanes))
		open += lease_is_open((const Lease *) lfirst(cell));
	return open;
}
