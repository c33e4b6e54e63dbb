/*
 * saga.c
 *	  Loading and saving a saga.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "core/args.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/testing.h"
#include "core/key_lock.h"
#include "saga/saga.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

enum
{
	SAGA_ID,
	SAGA_NAME,
	SAGA_KEY,
	SAGA_VERSION,
	SAGA_INPUT,
	SAGA_STARTED_AT,
	SAGA_STATE,
	SAGA_POSITION,
	SAGA_UNDOING,
	SAGA_AWAITING,
	SAGA_COMMAND_ID,
	SAGA_CAUSE,
	SAGA_REFUSAL,
	SAGA_STUCK_AT,
	SAGA_FINISHED_AT,
	SAGA_COLUMNS
};

enum
{
	STEP_SAGA_ID,
	STEP_POSITION,
	STEP_ID,
	STEP_ISSUED_AT,
	STEP_PHASE_BEGAN_AT,
	STEP_STATE,
	STEP_ATTEMPTS,
	STEP_RESULT,
	STEP_ERROR,
	STEP_REFUSAL,
	STEP_COLUMNS
};

enum
{
	TIMER_SAGA_ID,
	TIMER_DUE_AT,
	TIMER_COMMAND_ID,
	TIMER_COLUMNS
};

/* Indexes */
#define BY_SAGA_ID 0
#define SAGA_BY_KEY 1
#define TIMER_BY_DUE_AT 1
#define TIMER_BY_COMMAND_ID 2

#define USUAL_COMMIT_DELAY (100 * INT64CONST(1000))
#define FULL_LOOK_SPACING 20

static TableDef saga_table = {
	"saga",
	"uuid text text int4 jsonb timestamptz text int4 bool bool text text jsonb timestamptz timestamptz",
	{"saga_pkey", "saga_key", "saga_finished", "saga_stuck"}};
static TableDef step_table = {
	"saga_step",
	"uuid int4 uuid timestamptz timestamptz text int4 jsonb text jsonb",
	{"saga_step_pkey"}};
static TableDef timer_table = {
	"saga_timer",
	"uuid timestamptz text",
	{"saga_timer_pkey", "saga_timer_due", "saga_timer_command"}};

const char *const saga_state_names[] = {"running", "compensating", "completed", "compensated", "stuck", NULL};

static const char *const step_state_names[] = {
	"pending", "running", "done", "failed", "unknown", "compensating", "compensated", "skipped", NULL};

static Saga *
allocate_saga(uint64 lock)
{
	Saga *saga = palloc0(sizeof(Saga));

	store_open(&saga->store, &saga_table, RowExclusiveLock);
	saga->row.store = &saga->store;
	saga->row.space = LOCK_SPACE_SAGA;
	saga->row.lock = lock;
	saga->due_at = DT_NOEND;
	return saga;
}

static void
attach_definition(Saga *saga, const Definition *definition)
{
	ListCell *cell;

	if (definition == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("saga %s is not defined", quoted(saga->name)),
				 errhint("Define it with outbox.define_saga().")));
	saga->definition = definition;
	saga->steps = palloc0(sizeof(Step) * list_length(definition->steps));
	foreach(cell, definition->steps)
		saga->steps[foreach_current_index(cell)].definition = lfirst(cell);
}

static void
load_steps(Saga *saga, ScanKey by_id)
{
	Store steps;
	StoreScan scan;
	Row row = {.store = &steps};

	store_open(&steps, &step_table, RowExclusiveLock);
	store_scan_begin(&scan, &steps, BY_SAGA_ID, SnapshotSelf, by_id, 1);
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		int position = DatumGetInt32(scan.values[STEP_POSITION]) - 1;
		Step *step;

		if (position < 0 || position >= list_length(saga->definition->steps))
			elog(ERROR, "saga %s has a step that its definition lacks", uuid_to_cstring(&saga->id));
		row_copy(&row, &scan);
		step = &saga->steps[position];
		step->tid = row.tid;
		step->id = *DatumGetUUIDP(row.values[STEP_ID]);
		step->issued_at = DatumGetTimestampTz(row.values[STEP_ISSUED_AT]);
		step->phase_began_at = DatumGetTimestampTz(row.values[STEP_PHASE_BEGAN_AT]);
		step->state = check_choice(row.values[STEP_STATE], "state", step_state_names);
		step->attempts = DatumGetInt32(row.values[STEP_ATTEMPTS]);
		step->result = row.values[STEP_RESULT];
		step->error = row_text(&row, STEP_ERROR);
		step->refusal = row.values[STEP_REFUSAL];
	}
	store_scan_end(&scan);
	store_close(&steps);
}

static void
load_timer(Saga *saga, ScanKey by_id)
{
	Store timers;
	StoreScan scan;

	store_open(&timers, &timer_table, RowExclusiveLock);
	store_scan_begin(&scan, &timers, BY_SAGA_ID, SnapshotSelf, by_id, 1);
	if (store_scan_next(&scan, ForwardScanDirection))
	{
		saga->timer.store = &timers;
		row_copy(&saga->timer, &scan);
		saga->timer.store = NULL;
		saga->due_at = DatumGetTimestampTz(saga->timer.values[TIMER_DUE_AT]);
	}
	store_scan_end(&scan);
	store_close(&timers);
}

Saga *
saga_open(const pg_uuid_t *id, bool wait)
{
	Saga *saga = allocate_saga(hash_bytes_extended(id->data, UUID_LEN, 0));
	const Row *row = &saga->row;
	ScanKeyData by_id;

	store_key_uuid(&by_id, 0, id);
	if (!row_lock(&saga->row, BY_SAGA_ID, &by_id, 1, wait))
	{
		store_close(&saga->store);
		return NULL;
	}
	if (!row->exists)
	{
		saga_close(saga);
		return NULL;
	}

	saga->now = GetCurrentTimestamp();
	saga->id = *id;
	saga->name = row_text(row, SAGA_NAME);
	saga->key = row_text(row, SAGA_KEY);
	saga->input = row->values[SAGA_INPUT];
	saga->state = check_choice(row->values[SAGA_STATE], "state", saga_state_names);
	saga->position = DatumGetInt32(row->values[SAGA_POSITION]) - 1;
	saga->undoing = DatumGetBool(row->values[SAGA_UNDOING]);
	saga->awaiting = DatumGetBool(row->values[SAGA_AWAITING]);
	saga->command_id = row_text(row, SAGA_COMMAND_ID);
	saga->cause = row_text(row, SAGA_CAUSE);
	saga->refusal = row->values[SAGA_REFUSAL];
	attach_definition(saga, definition_load(saga->name, DatumGetInt32(row->values[SAGA_VERSION])));
	if (saga->position < 0 || saga->position >= list_length(saga->definition->steps))
		elog(ERROR, "saga %s is at a step that its definition lacks", uuid_to_cstring(id));
	load_steps(saga, &by_id);
	load_timer(saga, &by_id);
	return saga;
}

/* With a dirty snapshot, this may miss a row that is being updated. */
static bool
read_by_key(Saga *saga, Snapshot snapshot)
{
	ScanKeyData by_key[2];
	StoreScan scan;
	bool found;

	store_key_text(&by_key[0], 0, saga->name);
	store_key_text(&by_key[1], 1, saga->key);
	store_scan_begin(&scan, &saga->store, SAGA_BY_KEY, snapshot, by_key, lengthof(by_key));
	found = store_scan_next(&scan, ForwardScanDirection);
	if (found && snapshot == NULL)
	{
		saga->id = *DatumGetUUIDP(scan.values[SAGA_ID]);
		saga->input = PointerGetDatum(PG_DETOAST_DATUM_COPY(scan.values[SAGA_INPUT]));
	}
	store_scan_end(&scan);
	return found;
}

/*
 * The key's lock keeps off only those who start a saga.  So the dirty probe just
 * finds a start to wait for, and a fresh snapshot says whether the saga exists.
 */
Saga *
saga_open_key(text *name, text *key)
{
	Saga *saga = allocate_saga(lock_id(name, key));

	saga->name = name;
	saga->key = key;
	for (;;)
	{
		SnapshotData dirty;
		bool is_written;

		InitDirtySnapshot(dirty);
		(void) key_lock_acquire(saga->row.space, saga->row.lock, true);
		is_written = read_by_key(saga, &dirty) && TransactionIdIsValid(row_writer(&dirty));
		saga->row.exists = read_by_key(saga, NULL);
		if (saga->row.exists || !is_written || TEST_DISABLED("saga_start_wait"))
			return saga;
		row_unlock(&saga->row);
		(void) await_writer(row_writer(&dirty), true);
	}
}

void
saga_create(Saga *saga, Datum input)
{
	Row *row = &saga->row;

	attach_definition(saga, definition_latest(saga->name));
	saga->now = GetCurrentTimestamp();
	saga->input = input;
	uuid_generate(&saga->id, saga->now);
	row_set_pointer(row, SAGA_ID, &saga->id);
	row_set_pointer(row, SAGA_NAME, saga->name);
	row_set_pointer(row, SAGA_KEY, saga->key);
	row_set(row, SAGA_VERSION, Int32GetDatum(saga->definition->version), false);
	row_set(row, SAGA_INPUT, input, false);
	row_set(row, SAGA_STARTED_AT, TimestampTzGetDatum(saga->now), false);
}

static void
save_step(Store *steps, const Saga *saga, int position)
{
	Step *step = &saga->steps[position];
	Row row = {.store = steps, .exists = ItemPointerIsValid(&step->tid), .tid = step->tid};

	row_set_pointer(&row, STEP_SAGA_ID, &saga->id);
	row_set(&row, STEP_POSITION, Int32GetDatum(position + 1), false);
	row_set_pointer(&row, STEP_ID, &step->id);
	row_set(&row, STEP_ISSUED_AT, TimestampTzGetDatum(step->issued_at), false);
	row_set(&row, STEP_PHASE_BEGAN_AT, TimestampTzGetDatum(step->phase_began_at), false);
	row_set(&row, STEP_STATE, CStringGetTextDatum(step_state_names[step->state]), false);
	row_set(&row, STEP_ATTEMPTS, Int32GetDatum(step->attempts), false);
	row_set(&row, STEP_RESULT, step->result, step->result == (Datum) 0);
	row_set_pointer(&row, STEP_ERROR, step->error);
	row_set(&row, STEP_REFUSAL, step->refusal, step->refusal == (Datum) 0);
	row_write(&row);
}

/* From one function to the next, the timer stays as it is. */
static void
save_timer(Saga *saga)
{
	Row *timer = &saga->timer;
	bool needed = saga->due_at != DT_NOEND;
	const text *command_id = saga_operation(saga)->topic != NULL ? saga->command_id : NULL;
	Store timers;

	if (!needed && !timer->exists)
		return;
	if (timer->exists && DatumGetTimestampTz(timer->values[TIMER_DUE_AT]) == saga->due_at &&
		command_id == NULL && timer->nulls[TIMER_COMMAND_ID])
		return;

	store_open(&timers, &timer_table, RowExclusiveLock);
	if (needed)
	{
		timer->store = &timers;
		row_set_pointer(timer, TIMER_SAGA_ID, &saga->id);
		row_set(timer, TIMER_DUE_AT, TimestampTzGetDatum(saga->due_at), false);
		row_set_pointer(timer, TIMER_COMMAND_ID, command_id);
		row_write(timer);
		timer->store = NULL;
	}
	else
		store_delete(&timers, &timer->tid);
	store_close(&timers);
}

/* Once for each opening. */
void
saga_save(Saga *saga)
{
	Row *row = &saga->row;
	bool finished = saga->state == SAGA_COMPLETED || saga->state == SAGA_COMPENSATED;
	Store steps;

	row_set(row, SAGA_STATE, CStringGetTextDatum(saga_state_names[saga->state]), false);
	row_set(row, SAGA_POSITION, Int32GetDatum(saga->position + 1), false);
	row_set(row, SAGA_UNDOING, BoolGetDatum(saga->undoing), false);
	row_set(row, SAGA_AWAITING, BoolGetDatum(saga->awaiting), false);
	row_set_pointer(row, SAGA_COMMAND_ID, saga->command_id);
	row_set_pointer(row, SAGA_CAUSE, saga->cause);
	row_set(row, SAGA_REFUSAL, saga->refusal, saga->refusal == (Datum) 0);
	row_set(row, SAGA_STUCK_AT, TimestampTzGetDatum(saga->now), saga->state != SAGA_STUCK);
	row_set(row, SAGA_FINISHED_AT, TimestampTzGetDatum(saga->now), !finished);
	row_write(row);

	store_open(&steps, &step_table, RowExclusiveLock);
	for (int i = 0; i < list_length(saga->definition->steps); i++)
	{
		if (saga->steps[i].changed)
			save_step(&steps, saga, i);
	}
	store_close(&steps);
	save_timer(saga);
}

void
saga_close(Saga *saga)
{
	row_unlock(&saga->row);
	store_close(&saga->store);
}

/* If it finds any, "first_due_at" is lowered to the first one's time. */
static int
find_timers(int index, ScanKey keys, int nkeys, pg_uuid_t *ids, int limit, TimestampTz *first_due_at)
{
	Store timers;
	StoreScan scan;
	int count = 0;

	store_open(&timers, &timer_table, AccessShareLock);
	store_scan_begin(&scan, &timers, index, NULL, keys, nkeys);
	while (count < limit && store_scan_next(&scan, ForwardScanDirection))
	{
		ids[count++] = *DatumGetUUIDP(scan.values[TIMER_SAGA_ID]);
		*first_due_at = Min(*first_due_at, DatumGetTimestampTz(scan.values[TIMER_DUE_AT]));
	}
	store_scan_end(&scan);
	store_close(&timers);
	return count;
}

bool
saga_find_by_command(const text *command_id, pg_uuid_t *id)
{
	TimestampTz due_at = DT_NOEND;
	ScanKeyData key;

	store_key_text(&key, 0, command_id);
	return find_timers(TIMER_BY_COMMAND_ID, &key, 1, id, 1, &due_at) == 1;
}

/*
 * Under a long snapshot the index begins with every timer that has fired since.
 * So a look goes on from where the last one began to find any.  It starts from
 * the very beginning, for a saga that committed long after it fell due, in each
 * new call and as often as a share of the time allows.
 */
int
sagas_due(pg_uuid_t *ids, int limit)
{
	static TimestampTz call_began_at = 0;
	static TimestampTz resume_at = DT_NOBEGIN;
	static TimestampTz start_over_at = 0;
	TimestampTz now = GetCurrentTimestamp();
	bool starts_over = now >= start_over_at || call_began_at != GetCurrentStatementStartTimestamp();
	ScanKeyData bounds[2];
	int count;

	store_key_time(&bounds[0], 0, BTGreaterEqualStrategyNumber, starts_over ? DT_NOBEGIN : resume_at);
	store_key_time(&bounds[1], 0, BTLessEqualStrategyNumber, now);
	resume_at = now - USUAL_COMMIT_DELAY;
	count = find_timers(TIMER_BY_DUE_AT, bounds, lengthof(bounds), ids, limit, &resume_at);
	if (starts_over)
	{
		call_began_at = GetCurrentStatementStartTimestamp();
		start_over_at = now + (GetCurrentTimestamp() - now) * FULL_LOOK_SPACING;
	}
	return count;
}
