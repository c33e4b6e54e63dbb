/*
 * purge.c
 *	  Deleting the keys whose retention has ended.
 *
 * An index by age would add a quarter to the WAL of every key, to find it
 * again a week later.  So only a key with a brief retention gets an entry, at
 * its purge_at.  The others are found by a sweep through the table, which
 * notes on its way when the next one will be worth making.
 *
 * Both only say where to look.  Whether a key goes is decided from its own
 * times and today's retention, so a wrong hint can keep a key, never lose one.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "core/args.h"
#include "core/key_lock.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/testing.h"
#include "idempotency/key.h"
#include "idempotency/purge.h"
#include "idempotency/retention.h"
#include "idempotency/tasks.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#define PURGE_PERIOD_MS 10000
#define KEYS_PER_BATCH 2000
#define BLOCKS_PER_BATCH 128

/* Bounds how often a key is read in its life, and so how long it may outlast its retention. */
#define SWEEPS_PER_RETENTION 24

typedef struct Sweep
{
	int64 next_block; /* 0 between sweeps */
	TimestampTz next_sweep_at;
} Sweep;

typedef struct Horizon
{
	const text *scope;
	TimestampTz issued_at;
} Horizon;

typedef struct Batch
{
	Store keys;
	TimestampTz now;
	List *kept_for_good;
	List *horizons; /* the latest issued_at deleted from each scope */
} Batch;

/* A completed key, as purging sees it. */
typedef struct Age
{
	const text *scope;
	TimestampTz issued_at;
	int64 retention;
	TimestampTz expires_at;
} Age;

static Age
age_of(const Batch *batch, const Datum *values, const bool *nulls)
{
	Age age;

	age.scope = DatumGetTextPP(values[KEY_SCOPE]);
	age.issued_at = nulls[KEY_ISSUED_AT] ? UNDATED : DatumGetTimestampTz(values[KEY_ISSUED_AT]);
	age.retention = scope_is_listed(batch->kept_for_good, age.scope) ? LONGEST_DURATION : retention_of(age.scope);
	age.expires_at = retention_end(DatumGetTimestampTz(values[KEY_COMPLETED_AT]), age.issued_at, age.retention);
	return age;
}

static void
note_horizon(Batch *batch, const Age *age)
{
	ListCell *cell;
	Horizon *horizon;

	foreach(cell, batch->horizons)
	{
		horizon = lfirst(cell);
		if (text_equal(horizon->scope, age->scope))
		{
			horizon->issued_at = Max(horizon->issued_at, age->issued_at);
			return;
		}
	}
	horizon = palloc(sizeof(Horizon));
	*horizon = (Horizon){DatumGetTextPCopy(PointerGetDatum(age->scope)), age->issued_at};
	batch->horizons = lappend(batch->horizons, horizon);
}

/* False if somebody else is changing the row. */
static bool
delete_key(Batch *batch, ItemPointer tid, const Age *age)
{
	if (!store_try_delete(&batch->keys, tid))
		return false;
	if (age->issued_at != UNDATED)
		note_horizon(batch, age);
	return true;
}

static void
begin_batch(Batch *batch)
{
	store_open(&batch->keys, &key_table, RowExclusiveLock);
	batch->now = GetCurrentTimestamp();
	batch->kept_for_good = scopes_kept_for_good();
	batch->horizons = NIL;
}

/* The horizons commit with the deletions: a claim that misses its key is sure to see them. */
static void
end_batch(Batch *batch)
{
	ListCell *cell;

	foreach(cell, batch->horizons)
	{
		const Horizon *horizon = lfirst(cell);

		horizon_raise(horizon->scope, horizon->issued_at);
	}
	store_close(&batch->keys);
}

/* The retention has grown since the key was written: give it a later purge_at, or none. */
static bool
postpone_key(Batch *batch, const StoreScan *scan)
{
	Key key;
	bool replaced;

	key_from_row(&key, &scan->tuple->t_self, scan->values, scan->nulls);
	if (key.result != (Datum) 0)
		key.result = PointerGetDatum(PG_DETOAST_DATUM(key.result));
	key.kept_for_good = scope_is_listed(batch->kept_for_good, key.scope);
	key.lock = lock_id(key.scope, key.key);
	key.locked = key_lock_acquire(LOCK_SPACE_KEY, key.lock, false);

	/* An update would wait for somebody who is deleting the row. */
	replaced = key.locked && store_try_delete(&batch->keys, &key.tid);
	if (replaced)
	{
		ItemPointerSetInvalid(&key.tid);
		key_write(&batch->keys, &key);
	}
	key_release(&key);
	if (key.result != (Datum) 0)
		pfree(DatumGetPointer(key.result));
	return replaced;
}

static bool
purge_brief_keys(void)
{
	/* A run of batches goes on from here, and need not pass the entries that it has killed. */
	static TimestampTz resume_at = DT_NOBEGIN;
	Batch batch;
	ScanKeyData bounds[2];
	StoreScan scan;
	int done = 0;

	if (!retention_begin_purge())
		return false;
	begin_batch(&batch);
	store_key_time(&bounds[0], 0, BTGreaterEqualStrategyNumber, resume_at);
	store_key_time(&bounds[1], 0, BTLessEqualStrategyNumber, batch.now);
	store_scan_begin(&scan, &batch.keys, KEY_BY_PURGE_TIME, NULL, bounds, lengthof(bounds));
	while (done < KEYS_PER_BATCH && store_scan_next(&scan, ForwardScanDirection))
	{
		Age age = age_of(&batch, scan.values, scan.nulls);

		resume_at = DatumGetTimestampTz(scan.values[KEY_PURGE_AT]);
		if (age.expires_at <= batch.now ? delete_key(&batch, &scan.tuple->t_self, &age) : postpone_key(&batch, &scan))
			done++;
	}
	store_scan_end(&scan);
	end_batch(&batch);
	if (done > 0)
		TEST_POINT("keys_purged");
	if (done < KEYS_PER_BATCH)
		resume_at = DT_NOBEGIN;
	return done == KEYS_PER_BATCH;
}

static bool
load_sweep(Sweep *sweep)
{
	SqlResult *found = sql_run_latest("SELECT next_block, next_sweep_at FROM outbox.key_sweep");

	if (found->count > 0)
		*sweep = (Sweep){sql_int8(found, 0, 0), sql_time(found, 0, 1)};
	return found->count > 0;
}

static void
save_sweep(Sweep sweep)
{
	sql_run_latest("INSERT INTO outbox.key_sweep VALUES (true, $1, $2) "
				   "ON CONFLICT (only_row) DO UPDATE SET next_block = $1, next_sweep_at = $2",
				   SQL_INT8(sweep.next_block), SQL_TIME(sweep.next_sweep_at));
}

void
purge_sweep_soon(void)
{
	save_sweep((Sweep){0, DT_NOBEGIN});
}

static void
sweep_row(Batch *batch, Sweep *sweep, TupleTableSlot *row, bool has_writer)
{
	const Datum *values = row->tts_values;
	const bool *nulls = row->tts_isnull;
	Age age;

	slot_getsomeattrs(row, KEY_SCOPE + 1);
	if (nulls[KEY_COMPLETED_AT])
		return;
	age = age_of(batch, values, nulls);
	if (age.expires_at <= batch->now && !has_writer && delete_key(batch, &row->tts_tid, &age))
		return;
	if (nulls[KEY_PURGE_AT] || DatumGetTimestampTz(values[KEY_PURGE_AT]) > age.expires_at)
	{
		TimestampTz worthwhile_at = Max(age.expires_at, batch->now + age.retention / SWEEPS_PER_RETENTION);

		sweep->next_sweep_at = Min(sweep->next_sweep_at, worthwhile_at);
	}
}

/* The snapshot is a dirty one so that keys not yet committed count towards the next sweep. */
static void
sweep_blocks(Batch *batch, Sweep *sweep, BlockNumber count)
{
	Relation heap = batch->keys.heap;
	TupleTableSlot *row = table_slot_create(heap, NULL);
	SnapshotData dirty;
	TableScanDesc scan;

	InitDirtySnapshot(dirty);
	scan = table_beginscan_strat(heap, &dirty, 0, NULL, true, false);
	heap_setscanlimits(scan, (BlockNumber) sweep->next_block, count);
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
		sweep_row(batch, sweep, row, TransactionIdIsValid(row_writer(&dirty)));
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
}

static bool
sweep_keys(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Sweep sweep;
	Batch batch;
	int64 blocks_left;

	if (!retention_begin_purge())
		return false;

	/*
	 * In a database that is being restored, the keys may arrive well before
	 * their retentions.  A brief retention shows that those have arrived.
	 */
	if (!load_sweep(&sweep))
	{
		sweep = (Sweep){0, retention_shortest() < BRIEF_RETENTION ? now : now + BRIEF_RETENTION};
		save_sweep(sweep);
	}
	if (sweep.next_block == 0)
	{
		if (sweep.next_sweep_at > now)
			return false;
		/* No key that is written from now on without a purge_at expires sooner. */
		sweep.next_sweep_at = now + BRIEF_RETENTION;
	}

	begin_batch(&batch);
	blocks_left = (int64) RelationGetNumberOfBlocks(batch.keys.heap) - sweep.next_block;
	if (blocks_left > 0)
		sweep_blocks(&batch, &sweep, (BlockNumber) Min(blocks_left, BLOCKS_PER_BATCH));
	end_batch(&batch);
	sweep.next_block = blocks_left > BLOCKS_PER_BATCH ? sweep.next_block + BLOCKS_PER_BATCH : 0;
	save_sweep(sweep);
	TEST_POINT("keys_swept");
	return sweep.next_block > 0;
}

const MaintenanceTask idempotency_tasks[] = {
	{"purge brief keys", purge_brief_keys, PURGE_PERIOD_MS, false},
	{"sweep keys", sweep_keys, PURGE_PERIOD_MS, false},
	{NULL}};
