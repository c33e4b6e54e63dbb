/*
 * definition.c
 *	  Storing and loading the versions of a saga.
 *
 * A version's rows commit together and never change, so reading needs no lock,
 * and each backend keeps the versions that it has read.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/invalidation.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "saga/definition.h"
#include "utils/inval.h"
#include "utils/memutils.h"

static MemoryContext cache_memory = NULL;
static List *cached_definitions = NIL;
static Oid cached_table = InvalidOid; /* InvalidOid once the cache is stale */

static void
notice_change(Oid relation)
{
	if (!OidIsValid(relation) || relation == cached_table)
		cached_table = InvalidOid;
}

static void
refresh_cache(void)
{
	if (OidIsValid(cached_table))
		return;

	/* A saga that is open in this transaction may still point into the old cache. */
	if (cache_memory != NULL)
		MemoryContextSetParent(cache_memory, TopTransactionContext);
	cache_memory = NULL;
	cached_definitions = NIL;
	cache_memory = AllocSetContextCreate(TopMemoryContext, "outbox saga definitions", ALLOCSET_SMALL_SIZES);
	watch_relations(notice_change);
	cached_table = store_lookup("saga_definition");
}

static void report_undefined(const text *name) pg_attribute_noreturn();

static void
report_undefined(const text *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_UNDEFINED_OBJECT),
			 errmsg("saga %s is not defined", quoted(name)),
			 errhint("Define it with outbox.define_saga().")));
}

static int64
duration_at(const SqlResult *rows, uint64 row, int column)
{
	return sql_isnull(rows, row, column) ? 0 : interval_microseconds(DatumGetIntervalP(sql_datum(rows, row, column)));
}

static Operation
operation_at(const SqlResult *rows, uint64 row, int column)
{
	return (Operation){sql_text(rows, row, column), sql_text(rows, row, column + 1), sql_text(rows, row, column + 2)};
}

static Definition *
read_definition(const text *name, int32 version)
{
	SqlResult *rows = sql_run_latest(
		"SELECT name, search_path, defined_by, step, timeout, attempts, pivot, parallel, sleep, signal,"
		" action_topic, action_function, action_owner, compensation_topic, compensation_function, compensation_owner"
		" FROM outbox.saga_definition WHERE name = $1 AND version = $2 ORDER BY position",
		SQL_TEXT(name), SQL_INT4(version));
	Definition *definition;

	if (rows->count == 0)
		report_undefined(name);
	definition = palloc0(sizeof(Definition));
	definition->name = sql_text(rows, 0, 0);
	definition->version = version;
	definition->search_path = sql_text(rows, 0, 1);
	definition->defined_by = sql_text(rows, 0, 2);
	for (uint64 row = 0; row < rows->count; row++)
	{
		StepDefinition *step = palloc0(sizeof(StepDefinition));

		step->name = sql_text(rows, row, 3);
		step->timeout = duration_at(rows, row, 4);
		step->attempts = sql_int4(rows, row, 5);
		step->pivot = sql_bool(rows, row, 6);
		step->group = sql_int4(rows, row, 7);
		step->sleep = duration_at(rows, row, 8);
		step->signal = sql_text(rows, row, 9);
		step->action = operation_at(rows, row, 10);
		step->compensation = operation_at(rows, row, 13);
		definition->steps = lappend(definition->steps, step);
	}
	return definition;
}

const Definition *
definition_load(const text *name, int32 version)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext memory;
	Definition *definition;
	ListCell *cell;

	refresh_cache();
	foreach(cell, cached_definitions)
	{
		definition = lfirst(cell);
		if (definition->version == version && text_equal(definition->name, name))
			return definition;
	}

	/* Its memory joins the cache only once the read has worked. */
	memory = AllocSetContextCreate(caller, "outbox saga definition", ALLOCSET_SMALL_SIZES);
	MemoryContextSwitchTo(memory);
	definition = read_definition(name, version);
	MemoryContextSetParent(memory, cache_memory);
	MemoryContextSwitchTo(cache_memory);
	cached_definitions = lcons(definition, cached_definitions);
	MemoryContextSwitchTo(caller);
	return definition;
}

/* 0 if there is none. */
static int32
latest_version(const text *name)
{
	return sql_int4(sql_run_latest("SELECT max(version) FROM outbox.saga_definition WHERE name = $1", SQL_TEXT(name)),
					0, 0);
}

const Definition *
definition_latest(const text *name)
{
	return definition_load(name, latest_version(name));
}

bool
definitions_exist(void)
{
	return sql_run("SELECT FROM outbox.saga_definition LIMIT 1")->count > 0;
}

static bool
same_text(const text *a, const text *b)
{
	return a == NULL || b == NULL ? a == b : text_equal(a, b);
}

static bool
same_operation(const Operation *a, const Operation *b)
{
	return same_text(a->topic, b->topic) && same_text(a->function, b->function) && same_text(a->owner, b->owner);
}

static bool
same_step(const StepDefinition *a, const StepDefinition *b)
{
	return text_equal(a->name, b->name) && same_operation(&a->action, &b->action) &&
		   same_operation(&a->compensation, &b->compensation) && a->sleep == b->sleep &&
		   same_text(a->signal, b->signal) && a->timeout == b->timeout && a->attempts == b->attempts &&
		   a->pivot == b->pivot && a->group == b->group;
}

static bool
same_definition(const Definition *a, const Definition *b)
{
	if (list_length(a->steps) != list_length(b->steps) || !same_text(a->search_path, b->search_path))
		return false;
	for (int i = 0; i < list_length(a->steps); i++)
	{
		if (!same_step(list_nth(a->steps, i), list_nth(b->steps, i)))
			return false;
	}
	return true;
}

int32
definition_store(const Definition *definition)
{
	int32 latest;
	ListCell *cell;

	lock_acquire(LOCK_SPACE_SAGA, lock_id(definition->name, NULL), ExclusiveLock);
	latest = latest_version(definition->name);
	if (latest > 0 && same_definition(read_definition(definition->name, latest), definition))
		return latest;

	/* If this transaction rolls back, other steps may get the same version, so no cache may keep these. */
	CacheInvalidateRelcacheByRelid(store_lookup("saga_definition"));
	foreach(cell, definition->steps)
	{
		const StepDefinition *step = lfirst(cell);
		const Operation *action = &step->action;
		const Operation *undo = &step->compensation;

		sql_run("INSERT INTO outbox.saga_definition VALUES ($1, $2, $3, $4, nullif($5, '0'), $6, $7,"
				" $8, $9, $10, $11, $12, $13, $14, $15, nullif($16, 0), nullif($17, '0'), $18)",
				SQL_TEXT(definition->name), SQL_INT4(latest + 1), SQL_INT4(foreach_current_index(cell) + 1),
				SQL_TEXT(step->name), SQL_DURATION(step->timeout), SQL_INT4(step->attempts), SQL_BOOL(step->pivot),
				SQL_TEXT(action->topic), SQL_TEXT(action->function), SQL_TEXT(action->owner),
				SQL_TEXT(undo->topic), SQL_TEXT(undo->function), SQL_TEXT(undo->owner),
				SQL_TEXT(definition->search_path), SQL_TEXT(definition->defined_by),
				SQL_INT4(step->group), SQL_DURATION(step->sleep), SQL_TEXT(step->signal));
	}
	return latest + 1;
}
