/*
 * columns.h
 *	  Reading and writing columns in which one value stands for NULL.
 */
#ifndef OUTBOX_COLUMNS_H
#define OUTBOX_COLUMNS_H

#include "core/store.h"

/* A row to be stored.  Times are int8 here. */
typedef struct NewRow
{
	Datum values[STORE_MAX_COLUMNS];
	bool nulls[STORE_MAX_COLUMNS];
} NewRow;

static inline Datum
column_or(const StoreScan *scan, int column, Datum if_null)
{
	return scan->nulls[column] ? if_null : scan->values[column];
}

static inline int64
column_int8(const StoreScan *scan, int column, int64 if_null)
{
	return scan->nulls[column] ? if_null : DatumGetInt64(scan->values[column]);
}

/* (Datum) 0 is NULL: a NULL pointer, or an int4 that is zero. */
static inline void
column_set(NewRow *row, int column, Datum value)
{
	row->values[column] = value;
	row->nulls[column] = value == (Datum) 0;
}

static inline void
column_set_int8(NewRow *row, int column, int64 value, int64 as_null)
{
	row->values[column] = Int64GetDatum(value);
	row->nulls[column] = value == as_null;
}

#endif
