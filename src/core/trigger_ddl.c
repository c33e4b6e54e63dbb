/*
 * trigger_ddl.c
 *	  The event trigger that guards the extension's triggers and keeps their
 *	  arguments in step with renamed columns.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "core/access.h"
#include "core/sql.h"
#include "core/trigger.h"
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

static void
rename_in_arguments(Relation table, const Trigger *trigger, const RenameStmt *rename)
{
	static const char *const labels[] = {KEY_LABEL, COLUMN_LABEL};
	List *arguments = trigger_arguments(trigger, "");
	bool changed = false;
	ListCell *cell;

	foreach(cell, arguments)
	{
		for (size_t i = 0; i < lengthof(labels); i++)
		{
			if (strcmp(lfirst(cell), psprintf("%s%s", labels[i], rename->subname)) == 0)
			{
				lfirst(cell) = psprintf("%s%s", labels[i], rename->newname);
				changed = true;
			}
		}
	}
	if (changed)
		trigger_set_arguments(table, trigger, arguments);
}

/* A partition's copy of a trigger changes with the original. */
static void
rename_in_triggers(Oid oid, const RenameStmt *rename)
{
	Oid schema = get_namespace_oid("outbox", false);
	Relation table = relation_open(oid, NoLock);
	const TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (!trigger->tgisclone && get_func_namespace(trigger->tgfoid) == schema)
			rename_in_arguments(table, trigger, rename);
	}
	relation_close(table, NoLock);
}

static void
follow_rename(const RenameStmt *rename)
{
	Oid relation = RangeVarGetRelid(rename->relation, AccessShareLock, true);
	List *tables = OidIsValid(relation) ? tables_sharing_columns(relation, AccessShareLock) : NIL;
	ListCell *cell;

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
	Node *statement = event_trigger_firing(fcinfo, "_after_ddl")->parsetree;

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
