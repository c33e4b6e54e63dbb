/*
 * row.c
 *	  Reading and then writing one row of a table, one transaction at a time.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "core/row.h"
#include "core/testing.h"
#include "core/key_lock.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

void
row_copy(Row *row, const StoreScan *scan)
{
	row->exists = true;
	row->is_own = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan->tuple->t_data));
	row->is_from_statement = store_scan_is_from_statement(scan);
	row->tid = scan->tuple->t_self;
	for (int i = 0; i < row->store->def->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(row->store->heap), i);

		row_set(row, i, scan->nulls[i] ? (Datum) 0 : datumCopy(scan->values[i], column->attbyval, column->attlen),
				scan->nulls[i]);
	}
}

typedef struct RowSearch
{
	Row *row;
	int index;
	ScanKey keys;
	int nkeys;
} RowSearch;

TransactionId
row_probe(Row *row, int index, ScanKey keys, int nkeys)
{
	SnapshotData dirty;
	StoreScan scan;
	TransactionId writer = InvalidTransactionId;

	row->exists = row->is_own = row->is_from_statement = false;
	memset(row->nulls, true, sizeof(row->nulls));
	InitDirtySnapshot(dirty);
	store_scan_begin(&scan, row->store, index, &dirty, keys, nkeys);
	if (store_scan_next(&scan, ForwardScanDirection))
	{
		writer = TEST_DISABLED("row_wait") ? InvalidTransactionId : row_writer(&dirty);
		if (!TransactionIdIsValid(writer))
		{
			store_scan_check_serializable(&scan);
			row_copy(row, &scan);
		}
	}
	store_scan_end(&scan);
	return writer;
}

static TransactionId
probe(void *arg)
{
	const RowSearch *search = arg;

	return row_probe(search->row, search->index, search->keys, search->nkeys);
}

bool
row_lock(Row *row, int index, ScanKey keys, int nkeys, bool wait)
{
	if (!key_lock_and_read(row->space, row->lock, probe, &(RowSearch){row, index, keys, nkeys}, wait))
		return false;
	TEST_POINT("row_locked");
	return true;
}

void
row_unlock(Row *row)
{
	key_lock_release(row->space, row->lock);
}

void
row_write(Row *row)
{
	if (row->exists)
		row->tid = store_update(row->store, &row->tid, row->values, row->nulls);
	else
		row->tid = store_insert(row->store, row->values, row->nulls);
	row->exists = true;
}
