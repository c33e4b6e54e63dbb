/*
 * capture.c
 *	  Putting a capture trigger on a table, and taking it off.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_proc.h"
#include "core/args.h"
#include "core/names.h"
#include "core/sql.h"
#include "events/capture_ddl.h"
#include "events/capture_plan.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

/*
 * Triggers fire in the order of their names.  This one comes early, so that a
 * change which another trigger makes to the row is published after its cause.
 */
#define TRIGGER_NAME "_outbox_capture"

static const char *const operation_names[] = {"insert", "update", "delete", NULL};
static const char *const outbox_column_names[OUTBOX_COLUMNS] = {
	"id", "aggregatetype", "aggregateid", "type", "payload"};

static void
report_empty(const char *name, const char *hint)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("%s must not be empty", name),
			 errhint("%s", hint)));
}

static char *
check_column_name(Datum value, const char *name)
{
	char *column = NameStr(*DatumGetName(value));

	if (column[0] == '\0')
		report_empty(name, "Give the name of a column.");
	return column;
}

/* NIL stands for all of them. */
static List *
arg_columns(FunctionCallInfo fcinfo, int n)
{
	List *columns = NIL;
	Datum *names;
	int count;

	if (PG_ARGISNULL(n))
		return NIL;
	names = arg_array(fcinfo, n, "columns", &count);
	if (count == 0)
		report_empty("columns", "Leave the argument out to capture every column.");
	for (int i = 0; i < count; i++)
		columns = lappend(columns, check_column_name(names[i], "a name in columns"));
	return columns;
}

/* As CREATE TRIGGER has them, in one order and without repeats. */
static char *
arg_operations(FunctionCallInfo fcinfo, int n)
{
	bool wanted[lengthof(operation_names)] = {0};
	int count;
	Datum *words = arg_array(fcinfo, n, "operations", &count);
	StringInfoData clause;

	if (count == 0)
		report_empty("operations", "Name at least one of insert, update and delete.");
	for (int i = 0; i < count; i++)
		wanted[check_choice(words[i], "operations", operation_names)] = true;
	initStringInfo(&clause);
	for (int i = 0; operation_names[i] != NULL; i++)
	{
		if (wanted[i])
			appendStringInfo(&clause, "%s%s", clause.len > 0 ? " or " : "", operation_names[i]);
	}
	return clause.data;
}

static void
report_already_captured(Relation table, const Trigger *trigger)
{
	StringInfoData settings;

	initStringInfo(&settings);
	for (int i = 0; i < trigger->tgnargs; i++)
		appendStringInfo(&settings, "%s%s", i > 0 ? ", " : "", quoted_cstring(trigger->tgargs[i]));
	ereport(ERROR,
			(errcode(ERRCODE_DUPLICATE_OBJECT),
			 errmsg("table %s is already captured with other settings", quoted_cstring(RelationGetRelationName(table))),
			 errdetail("Its trigger has the arguments %s.", settings.data),
			 errhint("Call outbox.uncapture() first, in the same transaction so that no change is missed.")));
}

static void
refuse_trigger(Relation table, const char *function)
{
	const Trigger *trigger = trigger_find(table, function);

	if (trigger != NULL)
		report_already_captured(table, trigger);
}

static char *
column_argument(Relation table, const char *label, const char *column)
{
	(void) trigger_require_column(table, column);
	return psprintf("%s%s", label, column);
}

/* Subscribers of the other table would get this one's rows, and nobody has said that they may. */
static void
refuse_taken_topic(Oid capture_function, const char *topic)
{
	SqlResult *others;

	/* One at a time, so that two transactions cannot both find the topic free. */
	LockDatabaseObject(ProcedureRelationId, capture_function, 0, ShareUpdateExclusiveLock);
	others = sql_run_latest("SELECT tgrelid::regclass::text FROM pg_trigger"
							" WHERE tgfoid = 'outbox._capture_change'::regproc AND tgparentid = 0"
							" AND position(convert_to($1, getdatabaseencoding()) || decode('00', 'hex') IN tgargs) = 1"
							" ORDER BY 1 LIMIT 1",
							SQL_CSTRING(psprintf(TOPIC_LABEL "%s", topic)));
	if (others->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("the default topic %s belongs to another table", quoted_cstring(topic)),
				 errdetail("Table %s is captured under it.", sql_cstring(others, 0, 0)),
				 errhint("Give a topic. To share this one on purpose, give it by name.")));
}

static void
refuse_restricted_table(Relation table)
{
	if (capture_table_is_restricted(RelationGetRelid(table)))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("columns must be named to capture table %s", quoted_cstring(RelationGetRelationName(table))),
				 errdetail("The table has row security or column grants, which do not apply to its events."),
				 errhint("List in \"columns\" those that every subscriber of the topic may read, in every row.")));
}

PG_FUNCTION_INFO_V1(outbox_capture);
Datum
outbox_capture(PG_FUNCTION_ARGS)
{
	Oid source = DatumGetObjectId(arg_required(fcinfo, 0, "source"));
	text *topic = arg_name_or_null(fcinfo, 1, "topic");
	char *key = PG_ARGISNULL(2) ? NULL : check_column_name(PG_GETARG_DATUM(2), "key_column");
	List *columns = arg_columns(fcinfo, 3);
	char *operations = arg_operations(fcinfo, 4);
	Relation table = trigger_open_table(source, "capture");
	char *topic_name = topic != NULL ? text_to_cstring(topic) : pstrdup(RelationGetRelationName(table));
	List *arguments = list_make2(psprintf(TOPIC_LABEL "%s", topic_name), psprintf("on=%s", operations));
	const Trigger *trigger;
	ListCell *cell;

	if (key != NULL)
		arguments = lappend(arguments, column_argument(table, KEY_LABEL, key));
	foreach(cell, columns)
		arguments = lappend(arguments, column_argument(table, COLUMN_LABEL, lfirst(cell)));

	refuse_trigger(table, OUTBOX_ROW_FUNCTION);
	trigger = trigger_find(table, CHANGE_FUNCTION);
	if (trigger == NULL || !trigger_has_arguments(trigger, arguments))
	{
		if (columns == NIL)
			refuse_restricted_table(table);
		if (trigger != NULL)
			report_already_captured(table, trigger);
		if (topic == NULL)
			refuse_taken_topic(fcinfo->flinfo->fn_oid, topic_name);
		trigger_create(table, TRIGGER_NAME, psprintf("AFTER %s", operations), "ROW", CHANGE_FUNCTION, arguments);
	}
	capture_sync_truncate_triggers(source);
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_capture_outbox_table);
Datum
outbox_capture_outbox_table(PG_FUNCTION_ARGS)
{
	Relation table = trigger_open_table(DatumGetObjectId(arg_required(fcinfo, 0, "source")), "capture_outbox_table");

	refuse_trigger(table, CHANGE_FUNCTION);
	if (trigger_find(table, OUTBOX_ROW_FUNCTION) == NULL)
	{
		List *names = NIL;
		List *arguments = NIL;

		for (int i = 0; i < OUTBOX_COLUMNS; i++)
		{
			names = lappend(names, pstrdup(outbox_column_names[i]));
			arguments = lappend(arguments, psprintf(COLUMN_LABEL "%s", outbox_column_names[i]));
		}
		(void) outbox_table_columns(table, names);
		trigger_create(table, TRIGGER_NAME, "AFTER INSERT", "ROW", OUTBOX_ROW_FUNCTION, arguments);
	}
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_uncapture);
Datum
outbox_uncapture(PG_FUNCTION_ARGS)
{
	Relation table = trigger_open_table(DatumGetObjectId(arg_required(fcinfo, 0, "source")), "uncapture");

	trigger_drop(table, CHANGE_FUNCTION);
	trigger_drop(table, OUTBOX_ROW_FUNCTION);
	capture_sync_truncate_triggers(RelationGetRelid(table));
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}
