/*
 * store_write.c
 *	  Writing the extension's tables.
 *
 * A table as the install script made it is written directly.  Once a DBA has
 * added to it, or while REINDEX CONCURRENTLY or pg_repack works on it, the
 * same write becomes a statement, so that the executor serves the additions.
 *
 * One path through ExecSimpleRelationInsert() could serve both cases, but even
 * with all of its state cached, a publish then takes a tenth longer.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "core/sql.h"
#include "core/store.h"
#include "nodes/execnodes.h"
#include "utils/builtins.h"

static inline bool
belongs_in_index(const TableDef *def, int index, const bool *nulls)
{
	return !def->index_is_partial[index] || !nulls[def->index_infos[index]->ii_IndexAttrNumbers[0] - 1];
}

/*
 * Opens the row's indexes first: that may bring an invalidation, and the list must
 * not change between this test and the write.
 */
static bool
can_write_directly(Store *store, const bool *nulls)
{
	if (!store->def->resolved || !store->def->direct)
		return false;
	for (int i = 0; i < store->def->nindexes; i++)
	{
		if (belongs_in_index(store->def, i, nulls) &&
			RelationGetRelid(store_index(store, i)) != store->def->index_oids[i])
			return false;
	}
	return store->def->resolved;
}

/*
 * Trailing NULLs are left off a row, as if their columns had been added later.
 * That saves time in writing and reading it, and often its bitmap of NULLs.
 */
static TupleDesc
columns_to_store(Store *store, const bool *nulls)
{
	TupleDesc all = RelationGetDescr(store->heap);
	TableDef *def = store->def;
	int count = all->natts;

	while (count > 1 && nulls[count - 1] && !TupleDescAttr(all, count - 1)->atthasmissing)
		count--;
	if (def->leading_columns[count] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(def->memory);
		TupleDesc leading = CreateTemplateTupleDesc(count);

		for (int column = 1; column <= count; column++)
			TupleDescCopyEntry(leading, (AttrNumber) column, all, (AttrNumber) column);
		def->leading_columns[count] = leading;
		MemoryContextSwitchTo(caller);
	}
	return def->leading_columns[count];
}

static void
insert_index_entries(Store *store, HeapTuple tuple, const Datum *values, const bool *nulls)
{
	for (int i = 0; i < store->def->nindexes; i++)
	{
		Relation index = store->indexes[i];
		Form_pg_index form;
		Datum entry[INDEX_MAX_KEYS];
		bool entry_nulls[INDEX_MAX_KEYS];

		if (!belongs_in_index(store->def, i, nulls))
			continue;
		form = index->rd_index;
		for (int column = 0; column < form->indnatts; column++)
		{
			entry[column] = values[form->indkey.values[column] - 1];
			entry_nulls[column] = nulls[form->indkey.values[column] - 1];
		}
		index_insert(index, entry, entry_nulls, &tuple->t_self, store->heap,
					 form->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, store->def->index_infos[i]);
	}
}

/* An INSERT, or an UPDATE of the row at tid. */
static ItemPointerData
write_by_statement(Store *store, ItemPointer tid, const Datum *values, const bool *nulls)
{
	int ncolumns = store->def->ncolumns;
	SqlArg args[STORE_MAX_COLUMNS + 1];
	StringInfoData columns;
	StringInfoData params;
	const char *table = quote_qualified_identifier("outbox", store->def->name);
	char *query;
	SqlResult *written;

	initStringInfo(&columns);
	initStringInfo(&params);
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(store->heap), i);

		appendStringInfo(&columns, "%s%s", i > 0 ? ", " : "", quote_identifier(NameStr(column->attname)));
		appendStringInfo(&params, "%s$%d", i > 0 ? ", " : "", i + 1);
		args[i] = SQL_ARG(column->atttypid, values[i], nulls[i]);
	}
	args[ncolumns] = SQL_ARG(TIDOID, PointerGetDatum(tid), tid == NULL);

	if (tid == NULL)
		query = psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s) RETURNING ctid",
						 table, columns.data, params.data);
	else
		query = psprintf("UPDATE %s SET (%s) = ROW(%s) WHERE ctid = $%d RETURNING ctid",
						 table, columns.data, params.data, ncolumns + 1);
	written = sql_run_array(SQL_SNAPSHOT_LATEST, query, args, ncolumns + 1);
	if (written->count != 1)
		ereport(ERROR,
				(errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				 errmsg("a write to table \"outbox.%s\" was suppressed", store->def->name),
				 errhint("A trigger or rule on this table must let every row through.")));
	return *(ItemPointer) DatumGetPointer(sql_datum(written, 0, 0));
}

static bool
delete_by_statement(Store *store, ItemPointer tid)
{
	SqlArg arg = SQL_ARG(TIDOID, PointerGetDatum(tid), false);
	char *query = psprintf("DELETE FROM %s WHERE ctid = $1", quote_qualified_identifier("outbox", store->def->name));

	return sql_run_array(SQL_SNAPSHOT_LATEST, query, &arg, 1)->count == 1;
}

/* An INSERT, or an UPDATE of the row at tid. */
static ItemPointerData
write_row(Store *store, ItemPointer tid, Datum *values, bool *nulls)
{
	HeapTuple tuple;
	ItemPointerData written;

	if (!can_write_directly(store, nulls))
		return write_by_statement(store, tid, values, nulls);

	tuple = heap_form_tuple(columns_to_store(store, nulls), values, nulls);
	if (tid == NULL)
		heap_insert(store->heap, tuple, GetCurrentCommandId(true), 0, NULL);
	else
		compat_heap_update(store->heap, tid, tuple);
	if (!HeapTupleIsHeapOnly(tuple))
		insert_index_entries(store, tuple, values, nulls);
	written = tuple->t_self;
	heap_freetuple(tuple);
	return written;
}

ItemPointerData
store_insert(Store *store, Datum *values, bool *nulls)
{
	return write_row(store, NULL, values, nulls);
}

ItemPointerData
store_update(Store *store, ItemPointer tid, Datum *values, bool *nulls)
{
	/* A command cannot change a row that it wrote itself. */
	CommandCounterIncrement();
	return write_row(store, tid, values, nulls);
}

bool
store_try_delete(Store *store, ItemPointer tid)
{
	TM_FailureData failure;

	CommandCounterIncrement();
	if (!store->def->resolved || !store->def->direct)
		return delete_by_statement(store, tid);
	return heap_delete(store->heap, tid, GetCurrentCommandId(true), InvalidSnapshot, false, &failure, false) == TM_Ok;
}

void
store_delete(Store *store, ItemPointer tid)
{
	if (!store_try_delete(store, tid))
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("could not delete a row of table \"outbox.%s\"", store->def->name),
				 errdetail("Another transaction changed or locked it, or a trigger kept it."),
				 errhint("Retry the transaction.")));
}
