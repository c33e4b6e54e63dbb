/*
 * barrier.c
 *	  saga_enter and saga_leave: a participant's record of the steps that it was sent.
 *
 * An action and its compensation share one row, so whichever comes second sees
 * the first.  Between entering and leaving nothing is written: the step's lock
 * is held, and the transaction cannot commit.
 */
#include "postgres.h"

#include "commands/barrier.h"
#include "commands/command.h"
#include "commands/purge.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/key_lock.h"
#include "core/names.h"
#include "core/row.h"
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

static const BarrierTable purged_table = {
	.def = &barrier_table,
	.space = LOCK_SPACE_SAGA,
	.age_index = BARRIER_BY_AGE,
	.id_column = BARRIER_STEP_ID,
	.issued_at_column = BARRIER_ISSUED_AT,
};

static const char *const state_names[] = {
	[STATE_DONE] = "done", [STATE_FAILED] = "failed", [STATE_UNDONE] = "compensated", NULL};
static const char *const phase_names[] = {[BARRIER_DO] = "action", [BARRIER_UNDO] = "compensation", NULL};

typedef struct StepCommand
{
	text *scope;
	ReceivedCommand received;
	text *step_id;
	BarrierCall phase;
	TimestampTz issued_at;

	Store store;
	Row row;
} StepCommand;

/* What a transaction remembers from entering to leaving. */
typedef struct Entry
{
	uint64 lock;
	BarrierCall phase;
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
		issued_at = DirectFunctionCall3(timestamptz_in, CStringGetDatum(written),
										ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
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
	text *phase;

	command->scope = arg_name(fcinfo, 0, "scope");
	command->received = arg_command(fcinfo, 1);
	phase = command_text(command->received.body, "phase", MAX_NAME_BYTES);
	command->phase = check_choice(PointerGetDatum(phase), "phase", phase_names);
	command->step_id = command_text(command->received.body, "step_id", MAX_KEY_BYTES);
	command->issued_at = read_issued_at(command->received.body);
}

static BarrierState
lock_record(StepCommand *command)
{
	ScanKeyData keys[2];

	store_open(&command->store, &barrier_table, RowExclusiveLock);
	command->row = (Row){.store = &command->store, .space = LOCK_SPACE_SAGA};
	command->row.lock = lock_id(command->scope, command->step_id);
	store_key_text(&keys[0], 0, command->step_id);
	store_key_text(&keys[1], 1, command->scope);
	(void) row_lock(&command->row, BARRIER_BY_STEP, keys, lengthof(keys), true);
	return command->row.exists ? check_choice(command->row.values[BARRIER_STATE], "state", state_names) : STATE_UNKNOWN;
}

static void
write_record(StepCommand *command, BarrierState state, Jsonb *result)
{
	Row *row = &command->row;

	if (!row->exists)
		row_set(row, BARRIER_ISSUED_AT, TimestampTzGetDatum(command->issued_at), false);
	row_set(row, BARRIER_KEPT_FROM, TimestampTzGetDatum(Max(GetCurrentTimestamp(), command->issued_at)), false);
	row_set_pointer(row, BARRIER_STEP_ID, command->step_id);
	row_set_pointer(row, BARRIER_SCOPE, command->scope);
	row_set(row, BARRIER_STATE, CStringGetTextDatum(state_names[state]), false);
	row_set_pointer(row, BARRIER_RESULT, result);
	row_write(row);
}

/* For every verdict but "apply". */
static void
answer(StepCommand *command, BarrierState state, Verdict verdict)
{
	const Row *row = &command->row;

	if (verdict == VERDICT_EMPTY)
		write_record(command, STATE_UNDONE, NULL);
	if (verdict == VERDICT_REPEAT)
		command_reply(&command->received, state != STATE_FAILED,
					  row->nulls[BARRIER_RESULT] ? NULL : DatumGetJsonbP(row->values[BARRIER_RESULT]));
	else
		command_reply(&command->received, verdict == VERDICT_EMPTY, NULL);
}

PG_FUNCTION_INFO_V1(outbox_saga_enter);
Datum
outbox_saga_enter(PG_FUNCTION_ARGS)
{
	StepCommand command;
	BarrierState state;
	Verdict verdict;

	read_arguments(&command, fcinfo);
	access_require(CAP_CLAIM, command.scope);
	require_writable("saga_enter");
	if (open_work_find(&open_entry, command.scope, command.step_id) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_IN_PROGRESS),
				 errmsg("this transaction has entered step %s in scope %s and not left it",
						quoted(command.step_id), quoted(command.scope)),
				 errhint("Call outbox.saga_leave() for each command before going on to the next.")));

	state = lock_record(&command);
	verdict = barrier_judge(command.phase, state, command.scope, command.step_id, command.issued_at).verdict;
	if (verdict == VERDICT_APPLY)
	{
		Entry *entry = open_work_begin(&open_entry, command.scope, command.step_id, sizeof(Entry));

		*entry = (Entry){command.row.lock, command.phase};
	}
	else
	{
		answer(&command, state, verdict);
		row_unlock(&command.row);
	}
	store_close(&command.store);
	PG_RETURN_TEXT_P(verdict_to_text(verdict));
}

/* A saga that cannot go back sends a failed command again, and that must not be a repeat. */
static bool
is_retriable(const StepCommand *command)
{
	JsonbValue *retriable = json_member(&command->received.body->root, "retriable");

	return command->phase == BARRIER_UNDO ||
		   (retriable != NULL && retriable->type == jbvBool && retriable->val.boolean);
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
				 errhint("Call outbox.saga_leave() only when outbox.saga_enter() says 'apply', "
						 "and in the same transaction.")));

	if (ok || !is_retriable(&command))
	{
		BarrierState state = command.phase == BARRIER_UNDO ? STATE_UNDONE : STATE_DONE;

		(void) lock_record(&command);
		write_record(&command, ok ? state : STATE_FAILED, result);
		row_unlock(&command.row);
		store_close(&command.store);
	}
	command_reply(&command.received, ok, result);
	open_work_finish(entry);
	PG_RETURN_VOID();
}

static int
purge_scope(const text *scope, TimestampTz cutoff, int limit)
{
	return barrier_purge(&purged_table, scope, cutoff, limit);
}

bool
saga_barrier_purge(void)
{
	static ScopePurge purge = {
		.name = "saga barrier purge",
		.next_scope = "SELECT min(scope) FROM outbox.saga_barrier WHERE scope > $1",
		.purge = purge_scope,
	};

	return purge_by_scope(&purge);
}
