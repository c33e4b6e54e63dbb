/*
 * trigger_ddl.c
 *	  The event trigger that guards the extension's triggers and keeps their
 *	  arguments in step with renamed columns.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "core/access.h"
#include "core/sql.h"
#include "core/trigger.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

/*
 * Revoking EXECUTE would be simpler, but PostgreSQL checks that privilege when
 * it copies a trigger, so the table's owner could no longer add a partition.
 */
static void
guard_new_triggers(void)
{
	if (access_has(CAP_ADMIN, NULL))
		return;
	if (sql_run_latest("SELECT FROM pg_event_trigger_ddl_commands() c"
					   " JOIN pg_trigger t ON c.classid = t.tableoid AND c.objid = t.oid"
					   " JOIN pg_proc p ON p.oid = t.tgfoid"
					   " WHERE p.pronamespace = 'outbox'::regnamespace")
			->count > 0)
		access_require(CAP_ADMIN, NULL);
}

/* pg_trigger.tgargs holds the arguments one after another, each ending in a zero byte.  NULL if nothing changes. */
static bytea *
rename_in_arguments(const bytea *arguments, const RenameStmt *rename)
{
	static const char *const labels[] = {KEY_LABEL, COLUMN_LABEL};
	const char *end = VARDATA_ANY(arguments) + VARSIZE_ANY_EXHDR(arguments);
	StringInfoData result;
	bool changed = false;

	initStringInfo(&result);
	for (const char *argument = VARDATA_ANY(arguments); argument < end; argument += strlen(argument) + 1)
	{
		const char *renamed = argument;

		for (size_t i = 0; i < lengthof(labels); i++)
		{
			if (strcmp(argument, psprintf("%s%s", labels[i], rename->subname)) == 0)
			{
				renamed = psprintf("%s%s", labels[i], rename->newname);
				changed = true;
			}
		}
		appendBinaryStringInfo(&result, renamed, (int) strlen(renamed) + 1);
	}
	return changed ? (bytea *) cstring_to_text_with_len(result.data, result.len) : NULL;
}

/* The renaming statement holds an exclusive lock on the table.  No SQL command changes a partition's copy of a trigger. */
static void
rename_in_triggers(Oid table, const RenameStmt *rename)
{
	Oid schema = get_namespace_oid("outbox", false);
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	ScanKeyData key;
	SysScanDesc scan;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, 1, &key);
	for (HeapTuple tuple = systable_getnext(scan); tuple != NULL; tuple = systable_getnext(scan))
	{
		int column = Anum_pg_trigger_tgargs;
		bool isnull;
		Datum arguments;

		if (get_func_namespace(((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid) != schema)
			continue;
		arguments = heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull);
		arguments = PointerGetDatum(rename_in_arguments(DatumGetByteaPP(arguments), rename));
		if (arguments == (Datum) 0)
			continue;
		CatalogTupleUpdate(catalog, &tuple->t_self,
						   heap_modify_tuple_by_cols(tuple, RelationGetDescr(catalog), 1, &column, &arguments, &isnull));
		CacheInvalidateRelcacheByRelid(table);
	}
	systable_endscan(scan);
	table_close(catalog, RowExclusiveLock);
}

static void
follow_rename(const RenameStmt *rename)
{
	Oid relation = RangeVarGetRelid(rename->relation, NoLock, true);
	List *tables = NIL;
	ListCell *cell;

	if (!OidIsValid(relation))
		return;
	if (get_rel_relkind(relation) == RELKIND_COMPOSITE_TYPE)
	{
		SqlResult *typed = sql_run_latest("SELECT oid FROM pg_class WHERE reloftype = $1", SQL_OID(get_rel_type_id(relation)));

		for (uint64 i = 0; i < typed->count; i++)
			tables = list_concat_unique_oid(tables, find_all_inheritors(DatumGetObjectId(sql_datum(typed, i, 0)), NoLock, NULL));
	}
	else
		tables = find_all_inheritors(relation, NoLock, NULL);

	/* The name was looked up anew.  Should it now mean a table that still has the column, leave that one alone. */
	foreach(cell, tables)
	{
		if (get_attnum(lfirst_oid(cell), rename->subname) == InvalidAttrNumber)
			rename_in_triggers(lfirst_oid(cell), rename);
	}
}

PG_FUNCTION_INFO_V1(outbox_after_ddl);
Datum
outbox_after_ddl(PG_FUNCTION_ARGS)
{
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._after_ddl() must be called as an event trigger")));
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (IsA(statement, CreateTrigStmt) || IsA(statement, CreateSchemaStmt))
		guard_new_triggers();
	else if (IsA(statement, RenameStmt))
	{
		RenameStmt *rename = (RenameStmt *) statement;

		if (rename->renameType == OBJECT_COLUMN || rename->renameType == OBJECT_ATTRIBUTE)
			follow_rename(rename);
	}
	PG_RETURN_VOID();
}
