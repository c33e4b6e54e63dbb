/*
 * deduplicate.c
 *	  Putting the deduplicating triggers on a table, and taking them off.
 */
#include "postgres.h"

#include "access/relation.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/names.h"
#include "core/sql.h"
#include "idempotency/deduplicate.h"
#include "utils/lsyscache.h"

static const char *
check_column_name(Datum name, const char *argument)
{
	const char *result = NameStr(*DatumGetName(name));

	if (result[0] == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("a name in %s must not be empty", argument),
				 errhint("Give the name of a column.")));
	return result;
}

static List *
arg_column_names(FunctionCallInfo fcinfo, int n)
{
	int count;
	Datum *elements = arg_array(fcinfo, n, "columns", &count);
	List *names = NIL;

	if (count == 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("columns must not be empty"),
			 errhint(
				 "List the columns that a repeat must match. To compare nothing but the key, list the key column.")));
	for (int i = 0; i < count; i++)
		names = lappend(names, pstrdup(check_column_name(elements[i], "columns")));
	return names;
}

static void
refuse_partitions(Relation table)
{
	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE || table->rd_rel->relispartition)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot deduplicate %s, which is %s", quoted_cstring(RelationGetRelationName(table)),
						table->rd_rel->relispartition ? "a partition" : "a partitioned table"),
				 errdetail("A row that an UPDATE moves to another partition would be skipped as a repeat, and lost."),
				 errhint("Guard the INSERT with outbox.receive() or outbox.claim().")));
}

static void
refuse_shards(Relation table)
{
	if (citus_manages(RelationGetRelid(table)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot deduplicate %s, which is a Citus table",
						quoted_cstring(RelationGetRelationName(table))),
				 errdetail("Its rows are inserted on the workers, and the keys live on the coordinator."),
				 errhint("Guard the INSERT with outbox.receive() or outbox.claim() on the coordinator.")));
}

static int
require_given_column(Relation table, const char *name)
{
	AttrNumber number = get_attnum(RelationGetRelid(table), name);

	if (number > 0 && TupleDescAttr(RelationGetDescr(table), number - 1)->attgenerated != '\0')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot deduplicate by generated column %s", quoted_cstring(name)),
				 errdetail("It has no value yet when the row is checked."),
				 errhint("Name the columns that it is computed from.")));
	return trigger_require_column(table, name);
}

/* The columns go in the table's order, so that the digest does not depend on how they were listed. */
static List *
make_arguments(Relation table, const text *scope, const char *key_column, const List *columns)
{
	List *arguments =
		list_make2(psprintf(SCOPE_LABEL "%s", text_to_cstring(scope)), psprintf(KEY_LABEL "%s", key_column));
	Bitmapset *compared = NULL;
	const ListCell *cell;

	(void) require_given_column(table, key_column);
	foreach(cell, columns)
		compared = bms_add_member(compared, require_given_column(table, lfirst(cell)));
	for (int i = bms_next_member(compared, -1); i >= 0; i = bms_next_member(compared, i))
		arguments = lappend(arguments,
							psprintf(COLUMN_LABEL "%s", NameStr(TupleDescAttr(RelationGetDescr(table), i)->attname)));
	return arguments;
}

/* Two tables of one name in different schemas would silently skip each other's rows. */
static void
refuse_shared_scope(const text *scope, const char *first_argument)
{
	text *prefix = cstring_to_text_with_len(first_argument, (int) strlen(first_argument) + 1);
	SqlResult *other =
		sql_run_latest("SELECT tgrelid::regclass::text FROM pg_trigger"
					   " WHERE tgfoid = 'outbox." DEDUPLICATE_FUNCTION "'::regproc AND position($1 IN tgargs) = 1",
					   SQL_BYTEA(prefix));

	if (other->count > 0)
		ereport(ERROR,
				(errcode(ERRCODE_DUPLICATE_OBJECT),
				 errmsg("scope %s is already used to deduplicate table %s", quoted(scope), sql_cstring(other, 0, 0)),
				 errhint("Give this table a scope of its own. To share the keys, pass that scope explicitly.")));
}

void
deduplicate_create_arrival_trigger(Relation table)
{
	trigger_create(table, ARRIVAL_TRIGGER, "AFTER INSERT OR UPDATE", "ROW WHEN (outbox._row_arrived())",
				   DEDUPLICATE_FUNCTION, NIL);
}

static void
create_triggers(Relation table, const List *arguments)
{
	trigger_create(table, BEFORE_TRIGGER, "BEFORE INSERT", "ROW", DEDUPLICATE_FUNCTION, arguments);
	deduplicate_create_arrival_trigger(table);
	trigger_create(table, BEFORE_TRIGGER "_end", "AFTER INSERT", "STATEMENT", DEDUPLICATE_FUNCTION, NIL);
}

PG_FUNCTION_INFO_V1(outbox_deduplicate);
Datum
outbox_deduplicate(PG_FUNCTION_ARGS)
{
	Oid target = DatumGetObjectId(arg_required(fcinfo, 0, "target"));
	const char *key_column = check_column_name(arg_required(fcinfo, 1, "key_column"), "key_column");
	List *columns = arg_column_names(fcinfo, 2);
	text *given_scope = arg_name_or_null(fcinfo, 3, "scope");
	Relation table = trigger_open_table(target, "deduplicate");
	text *scope = given_scope != NULL ? given_scope : cstring_to_text(RelationGetRelationName(table));
	List *arguments;
	const Trigger *existing;

	refuse_partitions(table);
	refuse_shards(table);
	arguments = make_arguments(table, scope, key_column, columns);
	existing = trigger_find(table, DEDUPLICATE_FUNCTION);
	if (existing == NULL)
	{
		if (given_scope == NULL)
			refuse_shared_scope(scope, linitial(arguments));
		create_triggers(table, arguments);
	}
	else if (!trigger_has_arguments(existing, arguments))
		ereport(
			ERROR,
			(errcode(ERRCODE_DUPLICATE_OBJECT),
			 errmsg("table %s is already deduplicated with other settings",
					quoted_cstring(RelationGetRelationName(table))),
			 errhint("Call outbox.undeduplicate() first. With other columns, a repeat of a stored key gets OB001.")));
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_undeduplicate);
Datum
outbox_undeduplicate(PG_FUNCTION_ARGS)
{
	Relation table = trigger_open_table(DatumGetObjectId(arg_required(fcinfo, 0, "target")), "undeduplicate");

	trigger_drop(table, DEDUPLICATE_FUNCTION);
	relation_close(table, NoLock);
	PG_RETURN_VOID();
}
