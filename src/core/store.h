/*
 * store.h
 *	  The extension's tables, reached below the executor.
 *
 * This is for hot paths; cold ones use core/sql.h.  Nothing here checks a
 * capability.  Columns are numbered from 0, in the order of CREATE TABLE.
 */
#ifndef OUTBOX_STORE_H
#define OUTBOX_STORE_H

#include "access/relscan.h"
#include "access/skey.h"
#include "core/compat.h"
#include "core/relation_lock.h"
#include "executor/tuptable.h"
#include "utils/rel.h"

#define STORE_MAX_COLUMNS 32
#define STORE_MAX_INDEXES 5

/*
 * What the code expects of a table in schema outbox.  Define one, not const,
 * for each table, and set only the first three fields.
 */
typedef struct TableDef
{
	const char *name;

	/* The types of its columns as pg_type names them, such as "int8 text _int4". */
	const char *types;

	/*
	 * All of its indexes, on plain columns.  The only predicate that a partial
	 * one may have is that its first column IS NOT NULL.  One that an
	 * update has yet to add is missed only by a scan that needs it.
	 */
	const char *indexes[STORE_MAX_INDEXES];

	/* What was found in this database, until the catalogs change. */
	bool resolved;
	bool direct; /* nobody added an index, trigger, constraint or column */
	Oid oid;
	Oid owner;
	int ncolumns;
	int nindexes;
	Oid index_oids[STORE_MAX_INDEXES];
	bool index_is_partial[STORE_MAX_INDEXES];
	struct IndexInfo *index_infos[STORE_MAX_INDEXES];
	TupleDesc leading_columns[STORE_MAX_COLUMNS + 1]; /* by their number; made when needed */
	RelationLock lock;
	RelationLock index_locks[STORE_MAX_INDEXES];
	MemoryContext memory;
	struct TableDef *next;
	bool listed;
} TableDef;

/* An open table.  Its lock is kept until the transaction ends. */
typedef struct Store
{
	TableDef *def;
	LOCKMODE lockmode;
	Relation heap;
	Relation indexes[STORE_MAX_INDEXES];
} Store;

typedef struct StoreScan
{
	IndexScanDesc scan;
	TupleTableSlot *slot;
	Snapshot registered;

	/* The current row, valid until the next call. */
	Datum *values;
	bool *nulls;
	HeapTuple tuple;
} StoreScan;

/* Raises 25006, naming the SQL function, in a read-only transaction or on a standby. */
extern void require_writable(const char *function);

/* The OID of a relation in schema outbox, which must exist. */
extern Oid store_lookup(const char *name);

/* Whether a table in schema outbox has no pages.  It is a cheap way to skip a query on one that rarely has rows. */
extern bool store_has_no_pages(const char *name);

/* Use AccessShareLock to read and RowExclusiveLock to write. */
extern void store_open(Store *store, TableDef *def, LOCKMODE lockmode);
extern void store_close(Store *store);
extern Relation store_index(Store *store, int index);

/*
 * Writes.  They go through the executor when a DBA has changed the table.
 * Unique indexes are enforced.  To update or delete, the caller holds a lock
 * that keeps other writers off the row; store_try_delete needs none, and is
 * false if another transaction has changed the row or is changing it.
 */
extern ItemPointerData store_insert(Store *store, Datum *values, bool *nulls);
extern ItemPointerData store_update(Store *store, ItemPointer tid, Datum *values, bool *nulls);
extern void store_delete(Store *store, ItemPointer tid);
extern bool store_try_delete(Store *store, ItemPointer tid);

/* Scan keys.  "column" counts the index's columns from 0. */
extern void store_key_int4(ScanKey key, int column, StrategyNumber strategy, int32 value);
extern void store_key_int8(ScanKey key, int column, StrategyNumber strategy, int64 value);
extern void store_key_time(ScanKey key, int column, StrategyNumber strategy, TimestampTz value);

/* Equality only.  A text column must be declared COLLATE "C". */
extern void store_key_text(ScanKey key, int column, const text *value);
extern void store_key_uuid(ScanKey key, int column, const void *value);

/*
 * A B-tree scan.  SnapshotSelf shows what has committed by now and one's own
 * writes; it suits rows that a lock keeps still.  A NULL snapshot takes a
 * fresh MVCC one that shows one's own writes too.
 */
extern void store_scan_begin(StoreScan *scan, Store *store, int index, Snapshot snapshot, ScanKey keys, int nkeys);
extern void store_scan_restart(StoreScan *scan, ScanKey keys, int nkeys);
extern bool store_scan_next(StoreScan *scan, ScanDirection direction);
extern void store_scan_end(StoreScan *scan);

/* Whether this transaction wrote the current row after the running statement began. */
extern bool store_scan_is_from_statement(const StoreScan *scan);

/* Above READ COMMITTED, whether the current row is newer than the transaction's snapshot.  The second raises 40001 if
 * so. */
extern bool store_scan_is_recent(StoreScan *scan);
extern void store_scan_check_serializable(StoreScan *scan);
extern void report_concurrent_update(void) pg_attribute_noreturn();

#endif
