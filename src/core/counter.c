/*
 * counter.c
 *	  A number for each name and key, which one transaction at a time may change.
 *
 * A row updated in place leaves a chain of versions that each later call must
 * walk, as long as its own transaction or any older snapshot lasts.  So the row
 * is replaced under a higher revision, and a backward scan meets it first.
 */
#include "postgres.h"

#include "core/citus.h"
#include "core/counter.h"
#include "core/key_lock.h"
#include "utils/snapmgr.h"

/* Reads the newest row, and returns the transaction that is still writing it, if any. */
static TransactionId
probe(void *arg)
{
	Counter *counter = arg;
	SnapshotData dirty;
	ScanKeyData keys[2];
	StoreScan scan;
	TransactionId writer = InvalidTransactionId;

	counter->revision = counter->value = 0;
	counter->is_recent = counter->is_from_statement = false;
	InitDirtySnapshot(dirty);
	store_key_text(&keys[0], 0, counter->name);
	store_key_text(&keys[1], 1, counter->key);
	store_scan_begin(&scan, &counter->store, 0, &dirty, keys, lengthof(keys));
	if (store_scan_next(&scan, BackwardScanDirection))
	{
		writer = row_writer(&dirty);
		counter->revision = DatumGetInt64(scan.values[COUNTER_REVISION]);
		counter->value = DatumGetInt64(scan.values[COUNTER_VALUE]);
		counter->tid = scan.tuple->t_self;
		counter->is_recent = store_scan_is_recent(&scan);
		counter->is_from_statement = store_scan_is_from_statement(&scan);
	}
	store_scan_end(&scan);
	return writer;
}

void
counter_open(Counter *counter, TableDef *table, LockSpace space, const text *name, const text *key)
{
	*counter = (Counter){.name = name, .key = key, .space = space, .lock = lock_id(name, key)};
	citus_require_coordinator("versions");
	store_open(&counter->store, table, RowExclusiveLock);
	(void) key_lock_and_read(space, counter->lock, probe, counter, true);
}

void
counter_set(Counter *counter, int64 value)
{
	Datum values[COUNTER_COLUMNS] = {
		[COUNTER_REVISION] = Int64GetDatum(counter->revision + 1),
		[COUNTER_VALUE] = Int64GetDatum(value),
		[COUNTER_NAME] = PointerGetDatum(counter->name),
		[COUNTER_KEY] = PointerGetDatum(counter->key)};
	bool nulls[COUNTER_COLUMNS] = {false};

	/* The caller could not see what the transaction that set it did. */
	if (counter->is_recent)
		report_concurrent_update();
	if (counter->revision > 0)
		store_delete(&counter->store, &counter->tid);
	if (value != 0)
		(void) store_insert(&counter->store, values, nulls);
	counter->value = value;
}

void
counter_close(Counter *counter)
{
	key_lock_release(counter->space, counter->lock);
	store_close(&counter->store);
}
