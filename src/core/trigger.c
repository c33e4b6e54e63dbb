/*
 * trigger.c
 *	  Creating, finding and dropping the extension's triggers on users' tables.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "core/access.h"
#include "core/names.h"
#include "core/row_json.h"
#include "core/store.h"
#include "core/trigger.h"
#include "executor/spi.h"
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
				 errmsg("table %s has no stored column %s", quoted_cstring(RelationGetRelationName(table)), quoted_cstring(name)),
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
			return &table->trigdesc->triggers[i];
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
	for (const Trigger *trigger = trigger_find(table, function); trigger != NULL; trigger = trigger_find(table, function))
	{
		char *name = pstrdup(trigger->tgname);

		run_as_caller(psprintf("DROP TRIGGER %s ON %s", quote_identifier(name), qualified_name(table)));
		CommandCounterIncrement();
	}
}
