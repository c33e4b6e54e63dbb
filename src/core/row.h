/*
 * row.h
 *	  Reading and then writing one row of a table, one transaction at a time.
 *
 * A lock keeps others off the row's key from row_lock() to row_unlock().  From
 * then on the uncommitted write does, so a transaction may change any number of
 * rows without filling the lock table.  Every writer of the table must take part.
 */
#ifndef OUTBOX_ROW_H
#define OUTBOX_ROW_H

#include "core/lock.h"
#include "core/store.h"

typedef struct Row
{
	/* Set these, and zero the rest. */
	Store *store;
	LockSpace space;
	uint64 lock;

	/* A copy of the row; all NULL if there is none. */
	bool exists;
	bool is_own;			/* this transaction had written it */
	bool is_from_statement; /* and did so in the running statement */
	ItemPointerData tid;
	Datum values[STORE_MAX_COLUMNS];
	bool nulls[STORE_MAX_COLUMNS];
} Row;

/*
 * Locks the key and reads its row by a unique index, once no other transaction
 * is changing it.  Without "wait", it is false if one is.  Above READ COMMITTED,
 * a row newer than the snapshot is 40001.
 */
extern bool row_lock(Row *row, int index, ScanKey keys, int nkeys, bool wait);
extern void row_unlock(Row *row);

/* For a KeyProbe that reads several tables: reads the row, or returns the transaction that is changing it. */
extern TransactionId row_probe(Row *row, int index, ScanKey keys, int nkeys);

/* Copies the current row of a scan.  Values that were toasted stay so. */
extern void row_copy(Row *row, const StoreScan *scan);

static inline void
row_set(Row *row, int column, Datum value, bool isnull)
{
	row->values[column] = value;
	row->nulls[column] = isnull;
}

#define row_set_pointer(row, column, value) row_set(row, column, PointerGetDatum(value), (value) == NULL)
#define row_text(row, column) ((row)->nulls[column] ? NULL : DatumGetTextPP((row)->values[column]))

/* Inserts or updates it. */
extern void row_write(Row *row);

#endif
