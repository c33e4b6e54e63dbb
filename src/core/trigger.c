/*
 * trigger.c
 *	  Creating, finding and dropping the extension's triggers on users' tables.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "core/access.h"
#include "core/citus.h"
#include "core/names.h"
#include "core/row_json.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/trigger.h"
#include "executor/spi.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

static void
require_owned_table(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	Form_pg_class form;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("table with OID %u does not exist", table),
				 errhint("Give the table's name.")));
	form = (Form_pg_class) GETSTRUCT(tuple);
	if ((form->relkind != RELKIND_RELATION && form->relkind != RELKIND_PARTITIONED_TABLE) ||
		IsCatalogRelationOid(table) || form->relnamespace == get_namespace_oid("outbox", false))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s is not a user's table", quoted_cstring(NameStr(form->relname))),
				 errhint("Name a table or a partitioned table outside the schemas outbox and pg_catalog.")));
	if (!has_privs_of_role(GetUserId(), form->relowner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be owner of table %s", quoted_cstring(NameStr(form->relname))),
				 errhint("Use a role that owns the table and has the admin capability.")));
	ReleaseSysCache(tuple);
}

Relation
trigger_open_table(Oid table, const char *function)
{
	access_require(CAP_ADMIN, NULL);
	require_writable(function);

	/* Before the lock, so that nobody locks another's table, and again for what changed during the wait. */
	require_owned_table(table);

	/* This mode lets writers go on, so set-up that is repeated at each deployment stops nobody. */
	LockRelationOid(table, ShareUpdateExclusiveLock);
	require_owned_table(table);
	return relation_open(table, NoLock);
}

int
trigger_require_column(Relation table, const char *name)
{
	int index = row_column_index(RelationGetDescr(table), name);

	if (index < 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("table %s has no stored column %s", quoted_cstring(RelationGetRelationName(table)),
						quoted_cstring(name)),
				 errhint("Give the name as pg_attribute shows it: in the same letter case, and without quotes.")));
	return index;
}

const Trigger *
trigger_find(Relation table, const char *function)
{
	Oid oid = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(function),
							  PointerGetDatum(buildoidvector(NULL, 0)),
							  ObjectIdGetDatum(get_namespace_oid("outbox", false)));

	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		if (table->trigdesc->triggers[i].tgfoid == oid)
			return &CopyTriggerDesc(table->trigdesc)->triggers[i];
	}
	return NULL;
}

static List *
sorted_set(const List *strings)
{
	char **sorted = palloc(sizeof(char *) * list_length(strings));
	List *result = NIL;

	for (int i = 0; i < list_length(strings); i++)
		sorted[i] = list_nth(strings, i);
	qsort(sorted, list_length(strings), sizeof(char *), pg_qsort_strcmp);
	for (int i = 0; i < list_length(strings); i++)
	{
		if (i == 0 || strcmp(sorted[i], sorted[i - 1]) != 0)
			result = lappend(result, makeString(sorted[i]));
	}
	return result;
}

bool
trigger_has_arguments(const Trigger *trigger, const List *arguments)
{
	return equal(sorted_set(trigger_arguments(trigger, "")), sorted_set(arguments));
}

List *
trigger_arguments(const Trigger *trigger, const char *label)
{
	size_t length = strlen(label);
	List *values = NIL;

	for (int i = 0; i < trigger->tgnargs; i++)
	{
		if (strncmp(trigger->tgargs[i], label, length) == 0)
			values = lappend(values, pstrdup(trigger->tgargs[i] + length));
	}
	return values;
}

static char *
qualified_name(Relation table)
{
	return quote_qualified_identifier(get_namespace_name(RelationGetNamespace(table)), RelationGetRelationName(table));
}

/* As a statement, so that the usual checks apply and tools that follow DDL see it. */
static void
run_as_caller(const char *statement)
{
	SPI_connect();
	if (SPI_execute(statement, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run \"%s\"", statement);
	SPI_finish();
}

void
trigger_create(Relation table, const char *name, const char *when, const char *level,
			   const char *function, const List *arguments)
{
	StringInfoData statement;

	citus_prepare_for_trigger(table);
	initStringInfo(&statement);
	appendStringInfo(&statement, "CREATE TRIGGER %s %s ON %s FOR EACH %s EXECUTE FUNCTION outbox.%s(",
					 quote_identifier(name), when, qualified_name(table), level, function);
	for (int i = 0; i < list_length(arguments); i++)
		appendStringInfo(&statement, "%s%s", i == 0 ? "" : ", ", quote_literal_cstr(list_nth(arguments, i)));
	appendStringInfoChar(&statement, ')');
	run_as_caller(statement.data);
}

void
trigger_drop(Relation table, const char *function)
{
	const Trigger *trigger;

	while ((trigger = trigger_find(table, function)) != NULL)
	{
		run_as_caller(psprintf("DROP TRIGGER %s ON %s", quote_identifier(trigger->tgname), qualified_name(table)));
		CommandCounterIncrement();
	}
}

void
trigger_define(Oid table, CreateTrigStmt *statement, const char *source, char firing)
{
	(void) CreateTriggerFiringOn(statement, source, table, InvalidOid, InvalidOid, InvalidOid, InvalidOid, InvalidOid,
								 NULL, false, false, firing);
	CommandCounterIncrement();
}

void
trigger_set_arguments(Relation table, const Trigger *trigger, const List *arguments)
{
	char *source = TextDatumGetCString(DirectFunctionCall1(pg_get_triggerdef, ObjectIdGetDatum(trigger->tgoid)));
	RawStmt *parsed = linitial_node(RawStmt, raw_parser(source, RAW_PARSE_DEFAULT));
	CreateTrigStmt *statement = castNode(CreateTrigStmt, parsed->stmt);

	/* Replacing a trigger gives its firing mode to all of its copies, so those that differ are set back afterwards. */
	SqlResult *restores = sql_run_latest(
		"SELECT format('ALTER TABLE ONLY %s %s TRIGGER %I', relid, CASE tgenabled WHEN 'D' THEN 'DISABLE'"
		"   WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE' END, tgname)"
		" FROM pg_partition_tree($1) JOIN pg_trigger ON tgrelid = relid WHERE tgname = $2 AND tgenabled <> $3",
		SQL_OID(RelationGetRelid(table)), SQL_CSTRING(trigger->tgname),
		SQL_ARG(CHAROID, CharGetDatum(trigger->tgenabled), false));

	statement->replace = true;
	statement->args = NIL;
	for (int i = 0; i < list_length(arguments); i++)
		statement->args = lappend(statement->args, makeString(list_nth(arguments, i)));
	trigger_define(RelationGetRelid(table), statement, source, trigger->tgenabled);
	for (uint64 i = 0; i < restores->count; i++)
		run_as_caller(sql_cstring(restores, i, 0));
}

List *
tables_sharing_columns(Oid relation, LOCKMODE lockmode)
{
	List *tables = NIL;
	SqlResult *typed;

	if (get_rel_relkind(relation) != RELKIND_COMPOSITE_TYPE)
	{
		LockRelationOid(relation, lockmode);
		return find_all_inheritors(relation, lockmode, NULL);
	}
	typed = sql_run_latest("SELECT oid FROM pg_class WHERE reloftype = $1", SQL_OID(get_rel_type_id(relation)));
	for (uint64 i = 0; i < typed->count; i++)
	{
		Oid table = DatumGetObjectId(sql_datum(typed, i, 0));

		LockRelationOid(table, lockmode);
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(table)))
			tables = list_concat_unique_oid(tables, find_all_inheritors(table, lockmode, NULL));
	}
	return tables;
}

const EventTriggerData *
event_trigger_firing(FunctionCallInfo fcinfo, const char *function)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox.%s() must be called as an event trigger", function)));
	return (const EventTriggerData *) fcinfo->context;
}
