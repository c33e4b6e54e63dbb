/*
 * saga.c
 *	  Locking, loading and saving one saga.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "core/args.h"
#include "core/ids.h"
#include "core/key_lock.h"
#include "saga/history.h"
#include "saga/saga.h"
#include "saga/timer.h"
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
	SAGA_OLD_UNDOING,
	SAGA_OLD_AWAITING,
	SAGA_OLD_COMMAND_ID,
	SAGA_CAUSE,
	SAGA_REFUSAL,
	SAGA_STUCK_AT,
	SAGA_FINISHED_AT,
	SAGA_HISTORY_LENGTH,
	SAGA_ERASED_AT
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
	STEP_COMMAND_ID,
	STEP_IN_FLIGHT,
	STEP_STUCK,
	STEP_LOCK_WAIT,
	STEP_SIGNAL_OK,
	STEP_SIGNAL_RESULT
};

/* Indexes */
#define BY_SAGA_ID 0
#define SAGA_BY_KEY 1
#define SAGA_BY_OLD_COMMAND_ID 2

static TableDef saga_table = {
	"saga",
	"uuid text text int4 jsonb timestamptz text int4 bool bool text text jsonb timestamptz timestamptz"
	" int4 timestamptz",
	{"saga_pkey", "saga_key", "saga_unconverted", "saga_finished", "saga_stuck"}};

static TableDef step_table = {
	"saga_step",
	"uuid int4 uuid timestamptz timestamptz text int4 jsonb text jsonb text bool bool int8 bool jsonb",
	{"saga_step_pkey"}};

const char *const saga_state_names[] = {"running", "compensating", "completed", "compensated", "stuck", NULL};

static const char *const step_state_names[] = {
	"pending", "running", "done", "failed", "unknown", "compensating", "compensated", "skipped", NULL};

uint64
saga_lock_id(const pg_uuid_t *id)
{
	return hash_bytes_extended(id->data, UUID_LEN, 0);
}

static Saga *
allocate_saga(uint64 lock)
{
	Saga *saga = palloc0(sizeof(Saga));

	store_open(&saga->store, &saga_table, RowExclusiveLock);
	saga->row.store = &saga->store;
	saga->row.space = LOCK_SPACE_SAGA;
	saga->row.lock = lock;
	return saga;
}

static void
attach_definition(Saga *saga, const Definition *definition)
{
	saga->definition = definition;
	saga->nsteps = list_length(definition->steps);
	saga->steps = palloc(sizeof(Step) * saga->nsteps);
	for (int i = 0; i < saga->nsteps; i++)
		saga->steps[i] = (Step){.definition = list_nth(definition->steps, i), .position = i, .due_at = DT_NOEND};
}

/* A stored position, counted from 0 as the steps are in memory. */
static int
checked_position(const Saga *saga, Datum stored)
{
	int position = DatumGetInt32(stored) - 1;

	if (position < 0 || position >= saga->nsteps)
		elog(ERROR, "saga %s has a step that its definition lacks", uuid_to_cstring(&saga->id));
	return position;
}

/* row_copy() gives zero for a NULL, which is the right default for each column that may be one. */
static void
read_step(Step *step, const Row *row)
{
	step->tid = row->tid;
	step->id = *DatumGetUUIDP(row->values[STEP_ID]);
	step->issued_at = DatumGetTimestampTz(row->values[STEP_ISSUED_AT]);
	step->phase_began_at = DatumGetTimestampTz(row->values[STEP_PHASE_BEGAN_AT]);
	step->state = check_choice(row->values[STEP_STATE], "state", step_state_names);
	step->attempts = DatumGetInt32(row->values[STEP_ATTEMPTS]);
	step->result = row->values[STEP_RESULT];
	step->failure = (Failure){row_text(row, STEP_ERROR), row->values[STEP_REFUSAL]};
	step->command_id = row_text(row, STEP_COMMAND_ID);
	step->in_flight = DatumGetBool(row->values[STEP_IN_FLIGHT]);
	step->stuck = DatumGetBool(row->values[STEP_STUCK]);
	step->lock_wait = row->nulls[STEP_LOCK_WAIT] ? 0 : DatumGetInt64(row->values[STEP_LOCK_WAIT]);
	step->signalled = !row->nulls[STEP_SIGNAL_OK];
	step->signal_ok = DatumGetBool(row->values[STEP_SIGNAL_OK]);
	step->signal_result = row->values[STEP_SIGNAL_RESULT];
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
		row_copy(&row, &scan);
		read_step(&saga->steps[checked_position(saga, row.values[STEP_POSITION])], &row);
	}
	store_scan_end(&scan);
	store_close(&steps);
}

/* 0.1.0 kept a saga's one command in the saga's row.  This gives it to its step, and the next save stores it there. */
static void
convert_old_command(Saga *saga)
{
	Step *step = &saga->steps[saga->position];

	step->command_id = row_text(&saga->row, SAGA_OLD_COMMAND_ID);
	step->stuck = saga->state == SAGA_STUCK;
	step->in_flight = DatumGetBool(saga->row.values[SAGA_OLD_AWAITING]) || step->state == STEP_UNKNOWN;
	step->changed = true;
}

Saga *
saga_open(const pg_uuid_t *id, bool wait)
{
	Saga *saga = allocate_saga(saga_lock_id(id));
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
	saga->cause = (Failure){row_text(row, SAGA_CAUSE), row->values[SAGA_REFUSAL]};
	saga->history_length = DatumGetInt32(row->values[SAGA_HISTORY_LENGTH]);
	attach_definition(saga, definition_load(saga->name, DatumGetInt32(row->values[SAGA_VERSION])));
	saga->position = checked_position(saga, row->values[SAGA_POSITION]);
	load_steps(saga, &by_id);
	timers_load(saga);
	if (!row->nulls[SAGA_OLD_COMMAND_ID])
		convert_old_command(saga);
	return saga;
}

/* With a NULL snapshot it also reads the id and the input.  A dirty one may miss a row that is being updated. */
static bool
find_by_key(Saga *saga, Snapshot snapshot)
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
		if (scan.nulls[SAGA_ERASED_AT])
			saga->input = PointerGetDatum(PG_DETOAST_DATUM_COPY(scan.values[SAGA_INPUT]));
	}
	store_scan_end(&scan);
	return found;
}

/*
 * The key's lock keeps off only those who start a saga, not those who move one.
 * So the dirty scan only finds a start to wait for, and a fresh snapshot says
 * whether the saga exists.
 */
static TransactionId
probe_key(void *arg)
{
	Saga *saga = arg;
	SnapshotData dirty;
	TransactionId writer;

	InitDirtySnapshot(dirty);
	writer = find_by_key(saga, &dirty) ? row_writer(&dirty) : InvalidTransactionId;
	saga->row.exists = find_by_key(saga, NULL);
	return saga->row.exists ? InvalidTransactionId : writer;
}

Saga *
saga_open_key(text *name, text *key)
{
	Saga *saga = allocate_saga(lock_id(name, key));

	saga->name = name;
	saga->key = key;
	(void) key_lock_and_read(saga->row.space, saga->row.lock, probe_key, saga, true);
	return saga;
}

void
saga_create(Saga *saga, Datum input)
{
	Row *row = &saga->row;

	attach_definition(saga, definition_latest(saga->name));
	saga->now = GetCurrentTimestamp();
	saga->input = input;
	uuid_generate(&saga->id, saga->now);
	memset(row->nulls, true, sizeof(row->nulls));
	row_set_pointer(row, SAGA_ID, &saga->id);
	row_set_pointer(row, SAGA_NAME, saga->name);
	row_set_pointer(row, SAGA_KEY, saga->key);
	row_set(row, SAGA_VERSION, Int32GetDatum(saga->definition->version), false);
	row_set(row, SAGA_INPUT, input, false);
	row_set(row, SAGA_STARTED_AT, TimestampTzGetDatum(saga->now), false);
}

static void
save_step(Store *steps, const Saga *saga, const Step *step)
{
	Row row = {.store = steps, .exists = ItemPointerIsValid(&step->tid), .tid = step->tid};

	row_set_pointer(&row, STEP_SAGA_ID, &saga->id);
	row_set(&row, STEP_POSITION, Int32GetDatum(step->position + 1), false);
	row_set_pointer(&row, STEP_ID, &step->id);
	row_set(&row, STEP_ISSUED_AT, TimestampTzGetDatum(step->issued_at), false);
	row_set(&row, STEP_PHASE_BEGAN_AT, TimestampTzGetDatum(step->phase_began_at), false);
	row_set(&row, STEP_STATE, CStringGetTextDatum(step_state_names[step->state]), false);
	row_set(&row, STEP_ATTEMPTS, Int32GetDatum(step->attempts), false);
	row_set_pointer(&row, STEP_RESULT, DatumGetPointer(step->result));
	row_set_pointer(&row, STEP_ERROR, step->failure.message);
	row_set_pointer(&row, STEP_REFUSAL, DatumGetPointer(step->failure.refusal));
	row_set_pointer(&row, STEP_COMMAND_ID, step->command_id);
	row_set(&row, STEP_IN_FLIGHT, BoolGetDatum(true), !step->in_flight);
	row_set(&row, STEP_STUCK, BoolGetDatum(true), !step->stuck);
	row_set(&row, STEP_LOCK_WAIT, Int64GetDatum(step->lock_wait), step->lock_wait == 0);
	row_set(&row, STEP_SIGNAL_OK, BoolGetDatum(step->signal_ok), !step->signalled);
	row_set_pointer(&row, STEP_SIGNAL_RESULT, DatumGetPointer(step->signal_result));
	row_write(&row);
}

void
saga_save(Saga *saga)
{
	Row *row = &saga->row;
	Store steps;

	history_save(saga);

	row_set(row, SAGA_STATE, CStringGetTextDatum(saga_state_names[saga->state]), false);
	row_set(row, SAGA_POSITION, Int32GetDatum(saga->position + 1), false);
	row_set(row, SAGA_OLD_UNDOING, BoolGetDatum(false), false);
	row_set(row, SAGA_OLD_AWAITING, BoolGetDatum(false), false);
	row_set(row, SAGA_OLD_COMMAND_ID, (Datum) 0, true);
	row_set_pointer(row, SAGA_CAUSE, saga->cause.message);
	row_set_pointer(row, SAGA_REFUSAL, DatumGetPointer(saga->cause.refusal));
	if (saga->state != SAGA_STUCK || row->nulls[SAGA_STUCK_AT])
		row_set(row, SAGA_STUCK_AT, TimestampTzGetDatum(saga->now), saga->state != SAGA_STUCK);
	row_set(row, SAGA_FINISHED_AT, TimestampTzGetDatum(saga->now), !saga_is_finished(saga));
	row_set(row, SAGA_HISTORY_LENGTH, Int32GetDatum(saga->history_length), false);
	row_write(row);

	store_open(&steps, &step_table, RowExclusiveLock);
	for (int i = 0; i < saga->nsteps; i++)
	{
		if (saga->steps[i].changed)
			save_step(&steps, saga, &saga->steps[i]);
	}
	store_close(&steps);
	timers_save(saga);
}

void
saga_close(Saga *saga)
{
	row_unlock(&saga->row);
	store_close(&saga->store);
}

/* A saga that 0.1.0 left stuck has no timer, so its command stands only in its own row. */
static bool
find_by_old_command(const text *command_id, pg_uuid_t *id)
{
	Store sagas;
	StoreScan scan;
	ScanKeyData key;
	bool found;

	store_key_text(&key, 0, command_id);
	store_open(&sagas, &saga_table, AccessShareLock);
	store_scan_begin(&scan, &sagas, SAGA_BY_OLD_COMMAND_ID, NULL, &key, 1);
	found = store_scan_next(&scan, ForwardScanDirection);
	if (found)
		*id = *DatumGetUUIDP(scan.values[SAGA_ID]);
	store_scan_end(&scan);
	store_close(&sagas);
	return found;
}

/* Converting moves a command from the saga's row to a timer.  Looking in that order cannot miss it on its way. */
bool
saga_find_by_command(const text *command_id, pg_uuid_t *id)
{
	return find_by_old_command(command_id, id) || timer_find_command(command_id, id);
}
