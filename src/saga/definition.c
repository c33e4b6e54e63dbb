/*
 * definition.c
 *	  Storing and loading the versions of a saga.
 *
 * A version's rows commit together and never change, so reading needs no lock.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "core/access.h"
#include "core/args.h"
#include "core/names.h"
#include "core/lock.h"
#include "core/sql.h"
#include "core/store.h"
#include "saga/definition.h"
#include "utils/snapmgr.h"

enum
{
	DEFINITION_NAME,
	DEFINITION_VERSION,
	DEFINITION_POSITION,
	DEFINITION_STEP,
	DEFINITION_TIMEOUT,
	DEFINITION_ATTEMPTS,
	DEFINITION_PIVOT,
	DEFINITION_ACTION, /* three columns each: topic, function and owner */
	DEFINITION_COMPENSATION = DEFINITION_ACTION + 3,
	DEFINITION_SEARCH_PATH = DEFINITION_COMPENSATION + 3,
	DEFINITION_DEFINED_BY,
	DEFINITION_COLUMNS
};

static TableDef definition_table = {
	"saga_definition",
	"text int4 int4 text interval int4 bool text text text text text text text text",
	{"saga_definition_pkey"}};

static text *
copy_text(const StoreScan *scan, int column)
{
	return scan->nulls[column] ? NULL : DatumGetTextPCopy(scan->values[column]);
}

static Operation
copy_operation(const StoreScan *scan, int column)
{
	return (Operation){.topic = copy_text(scan, column), .function = copy_text(scan, column + 1), .owner = copy_text(scan, column + 2)};
}

static StepDefinition *
copy_step(const StoreScan *scan)
{
	StepDefinition *step = palloc(sizeof(StepDefinition));

	step->name = copy_text(scan, DEFINITION_STEP);
	step->timeout = interval_microseconds(DatumGetIntervalP(scan->values[DEFINITION_TIMEOUT]));
	step->attempts = DatumGetInt32(scan->values[DEFINITION_ATTEMPTS]);
	step->pivot = DatumGetBool(scan->values[DEFINITION_PIVOT]);
	step->action = copy_operation(scan, DEFINITION_ACTION);
	step->compensation = copy_operation(scan, DEFINITION_COMPENSATION);
	return step;
}

/* The highest version among the rows that match. */
static Definition *
load_last(ScanKey keys, int nkeys)
{
	Definition *definition = NULL;
	Store definitions;
	StoreScan scan;

	store_open(&definitions, &definition_table, AccessShareLock);

	/* An MVCC snapshot, since a version that commits during the scan must not show in part. */
	store_scan_begin(&scan, &definitions, 0, nkeys == 2 ? SnapshotSelf : NULL, keys, nkeys);
	while (store_scan_next(&scan, BackwardScanDirection))
	{
		if (definition == NULL)
		{
			definition = palloc0(sizeof(Definition));
			definition->version = DatumGetInt32(scan.values[DEFINITION_VERSION]);
			definition->search_path = copy_text(&scan, DEFINITION_SEARCH_PATH);
			definition->defined_by = copy_text(&scan, DEFINITION_DEFINED_BY);
		}
		definition->steps = lcons(copy_step(&scan), definition->steps);
		if (DatumGetInt32(scan.values[DEFINITION_POSITION]) == 1)
			break;
	}
	store_scan_end(&scan);
	store_close(&definitions);
	return definition;
}

Definition *
definition_latest(const text *name)
{
	ScanKeyData key;

	store_key_text(&key, 0, name);
	return load_last(&key, 1);
}

Definition *
definition_load(const text *name, int32 version)
{
	ScanKeyData keys[2];

	store_key_text(&keys[0], 0, name);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, version);
	return load_last(keys, 2);
}

bool
definitions_exist(void)
{
	Store definitions;
	StoreScan scan;
	bool found;

	store_open(&definitions, &definition_table, AccessShareLock);
	store_scan_begin(&scan, &definitions, 0, SnapshotSelf, NULL, 0);
	found = store_scan_next(&scan, ForwardScanDirection);
	store_scan_end(&scan);
	store_close(&definitions);
	return found;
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
same_definition(const Definition *a, const Definition *b)
{
	if (list_length(a->steps) != list_length(b->steps) || !same_text(a->search_path, b->search_path))
		return false;
	for (int i = 0; i < list_length(a->steps); i++)
	{
		const StepDefinition *x = list_nth(a->steps, i);
		const StepDefinition *y = list_nth(b->steps, i);

		if (!text_equal(x->name, y->name) || x->timeout != y->timeout || x->attempts != y->attempts || x->pivot != y->pivot ||
			!same_operation(&x->action, &y->action) || !same_operation(&x->compensation, &y->compensation))
			return false;
	}
	return true;
}

static void
store_definition(const text *name, const Definition *definition)
{
	ListCell *cell;

	foreach(cell, definition->steps)
	{
		const StepDefinition *step = lfirst(cell);

		sql_run("INSERT INTO outbox.saga_definition VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)",
				SQL_TEXT(name), SQL_INT4(definition->version), SQL_INT4(foreach_current_index(cell) + 1),
				SQL_TEXT(step->name), SQL_DURATION(step->timeout), SQL_INT4(step->attempts), SQL_BOOL(step->pivot),
				SQL_TEXT(step->action.topic), SQL_TEXT(step->action.function), SQL_TEXT(step->action.owner),
				SQL_TEXT(step->compensation.topic), SQL_TEXT(step->compensation.function), SQL_TEXT(step->compensation.owner),
				SQL_TEXT(definition->search_path), SQL_TEXT(definition->defined_by));
	}
}

PG_FUNCTION_INFO_V1(outbox_define_saga);
Datum
outbox_define_saga(PG_FUNCTION_ARGS)
{
	text *name = arg_name(fcinfo, 0, "name");
	Definition definition = {.steps = steps_parse(DatumGetJsonbP(arg_payload(fcinfo, 1, "steps")))};
	Definition *latest;

	access_require(CAP_ADMIN, NULL);
	require_writable("define_saga");
	if (steps_resolve(definition.steps))
		definition.search_path = cstring_to_text(namespace_search_path);
	definition.defined_by = cstring_to_text(GetUserNameFromId(GetUserId(), false));

	lock_acquire(LOCK_SPACE_SAGA, lock_id(name, NULL), ExclusiveLock);
	latest = definition_latest(name);
	if (latest != NULL && same_definition(latest, &definition))
		PG_RETURN_INT32(latest->version);
	definition.version = latest == NULL ? 1 : latest->version + 1;
	store_definition(name, &definition);
	PG_RETURN_INT32(definition.version);
}
