/*
 * store.c
 *	  Opening and reading the extension's tables below the executor.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "core/invalidation.h"
#include "core/store.h"
#include "core/task.h"
#include "core/version.h"
#include "nodes/execnodes.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

/* Every table that this backend has opened. */
static TableDef *known_tables = NULL;

void
require_writable(const char *function)
{
	if (XactReadOnly || RecoveryInProgress())
		ereport(ERROR,
				(errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				 errmsg("cannot execute outbox.%s() in a read-only transaction", function),
				 errhint("Call it in a read-write transaction on the primary.")));
	PreventCommandIfParallelMode(function);

	/* Whatever is written has to be purged one day. */
	task_wake(WORK_ROUTINE, DUE_NOW);
}

static Oid
find_relation(const char *name)
{
	return get_relname_relid(name, get_namespace_oid("outbox", false));
}

static void
report_missing_relation(const char *name)
{
	require_updated_extension();
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_TABLE),
			 errmsg("relation \"outbox.%s\" does not exist", name),
			 errhint("If it was renamed, give it its name back. If a restore is running, let it finish.")));
}

Oid
store_lookup(const char *name)
{
	Oid oid = find_relation(name);

	if (!OidIsValid(oid))
		report_missing_relation(name);
	return oid;
}

bool
store_has_no_pages(const char *name)
{
	Relation table = table_open(store_lookup(name), AccessShareLock);
	bool has_none = RelationGetNumberOfBlocks(table) == 0;

	table_close(table, NoLock);
	return has_none;
}

static void
forget_table(Oid relid)
{
	for (TableDef *def = known_tables; def != NULL; def = def->next)
	{
		if (!OidIsValid(relid) || def->oid == relid)
			def->resolved = false;
	}
}

static void
watch_table(TableDef *def)
{
	watch_relations(forget_table);
	def->memory = AllocSetContextCreate(TopMemoryContext, "outbox table", ALLOCSET_SMALL_SIZES);
	def->next = known_tables;
	def->listed = true;
	known_tables = def;
}

static bool
has_type(Form_pg_attribute column, const char *name, size_t length)
{
	return !column->attisdropped &&
		   column->atttypid == GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(pnstrdup(name, length)),
											   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));
}

/* Returns the number of columns that the code knows.  It would misread a column of another type. */
static int
check_shape(const TableDef *def, Relation heap)
{
	TupleDesc columns = RelationGetDescr(heap);
	bool usable = heap->rd_rel->relam == HEAP_TABLE_AM_OID;
	int count = 0;

	for (const char *type = def->types; usable && *type != '\0'; count++)
	{
		size_t length = strcspn(type, " ");

		usable = count < columns->natts && has_type(TupleDescAttr(columns, count), type, length);
		type += length + strspn(type + length, " ");
	}
	if (usable)
		return count;
	require_updated_extension();
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("table \"outbox.%s\" is not as the extension made it", def->name),
			 errhint("It must be a heap table with all of its original columns, of their original types.")));
}

/* The extension's own check only notices a restore; see maintenance/obstacle.sql. */
static bool
has_added_check(const TupleConstr *constraints)
{
	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		if (strcmp(constraints->check[i].ccname, "holds_off_worker") != 0)
			return true;
	}
	return false;
}

/* Would the executor do nothing for a write but store the row and index it? */
static bool
is_unadorned(const TableDef *def, Relation heap)
{
	TupleDesc columns = RelationGetDescr(heap);
	List *indexes = RelationGetIndexList(heap);
	bool plain = list_length(indexes) == def->nindexes && columns->natts == def->ncolumns &&
				 heap->trigdesc == NULL && heap->rd_rules == NULL && !has_added_check(columns->constr);

	for (int i = 0; plain && i < def->nindexes; i++)
		plain = list_member_oid(indexes, def->index_oids[i]);
	list_free(indexes);
	return plain;
}

static void
describe_table(TableDef *def, Relation heap)
{
	def->ncolumns = check_shape(def, heap);
	memset(def->leading_columns, 0, sizeof(def->leading_columns));
	MemoryContextReset(def->memory);
	def->owner = heap->rd_rel->relowner;
	for (def->nindexes = 0; def->nindexes < STORE_MAX_INDEXES && def->indexes[def->nindexes] != NULL; def->nindexes++)
	{
		int i = def->nindexes;
		Relation index;
		MemoryContext caller;

		def->index_oids[i] = extension_is_updated() ? store_lookup(def->indexes[i]) : find_relation(def->indexes[i]);
		if (!OidIsValid(def->index_oids[i]))
			continue;
		index = index_open(def->index_oids[i], AccessShareLock);
		caller = MemoryContextSwitchTo(def->memory);
		def->index_infos[i] = BuildIndexInfo(index);
		MemoryContextSwitchTo(caller);
		def->index_is_partial[i] = def->index_infos[i]->ii_Predicate != NIL;
		index_close(index, AccessShareLock);
	}
	def->direct = is_unadorned(def, heap);
}

/* Locks the table, and describes it again until no invalidation arrives meanwhile. */
static void
resolve_table(TableDef *def, LOCKMODE lockmode)
{
	if (!def->listed)
		watch_table(def);
	while (!def->resolved)
	{
		def->oid = store_lookup(def->name);
		def->resolved = true;
		PG_TRY();
		{
			LockRelationOid(def->oid, lockmode);
			if (def->resolved)
			{
				Relation heap = table_open(def->oid, NoLock);

				describe_table(def, heap);
				table_close(heap, NoLock);
			}
		}
		PG_CATCH();
		{
			def->resolved = false;
			PG_RE_THROW();
		}
		PG_END_TRY();
	}
}

void
store_open(Store *store, TableDef *def, LOCKMODE lockmode)
{
	/* Taking the lock reads pending invalidations, which may unresolve it. */
	if (def->resolved)
		lock_relation_once(&def->lock, def->oid, lockmode);
	if (!def->resolved)
		resolve_table(def, lockmode);
	*store = (Store){.def = def, .lockmode = lockmode, .heap = table_open(def->oid, NoLock)};
}

void
store_close(Store *store)
{
	for (int i = 0; i < STORE_MAX_INDEXES; i++)
	{
		if (store->indexes[i] != NULL)
			index_close(store->indexes[i], NoLock);
	}
	table_close(store->heap, NoLock);
}

Relation
store_index(Store *store, int index)
{
	if (store->indexes[index] == NULL)
	{
		Oid oid = store->def->index_oids[index];

		if (!OidIsValid(oid))
			report_missing_relation(store->def->indexes[index]);
		lock_relation_once(&store->def->index_locks[index], oid, store->lockmode);
		store->indexes[index] = index_open(oid, NoLock);
	}
	return store->indexes[index];
}

/* Looking a comparison function up costs as much as a probe, so each is kept. */
static void
init_key(ScanKey key, int column, StrategyNumber strategy, FmgrInfo *function, Oid function_oid, Datum value)
{
	if (!OidIsValid(function->fn_oid))
		fmgr_info_cxt(function_oid, function, TopMemoryContext);
	ScanKeyEntryInitializeWithInfo(key, 0, (AttrNumber) (column + 1), strategy, InvalidOid, C_COLLATION_OID, function,
								   value);
}

void
store_key_int4(ScanKey key, int column, StrategyNumber strategy, int32 value)
{
	static const Oid oids[] = {InvalidOid, F_INT4LT, F_INT4LE, F_INT4EQ, F_INT4GE, F_INT4GT};
	static FmgrInfo functions[lengthof(oids)];

	init_key(key, column, strategy, &functions[strategy], oids[strategy], Int32GetDatum(value));
}

void
store_key_int8(ScanKey key, int column, StrategyNumber strategy, int64 value)
{
	static const Oid oids[] = {InvalidOid, F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE, F_INT8GT};
	static FmgrInfo functions[lengthof(oids)];

	init_key(key, column, strategy, &functions[strategy], oids[strategy], Int64GetDatum(value));
}

void
store_key_time(ScanKey key, int column, StrategyNumber strategy, TimestampTz value)
{
	/* A time is an int8 and compares as one. */
	store_key_int8(key, column, strategy, value);
}

void
store_key_text(ScanKey key, int column, const text *value)
{
	static FmgrInfo function;

	init_key(key, column, BTEqualStrategyNumber, &function, F_TEXTEQ, PointerGetDatum(value));
}

void
store_key_uuid(ScanKey key, int column, const void *value)
{
	static FmgrInfo function;

	init_key(key, column, BTEqualStrategyNumber, &function, F_UUID_EQ, PointerGetDatum(value));
}

void
store_scan_begin(StoreScan *scan, Store *store, int index, Snapshot snapshot, ScanKey keys, int nkeys)
{
	scan->registered = NULL;
	if (snapshot == NULL)
	{
		CommandCounterIncrement();
		snapshot = scan->registered = RegisterSnapshot(GetLatestSnapshot());
	}
	scan->slot = NULL;
	scan->scan = compat_index_beginscan(store->heap, store_index(store, index), snapshot, nkeys);
	index_rescan(scan->scan, keys, nkeys, NULL, 0);
}

void
store_scan_restart(StoreScan *scan, ScanKey keys, int nkeys)
{
	index_rescan(scan->scan, keys, nkeys, NULL, 0);
}

bool
store_scan_next(StoreScan *scan, ScanDirection direction)
{
	while (index_getnext_tid(scan->scan, direction) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		/* Made late, since a probe for a new key finds nothing. */
		if (scan->slot == NULL)
			scan->slot = table_slot_create(scan->scan->heapRelation, NULL);
		if (index_fetch_heap(scan->scan, scan->slot))
		{
			/* One version of a row is enough, also under a snapshot that could show two. */
			scan->scan->xs_heap_continue = false;
			slot_getallattrs(scan->slot);
			scan->values = scan->slot->tts_values;
			scan->nulls = scan->slot->tts_isnull;
			scan->tuple = ExecFetchSlotHeapTuple(scan->slot, false, NULL);
			return true;
		}
	}
	return false;
}

void
store_scan_end(StoreScan *scan)
{
	if (scan->slot != NULL)
		ExecDropSingleTupleTableSlot(scan->slot);
	index_endscan(scan->scan);
	if (scan->registered != NULL)
		UnregisterSnapshot(scan->registered);
}

bool
store_scan_is_recent(StoreScan *scan)
{
	HeapTupleHeader row = scan->tuple->t_data;

	return IsolationUsesXactSnapshot() && !HeapTupleHeaderXminFrozen(row) &&
		   !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(row)) &&
		   XidInMVCCSnapshot(HeapTupleHeaderGetRawXmin(row), GetTransactionSnapshot());
}

bool
store_scan_is_from_statement(const StoreScan *scan)
{
	HeapTupleHeader row = scan->tuple->t_data;

	return !HeapTupleHeaderXminCommitted(row) && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(row)) &&
		   ActiveSnapshotSet() && HeapTupleHeaderGetCmin(row) >= GetActiveSnapshot()->curcid;
}

void
report_concurrent_update(void)
{
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent update"),
			 errhint("Retry the transaction.")));
}

void
store_scan_check_serializable(StoreScan *scan)
{
	if (store_scan_is_recent(scan))
		report_concurrent_update();
}
