/*
 * barrier.c
 *	  saga_enter and saga_leave: a participant's record of the steps that it was sent.
 *
 * An action and its compensation share one row, so whichever comes second sees
 * the first.  Between entering and leaving nothing is written: the step's lock
 * is held, and an obligation keeps the transaction from committing.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/names.h"
#include "core/row.h"
#include "core/testing.h"
#include "core/key_lock.h"
#include "commands/command.h"
#include "idempotency/open_work.h"
#include "idempotency/retention.h"
#include "saga/barrier.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

enum
{
	BARRIER_ISSUED_AT,
	BARRIER_KEPT_FROM,
	BARRIER_STEP_ID,
	BARRIER_SCOPE,
	BARRIER_STATE,
	BARRIER_RESULT,
	BARRIER_COLUMNS
};

enum
{
	BARRIER_BY_STEP,
	BARRIER_BY_AGE
};

static TableDef barrier_table = {
	"saga_barrier",
	"timestamptz timestamptz text text text jsonb",
	{"saga_barrier_pkey", "saga_barrier_age"}};

typedef enum Record
{
	RECORD_DONE,
	RECORD_FAILED,
	RECORD_COMPENSATED,
	RECORD_NONE
} Record;

static const char *const record_names[] = {"done", "failed", "compensated", NULL};

typedef enum Phase
{
	PHASE_ACTION,
	PHASE_COMPENSATION
} Phase;

static const char *const phase_names[] = {"action", "compensation", NULL};

typedef enum Verdict
{
	VERDICT_APPLY,
	VERDICT_REPEAT,
	VERDICT_EMPTY,
	VERDICT_REFUSED
} Verdict;

static const char *const verdict_names[] = {"apply", "repeat", "empty", "refused"};

static const Verdict verdicts[][2] = {
	[RECORD_NONE] = {VERDICT_APPLY, VERDICT_EMPTY},
	[RECORD_DONE] = {VERDICT_REPEAT, VERDICT_APPLY},
	[RECORD_FAILED] = {VERDICT_REPEAT, VERDICT_EMPTY},
	[RECORD_COMPENSATED] = {VERDICT_REFUSED, VERDICT_REPEAT},
};

typedef struct StepCommand
{
	text *scope;
	ReceivedCommand received;
	text *step_id;
	Phase phase;
	TimestampTz issued_at;

	Store store;
	Row row;
} StepCommand;

/* What a transaction remembers from entering to leaving. */
typedef struct Entry
{
	uint64 lock;
	Phase phase;
} Entry;

static void
release_entry(void *data)
{
	key_lock_release_as(CurrentResourceOwner, LOCK_SPACE_SAGA, ((Entry *) data)->lock);
}

static const OpenWorkKind open_entry = {"step", "saga_enter", "saga_leave", release_entry};

static TimestampTz
read_issued_at(Jsonb *command)
{
	char *written = text_to_cstring(command_text(command, "issued_at", MAX_NAME_BYTES));
	MemoryContext memory = CurrentMemoryContext;
	volatile Datum issued_at;

	PG_TRY();
	{
		issued_at = DirectFunctionCall3(timestamptz_in, CStringGetDatum(written), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("issued_at %s is not a time", quoted_cstring(written)),
				 errhint("Pass the payload of the command's event, unchanged.")));
	}
	PG_END_TRY();
	return check_issued_at(DatumGetTimestampTz(issued_at), "issued_at");
}

static void
read_arguments(StepCommand *command, FunctionCallInfo fcinfo)
{
	command->scope = arg_name(fcinfo, 0, "scope");
	command->received = arg_command(fcinfo, 1);
	command->phase = check_choice(PointerGetDatum(command_text(command->received.body, "phase", MAX_NAME_BYTES)), "phase", phase_names);
	command->step_id = command_text(command->received.body, "step_id", MAX_KEY_BYTES);
	command->issued_at = read_issued_at(command->received.body);
}

static Record
lock_record(StepCommand *command)
{
	ScanKeyData keys[2];

	store_open(&command->store, &barrier_table, RowExclusiveLock);
	command->row = (Row){.store = &command->store, .space = LOCK_SPACE_SAGA, .lock = lock_id(command->scope, command->step_id)};
	store_key_text(&keys[0], 0, command->step_id);
	store_key_text(&keys[1], 1, command->scope);
	(void) row_lock(&command->row, BARRIER_BY_STEP, keys, lengthof(keys), true);
	return command->row.exists ? check_choice(command->row.values[BARRIER_STATE], "state", record_names) : RECORD_NONE;
}

static void
write_record(StepCommand *command, Record record, Jsonb *result)
{
	Row *row = &command->row;

	if (!row->exists)
		row_set(row, BARRIER_ISSUED_AT, TimestampTzGetDatum(command->issued_at), false);
	row_set(row, BARRIER_KEPT_FROM, TimestampTzGetDatum(Max(GetCurrentTimestamp(), command->issued_at)), false);
	row_set_pointer(row, BARRIER_STEP_ID, command->step_id);
	row_set_pointer(row, BARRIER_SCOPE, command->scope);
	row_set(row, BARRIER_STATE, CStringGetTextDatum(record_names[record]), false);
	row_set_pointer(row, BARRIER_RESULT, result);
	row_write(row);
}

/* For every verdict but "apply". */
static void
answer(StepCommand *command, Record record, Verdict verdict)
{
	const Row *row = &command->row;

	if (verdict == VERDICT_EMPTY && !TEST_DISABLED("saga_empty_record"))
		write_record(command, RECORD_COMPENSATED, NULL);
	if (verdict == VERDICT_REPEAT)
		command_reply(&command->received, record != RECORD_FAILED,
					  row->nulls[BARRIER_RESULT] ? NULL : DatumGetJsonbP(row->values[BARRIER_RESULT]));
	else
		command_reply(&command->received, verdict == VERDICT_EMPTY, NULL);
}

PG_FUNCTION_INFO_V1(outbox_saga_enter);
Datum
outbox_saga_enter(PG_FUNCTION_ARGS)
{
	StepCommand command;
	Record record;
	Verdict verdict;

	read_arguments(&command, fcinfo);
	access_require(CAP_CLAIM, command.scope);
	require_writable("saga_enter");
	if (open_work_find(&open_entry, command.scope, command.step_id) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_IN_PROGRESS),
				 errmsg("this transaction has entered step %s in scope %s and not left it", quoted(command.step_id), quoted(command.scope)),
				 errhint("Call outbox.saga_leave() for each command before going on to the next.")));

	record = lock_record(&command);
	if (record == RECORD_NONE)
		horizon_check(command.scope, command.step_id, command.issued_at);
	verdict = verdicts[record][command.phase];
	if (verdict == VERDICT_APPLY)
		*(Entry *) open_work_begin(&open_entry, command.scope, command.step_id, sizeof(Entry)) = (Entry){command.row.lock, command.phase};
	else
	{
		answer(&command, record, verdict);
		row_unlock(&command.row);
	}
	store_close(&command.store);
	PG_RETURN_TEXT_P(cstring_to_text(verdict_names[verdict]));
}

/* A saga that cannot go back sends a failed command again, and that must not be a repeat. */
static bool
is_retriable(const StepCommand *command)
{
	JsonbValue *retriable = json_member(&command->received.body->root, "retriable");

	return command->phase == PHASE_COMPENSATION || (retriable != NULL && retriable->type == jbvBool && retriable->val.boolean);
}

PG_FUNCTION_INFO_V1(outbox_saga_leave);
Datum
outbox_saga_leave(PG_FUNCTION_ARGS)
{
	StepCommand command;
	bool ok;
	Datum given;
	Jsonb *result;
	Entry *entry;

	read_arguments(&command, fcinfo);
	ok = DatumGetBool(arg_required(fcinfo, 2, "ok"));
	given = arg_payload_or_null(fcinfo, 3, "result");
	result = given == (Datum) 0 ? NULL : DatumGetJsonbP(given);
	access_require(CAP_CLAIM, command.scope);
	require_writable("saga_leave");
	entry = open_work_find(&open_entry, command.scope, command.step_id);
	if (entry == NULL || entry->phase != command.phase)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("this transaction has not entered the %s of step %s in scope %s",
						phase_names[command.phase], quoted(command.step_id), quoted(command.scope)),
				 errhint("Call outbox.saga_leave() only when outbox.saga_enter() says 'apply', and in the same transaction.")));

	if (ok || !is_retriable(&command))
	{
		Record record = command.phase == PHASE_COMPENSATION ? RECORD_COMPENSATED : RECORD_DONE;

		(void) lock_record(&command);
		write_record(&command, ok ? record : RECORD_FAILED, result);
		row_unlock(&command.row);
		store_close(&command.store);
	}
	command_reply(&command.received, ok, result);
	open_work_finish(entry);
	PG_RETURN_VOID();
}

int
saga_barrier_purge(const text *scope, TimestampTz cutoff, int limit)
{
	TimestampTz horizon = UNDATED;
	ScanKeyData keys[2];
	Store store;
	StoreScan scan;
	int count = 0;

	store_open(&store, &barrier_table, RowExclusiveLock);
	store_key_text(&keys[0], 0, scope);
	store_key_time(&keys[1], 1, BTLessEqualStrategyNumber, cutoff);
	store_scan_begin(&scan, &store, BARRIER_BY_AGE, NULL, keys, lengthof(keys));
	while (count < limit && store_scan_next(&scan, ForwardScanDirection))
	{
		uint64 lock = lock_id(scope, DatumGetTextPP(scan.values[BARRIER_STEP_ID]));

		/* Whoever holds the lock is about to update the row. */
		if (!key_lock_acquire(LOCK_SPACE_SAGA, lock, false))
			continue;
		if (store_try_delete(&store, &scan.tuple->t_self))
		{
			horizon = Max(horizon, DatumGetTimestampTz(scan.values[BARRIER_ISSUED_AT]));
			count++;
		}
		key_lock_release(LOCK_SPACE_SAGA, lock);
	}
	store_scan_end(&scan);
	store_close(&store);
	horizon_raise(scope, horizon);
	return count;
}
