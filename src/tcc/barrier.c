/*
 * barrier.c
 *	  What a TCC participant remembers of each branch.
 *
 * A branch is first a reservation, and then in its place an outcome, which
 * never changes.  commands/barrier.c says which call leads to which.
 */
#include "postgres.h"

#include "commands/barrier.h"
#include "commands/branch_id.h"
#include "commands/purge.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/key_lock.h"
#include "core/names.h"
#include "core/row.h"
#include "core/sql.h"
#include "core/testing.h"
#include "idempotency/digest.h"
#include "idempotency/retention.h"
#include "idempotency/statement_answer.h"
#include "tcc/barrier.h"

/* The columns of both tables; only an outcome has the last. */
enum
{
	BRANCH_SINCE,
	BRANCH_ISSUED_AT,
	BRANCH_SCOPE,
	BRANCH_ID,
	BRANCH_DIGEST,
	BRANCH_CONFIRMED,
	BRANCH_COLUMNS
};

static TableDef reservation_table = {
	"tcc_reservation",
	"timestamptz timestamptz text text bytea",
	{"tcc_reservation_pkey"}};
static TableDef outcome_table = {
	"tcc_outcome",
	"timestamptz timestamptz text text bytea bool",
	{"tcc_outcome_pkey", "tcc_outcome_age"}};

static const BarrierTable purged_table = {
	.def = &outcome_table,
	.space = LOCK_SPACE_BRANCH,
	.age_index = 1,
	.id_column = BRANCH_ID,
	.issued_at_column = BRANCH_ISSUED_AT,
};

typedef struct Branch
{
	const text *scope;
	const text *id;
	BarrierState state;
	Store reservations;
	Store outcomes;
	Row reservation;
	Row outcome;
	const Row *row; /* whichever of the two exists */
} Branch;

static int reservation_warning_age_ms = 10 * SECS_PER_MINUTE * 1000;

void
tcc_barrier_define_settings(void)
{
	DefineCustomIntVariable("outbox.reservation_warning_age", "The age at which health reports a TCC reservation.",
							NULL, &reservation_warning_age_ms, reservation_warning_age_ms, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

/* One lock covers the branch's row in either table. */
static TransactionId
probe_branch(void *arg)
{
	Branch *branch = arg;
	ScanKeyData keys[2];
	TransactionId writer;

	store_key_text(&keys[0], 0, branch->id);
	store_key_text(&keys[1], 1, branch->scope);
	writer = row_probe(&branch->reservation, 0, keys, lengthof(keys));
	if (TransactionIdIsValid(writer) || branch->reservation.exists)
		return writer;
	return row_probe(&branch->outcome, 0, keys, lengthof(keys));
}

/* Locks the branch and reads it, once no other transaction is changing it. */
static void
open_branch(Branch *branch, const text *scope, const text *id)
{
	uint64 lock = lock_id(scope, id);

	*branch = (Branch){
		.scope = scope,
		.id = id,
		.reservation = {.store = &branch->reservations, .space = LOCK_SPACE_BRANCH, .lock = lock},
		.outcome = {.store = &branch->outcomes, .space = LOCK_SPACE_BRANCH, .lock = lock},
	};
	store_open(&branch->reservations, &reservation_table, RowExclusiveLock);
	store_open(&branch->outcomes, &outcome_table, RowExclusiveLock);
	(void) key_lock_and_read(LOCK_SPACE_BRANCH, lock, probe_branch, branch, true);
	TEST_POINT("row_locked");

	branch->row = branch->reservation.exists ? &branch->reservation : &branch->outcome;
	if (branch->reservation.exists)
		branch->state = STATE_DONE;
	else if (branch->outcome.exists)
		branch->state = DatumGetBool(branch->outcome.values[BRANCH_CONFIRMED]) ? STATE_CONFIRMED : STATE_UNDONE;
	else
		branch->state = STATE_UNKNOWN;
}

static void
close_branch(Branch *branch)
{
	row_unlock(&branch->reservation);
	store_close(&branch->outcomes);
	store_close(&branch->reservations);
}

static void
move_branch(Branch *branch, BarrierState state, Datum digest, TimestampTz issued_at)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum values[BRANCH_COLUMNS];
	bool nulls[BRANCH_COLUMNS] = {false};

	if (branch->state == STATE_DONE)
	{
		if (!branch->reservation.nulls[BRANCH_ISSUED_AT])
			issued_at = Max(issued_at, DatumGetTimestampTz(branch->reservation.values[BRANCH_ISSUED_AT]));
		store_delete(&branch->reservations, &branch->reservation.tid);
	}
	values[BRANCH_SINCE] = TimestampTzGetDatum(state == STATE_DONE ? now : Max(now, issued_at));
	values[BRANCH_ISSUED_AT] = TimestampTzGetDatum(issued_at);
	nulls[BRANCH_ISSUED_AT] = issued_at == UNDATED;
	values[BRANCH_SCOPE] = PointerGetDatum(branch->scope);
	values[BRANCH_ID] = PointerGetDatum(branch->id);
	values[BRANCH_DIGEST] = digest;
	values[BRANCH_CONFIRMED] = BoolGetDatum(state == STATE_CONFIRMED);
	(void) store_insert(state == STATE_DONE ? &branch->reservations : &branch->outcomes, values, nulls);
}

/* What this statement was told the first time.  A Cancel's row does not show whether it had anything to give back. */
static Verdict
verdict_for_recheck(BarrierCall call)
{
	if (call == BARRIER_UNDO)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("a concurrent update made the statement call outbox.tcc_cancel() again"),
				 errhint("Retry the transaction, or make the call in a MATERIALIZED CTE.")));
	return VERDICT_APPLY;
}

static Datum
pass_barrier(FunctionCallInfo fcinfo, const char *function, BarrierCall call)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *id = arg_key(fcinfo, 1, "branch_id");
	Datum params = arg_payload(fcinfo, 2, "params");
	TimestampTz issued_at = arg_issued_at(fcinfo, 3, "issued_at");
	Digest digest;
	Branch branch;
	BarrierRule rule;

	access_require(CAP_CLAIM, scope);
	require_writable(function);
	digest_jsonb(&digest, params);
	if (issued_at == UNDATED && branch_id_time(id, &issued_at))
		(void) check_issued_at(issued_at, "the time in branch_id");

	open_branch(&branch, scope, id);
	if (branch.state != STATE_UNKNOWN && !digest_matches(&digest, branch.row->values[BRANCH_DIGEST]))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 errmsg("branch %s in scope %s was already used with other params", quoted(id), quoted(scope)),
				 errhint("Give Try, Confirm and Cancel the params that the branch was enlisted with.")));

	rule = barrier_judge(call, branch.state, scope, id, issued_at);
	if (rule.verdict == VERDICT_REPEAT && branch.row->is_from_statement && is_rechecking_row(fcinfo))
		rule.verdict = verdict_for_recheck(call);
	if (rule.next != branch.state)
		move_branch(&branch, rule.next, DigestGetDatum(&digest), issued_at);
	close_branch(&branch);
	PG_RETURN_TEXT_P(verdict_to_text(rule.verdict));
}

PG_FUNCTION_INFO_V1(outbox_tcc_try);
Datum
outbox_tcc_try(PG_FUNCTION_ARGS)
{
	return pass_barrier(fcinfo, "tcc_try", BARRIER_DO);
}

PG_FUNCTION_INFO_V1(outbox_tcc_confirm);
Datum
outbox_tcc_confirm(PG_FUNCTION_ARGS)
{
	return pass_barrier(fcinfo, "tcc_confirm", BARRIER_CONFIRM);
}

PG_FUNCTION_INFO_V1(outbox_tcc_cancel);
Datum
outbox_tcc_cancel(PG_FUNCTION_ARGS)
{
	return pass_barrier(fcinfo, "tcc_cancel", BARRIER_UNDO);
}

PG_FUNCTION_INFO_V1(outbox_tcc_reject);
Datum
outbox_tcc_reject(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *id = arg_key(fcinfo, 1, "branch_id");
	Branch branch;

	access_require(CAP_CLAIM, scope);
	require_writable("tcc_reject");
	open_branch(&branch, scope, id);

	/* Another transaction's Try did reserve something, and only a Cancel gives it back. */
	if (!branch.reservation.is_own)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("branch %s in scope %s is not reserved by this transaction", quoted(id), quoted(scope)),
				 errhint("Call outbox.tcc_reject() once, in the transaction where outbox.tcc_try() said 'apply'.")));
	move_branch(&branch, STATE_UNDONE, branch.row->values[BRANCH_DIGEST], UNDATED);
	close_branch(&branch);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_reservation_warning_age);
Datum
outbox_reservation_warning_age(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	return SQL_DURATION((int64) reservation_warning_age_ms * 1000).value;
}

static int
purge_scope(const text *scope, TimestampTz cutoff, int limit)
{
	return barrier_purge(&purged_table, scope, cutoff, limit);
}

bool
tcc_barrier_purge(void)
{
	static ScopePurge purge = {
		.name = "tcc barrier purge",
		.next_scope = "SELECT min(scope) FROM outbox.tcc_outcome WHERE scope > $1",
		.purge = purge_scope,
	};

	return purge_by_scope(&purge);
}
