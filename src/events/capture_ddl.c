/*
 * capture_ddl.c
 *	  Keeping a table's capture complete and safe as the table changes.
 *
 * The row trigger holds all of a capture's settings, and the server copies it
 * to every partition.  It does not copy a TRUNCATE trigger, so the event
 * triggers here add one wherever a row trigger for DELETE appears.  That also
 * completes the tables in a dump of a release that had no TRUNCATE triggers.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "core/names.h"
#include "core/sql.h"
#include "events/capture_ddl.h"
#include "events/capture_plan.h"
#include "utils/lsyscache.h"

#define TRUNCATE_TRIGGER "_outbox_capture_truncate"

/*
 * This is no SQL statement, since only an admin may name the function in one,
 * and any owner may add a partition.  The trigger fires in every replication
 * role, and then does what the row trigger would.
 */
static void
create_truncate_trigger(Oid table)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);

	statement->trigname = TRUNCATE_TRIGGER;
	statement->funcname = list_make2(makeString("outbox"), makeString(TRUNCATE_FUNCTION));
	statement->timing = TRIGGER_TYPE_BEFORE;
	statement->events = TRIGGER_TYPE_TRUNCATE;
	trigger_define(table, statement, NULL, TRIGGER_FIRES_ALWAYS);
}

static void
sync_truncate_trigger(Relation table)
{
	const Trigger *row_trigger = trigger_find(table, CHANGE_FUNCTION);
	const Trigger *existing = trigger_find(table, TRUNCATE_FUNCTION);
	bool wanted = row_trigger != NULL && TRIGGER_FOR_DELETE(row_trigger->tgtype);

	if (wanted && existing == NULL)
		create_truncate_trigger(RelationGetRelid(table));
	else if (!wanted && existing != NULL)
	{
		performDeletion(&(ObjectAddress){TriggerRelationId, existing->tgoid, 0}, DROP_RESTRICT, 0);
		CommandCounterIncrement();
	}
}

void
capture_sync_truncate_triggers(Oid table)
{
	List *tables = list_make1_oid(table);
	ListCell *cell;

	CommandCounterIncrement();
	if (get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE)
		tables = find_all_inheritors(table, AccessShareLock, NULL);
	foreach(cell, tables)
	{
		Relation relation = relation_open(lfirst_oid(cell), AccessShareLock);

		if (relation->rd_rel->relkind == RELKIND_RELATION)
			sync_truncate_trigger(relation);
		relation_close(relation, NoLock);
	}
}

bool
capture_table_is_restricted(Oid table)
{
	SqlResult *found = sql_run_latest(
		"SELECT FROM pg_class c"
		" WHERE oid IN (SELECT $1 UNION SELECT relid::oid FROM pg_partition_tree($1)"
		"               UNION SELECT relid::oid FROM pg_partition_ancestors($1))"
		" AND (relrowsecurity OR EXISTS ("
		"   SELECT FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped AND cardinality(attacl) > 0))",
		SQL_OID(table));

	return found->count > 0;
}

/* Makes a capture of all columns into one of the columns that the table has now. */
static void
name_present_columns(Relation table, const Trigger *trigger)
{
	List *arguments = trigger_arguments(trigger, "");
	int count;
	const RowColumn *columns = row_columns(RelationGetDescr(table), NIL, &count);

	/* An empty list would mean all columns again. */
	if (count == 0)
		arguments = lappend(arguments, COLUMN_LABEL);
	for (int i = 0; i < count; i++)
		arguments = lappend(arguments, psprintf(COLUMN_LABEL "%s", columns[i].name));
	trigger_set_arguments(table, trigger, arguments);
	ereport(NOTICE,
			(errmsg("columns that are added to table %s are not captured",
					quoted_cstring(RelationGetRelationName(table))),
			 errdetail("The table has row security or column grants, which do not apply to its events."),
			 errhint("To capture them, call outbox.uncapture(), then outbox.capture() with a list of columns.")));
}

static bool
has_command(const AlterTableStmt *statement, AlterTableType type)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		if (lfirst_node(AlterTableCmd, cell)->subtype == type)
			return true;
	}
	return false;
}

/* A table may have been restricted after it was captured.  Its new columns must not reach the subscribers. */
static void
before_adding_columns(AlterTableStmt *statement)
{
	/* These are the checks and the locks with which the statement itself is about to begin. */
	Oid altered = AlterTableLookupRelation(statement, AccessExclusiveLock);
	List *tables = OidIsValid(altered) ? tables_sharing_columns(altered, AccessExclusiveLock) : NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		Relation table = relation_open(lfirst_oid(cell), NoLock);
		const Trigger *trigger = trigger_find(table, CHANGE_FUNCTION);

		if (trigger != NULL && !trigger->tgisclone && trigger_arguments(trigger, COLUMN_LABEL) == NIL &&
			(has_command(statement, AT_EnableRowSecurity) || capture_table_is_restricted(lfirst_oid(cell))))
			name_present_columns(table, trigger);
		relation_close(table, NoLock);
	}
}

static bool
creates_trigger_on(const Node *statement, const char *function)
{
	return IsA(statement, CreateTrigStmt) &&
		   strcmp(strVal(llast(((const CreateTrigStmt *) statement)->funcname)), function) == 0;
}

static void
before_ddl(Node *statement)
{
	if (IsA(statement, AlterTableStmt) && has_command((AlterTableStmt *) statement, AT_AddColumn))
		before_adding_columns((AlterTableStmt *) statement);

	/* A restore creates both triggers, and the row trigger may already have brought this one. */
	if (creates_trigger_on(statement, TRUNCATE_FUNCTION))
		((CreateTrigStmt *) statement)->replace = true;
}

/* Those that the statement created, or created a trigger on. */
static void
sync_new_tables(void)
{
	SqlResult *tables = sql_run_latest("SELECT coalesce(t.tgrelid, c.objid) FROM pg_event_trigger_ddl_commands() c"
									   " LEFT JOIN pg_trigger t ON c.classid = t.tableoid AND c.objid = t.oid"
									   " WHERE c.object_type IN ('table', 'trigger')");

	for (uint64 i = 0; i < tables->count; i++)
		capture_sync_truncate_triggers(DatumGetObjectId(sql_datum(tables, i, 0)));
}

static void
after_ddl(Node *statement)
{
	if (IsA(statement, CreateSchemaStmt) || creates_trigger_on(statement, CHANGE_FUNCTION) ||
		(IsA(statement, CreateStmt) && ((CreateStmt *) statement)->partbound != NULL))
		sync_new_tables();
	else if (IsA(statement, AlterTableStmt))
	{
		/* A command that attaches or detaches a partition stands alone in its statement. */
		const Node *command = linitial_node(AlterTableCmd, ((AlterTableStmt *) statement)->cmds)->def;
		Oid partition = InvalidOid;

		if (command != NULL && IsA(command, PartitionCmd))
			partition = RangeVarGetRelid(((const PartitionCmd *) command)->name, AccessShareLock, true);
		if (OidIsValid(partition))
			capture_sync_truncate_triggers(partition);
	}
}

PG_FUNCTION_INFO_V1(outbox_capture_ddl);
Datum
outbox_capture_ddl(PG_FUNCTION_ARGS)
{
	const EventTriggerData *firing = event_trigger_firing(fcinfo, "_capture_ddl");

	if (strcmp(firing->event, "ddl_command_start") == 0)
		before_ddl(firing->parsetree);
	else
		after_ddl(firing->parsetree);
	PG_RETURN_VOID();
}
