/*
 * capture_plan.c
 *	  A capture trigger's arguments, resolved against the table that it is on.
 *
 * Plans outlive the statement, since most statements change a single row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "core/args.h"
#include "core/invalidation.h"
#include "core/names.h"
#include "events/capture_plan.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

typedef struct CachedPlanEntry
{
	Oid table;
	Oid trigger;
	MemoryContext memory;
	CapturePlan *plan;
} CachedPlanEntry;

typedef void (*Planner)(CapturePlan *plan, Relation table, const Trigger *trigger);

static HTAB *cached_plans = NULL;

static void
discard_plan(CachedPlanEntry *cached)
{
	/* A trigger further up the stack may be using it. */
	if (TopTransactionContext != NULL)
		MemoryContextSetParent(cached->memory, TopTransactionContext);
	else
		MemoryContextDelete(cached->memory);
	hash_search(cached_plans, &cached->table, HASH_REMOVE, NULL);
}

static void
table_changed(Oid table)
{
	HASH_SEQ_STATUS all;
	CachedPlanEntry *cached;

	if (OidIsValid(table))
	{
		cached = hash_search(cached_plans, &table, HASH_FIND, NULL);
		if (cached != NULL)
			discard_plan(cached);
		return;
	}
	hash_seq_init(&all, cached_plans);
	while ((cached = hash_seq_search(&all)) != NULL)
		discard_plan(cached);
}

static const CapturePlan *
find_plan(Relation table, const Trigger *trigger, Planner planner)
{
	CachedPlanEntry made = {.table = RelationGetRelid(table), .trigger = trigger->tgoid};
	CachedPlanEntry *cached;
	MemoryContext caller;

	if (cached_plans == NULL)
	{
		HASHCTL layout = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedPlanEntry)};

		cached_plans = hash_create("outbox capture plans", 16, &layout, HASH_ELEM | HASH_BLOBS);
		watch_relations(table_changed);
	}
	cached = hash_search(cached_plans, &made.table, HASH_FIND, NULL);
	if (cached != NULL && cached->trigger == made.trigger)
		return cached->plan;
	if (cached != NULL)
		discard_plan(cached);

	/* The writer's lock keeps out whatever could make the plan stale while it is made. */
	made.memory = AllocSetContextCreate(CurrentMemoryContext, "outbox capture plan", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(made.memory);
	made.plan = palloc0(sizeof(CapturePlan));
	planner(made.plan, table, trigger);
	MemoryContextSwitchTo(caller);

	*(CachedPlanEntry *) hash_search(cached_plans, &made.table, HASH_ENTER, NULL) = made;
	MemoryContextSetParent(made.memory, CacheMemoryContext);
	return made.plan;
}

static void
report_bad_arguments(const Trigger *trigger)
{
	ereport(ERROR,
			(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			 errmsg("trigger %s has the wrong arguments", quoted_cstring(trigger->tgname)),
			 errhint("Drop it, and use outbox.capture() or outbox.capture_outbox_table().")));
}

/* The relation cache's own answer leaves a deferrable primary key out. */
static void
use_primary_key(CapturePlan *plan, Relation table)
{
	List *indexes = RelationGetIndexList(table);
	ListCell *cell;

	foreach(cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		/* It is being dropped concurrently, so it is no primary key. */
		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		if (index->indisprimary)
		{
			if (!index->indimmediate && !index->indisexclusion)
				plan->deferrable_key = index->indexrelid;
			for (plan->nkeys = 0; plan->nkeys < index->indnkeyatts; plan->nkeys++)
				plan->keys[plan->nkeys] = row_column(RelationGetDescr(table), index->indkey.values[plan->nkeys] - 1);
		}
		ReleaseSysCache(tuple);
	}
}

static void
use_key_column(CapturePlan *plan, Relation table, const char *name)
{
	int index = row_column_index(RelationGetDescr(table), name);

	plan->nkeys = 0;
	if (index >= 0)
		plan->keys[plan->nkeys++] = row_column(RelationGetDescr(table), index);
	else
		ereport(WARNING,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("the key column %s of table %s has been dropped",
						quoted_cstring(name), quoted_cstring(RelationGetRelationName(table))),
				 errdetail("The table's events now have no key, and so no order."),
				 errhint("Call outbox.uncapture(), then outbox.capture() with another key_column.")));
}

static void
plan_changes(CapturePlan *plan, Relation table, const Trigger *trigger)
{
	List *topics = trigger_arguments(trigger, TOPIC_LABEL);
	List *keys = trigger_arguments(trigger, KEY_LABEL);

	if (list_length(topics) != 1 || list_length(keys) > 1)
		report_bad_arguments(trigger);
	plan->topic = check_text(CStringGetTextDatum(linitial(topics)), "topic", MAX_NAME_BYTES);
	plan->columns = row_columns(RelationGetDescr(table), trigger_arguments(trigger, COLUMN_LABEL), &plan->ncolumns);
	plan->keys = palloc(sizeof(RowColumn) * INDEX_MAX_KEYS);
	use_primary_key(plan, table);
	plan->key_is_identity = plan->nkeys > 0 &&
							TRIGGER_FOR_INSERT(trigger->tgtype) && TRIGGER_FOR_UPDATE(trigger->tgtype) &&
							TRIGGER_FOR_DELETE(trigger->tgtype);
	if (keys != NIL && !(plan->nkeys == 1 && strcmp(plan->keys->name, linitial(keys)) == 0))
	{
		plan->key_is_identity = false;
		use_key_column(plan, table, linitial(keys));
	}
}

const CapturePlan *
plan_for_changes(Relation table, const Trigger *trigger)
{
	return find_plan(table, trigger, plan_changes);
}

static bool
suits_outbox_table(int column, Oid type)
{
	bool is_string = type == TEXTOID || type == VARCHAROID || type == BPCHAROID;

	switch (column)
	{
		case OUTBOX_ID:
			return is_string || type == UUIDOID;
		case OUTBOX_PAYLOAD:
			return is_string || type == JSONBOID || type == JSONOID || type == BYTEAOID;
		case OUTBOX_KEY:
			return true;
		default:
			return is_string || type_is_enum(type);
	}
}

static void
report_bad_shape(Relation table, const char *problem)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("table %s does not have the shape of an outbox table",
					quoted_cstring(RelationGetRelationName(table))),
			 errdetail_internal("%s", problem),
			 errhint("It needs id uuid, aggregatetype text, aggregateid text, type text and payload jsonb. "
					 "For a table of another shape, use outbox.capture().")));
}

RowColumn *
outbox_table_columns(Relation table, const List *names)
{
	RowColumn *columns = palloc(sizeof(RowColumn) * OUTBOX_COLUMNS);

	for (int i = 0; i < OUTBOX_COLUMNS; i++)
	{
		const char *name = list_nth(names, i);
		int index = row_column_index(RelationGetDescr(table), name);

		if (index < 0)
			report_bad_shape(table, psprintf("It has no column %s.", quoted_cstring(name)));
		columns[i] = row_column(RelationGetDescr(table), index);
		if (!suits_outbox_table(i, columns[i].type))
			report_bad_shape(table, psprintf("Column %s is of type %s.", quoted_cstring(name),
											 format_type_be(columns[i].type)));
	}
	return columns;
}

static void
plan_outbox_table(CapturePlan *plan, Relation table, const Trigger *trigger)
{
	List *names = trigger_arguments(trigger, COLUMN_LABEL);

	if (list_length(names) != OUTBOX_COLUMNS)
		report_bad_arguments(trigger);
	plan->columns = outbox_table_columns(table, names);
	plan->ncolumns = OUTBOX_COLUMNS;
}

const CapturePlan *
plan_for_outbox_table(Relation table, const Trigger *trigger)
{
	return find_plan(table, trigger, plan_outbox_table);
}
