/*
 * barrier.c
 *	  What a TCC participant remembers of each branch.
 *
 * Try, Confirm and Cancel come in any order, any number of times.  A branch's
 * state is written in the transaction that changes the caller's data: first a
 * reservation, and then in its place an outcome, which never changes.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/names.h"
#include "core/row.h"
#include "core/sql.h"
#include "core/testing.h"
#include "tcc/barrier.h"
#include "idempotency/digest.h"
#include "idempotency/retention.h"

#define PURGE_BATCH 2000
#define SCOPES_PER_TURN 100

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

typedef enum BranchState
{
	UNKNOWN,
	RESERVED,
	CONFIRMED,
	CANCELLED,
	BRANCH_STATES
} BranchState;

/* What a call answers, and where it leaves the branch, for each state that it may find. */
typedef struct Rule
{
	const char *verdict;
	BranchState next;
} Rule;

static const Rule try_rules[BRANCH_STATES] = {
	[UNKNOWN] = {"apply", RESERVED},
	[RESERVED] = {"repeat", RESERVED},
	[CONFIRMED] = {"repeat", CONFIRMED},
	[CANCELLED] = {"refused", CANCELLED},
};

static const Rule confirm_rules[BRANCH_STATES] = {
	[UNKNOWN] = {"refused", UNKNOWN},
	[RESERVED] = {"apply", CONFIRMED},
	[CONFIRMED] = {"repeat", CONFIRMED},
	[CANCELLED] = {"refused", CANCELLED},
};

static const Rule cancel_rules[BRANCH_STATES] = {
	[UNKNOWN] = {"empty", CANCELLED},
	[RESERVED] = {"apply", CANCELLED},
	[CONFIRMED] = {"refused", CONFIRMED},
	[CANCELLED] = {"repeat", CANCELLED},
};

typedef struct Branch
{
	const text *scope;
	const text *id;
	BranchState state;
	Store reservations;
	Store outcomes;
	Row reservation;
	Row outcome;
	const Row *row; /* whichever of the two exists */
} Branch;

static int reservation_warning_age_ms = 10 * SECS_PER_MINUTE * 1000;

void
barrier_define_settings(void)
{
	DefineCustomIntVariable("outbox.reservation_warning_age", "The age at which health reports a TCC reservation.",
							NULL, &reservation_warning_age_ms, reservation_warning_age_ms, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

/* One lock covers the branch's row in either table.  Nobody may wait for a transaction while holding it. */
static void
lock_rows(Branch *branch)
{
	ScanKeyData keys[2];

	store_key_text(&keys[0], 0, branch->id);
	store_key_text(&keys[1], 1, branch->scope);
	for (;;)
	{
		bool settled;

		(void) row_lock(&branch->reservation, 0, keys, lengthof(keys), true);
		if (branch->reservation.exists)
			return;
		settled = row_lock(&branch->outcome, 0, keys, lengthof(keys), false);
		row_unlock(&branch->reservation);
		if (settled)
			return;

		/* If that writer rolls back, a Try may get in first. */
		(void) row_lock(&branch->outcome, 0, keys, lengthof(keys), true);
		row_unlock(&branch->outcome);
	}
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
	lock_rows(branch);

	branch->row = branch->reservation.exists ? &branch->reservation : &branch->outcome;
	if (branch->reservation.exists)
		branch->state = RESERVED;
	else if (branch->outcome.exists)
		branch->state = DatumGetBool(branch->outcome.values[BRANCH_CONFIRMED]) ? CONFIRMED : CANCELLED;
	else
		branch->state = UNKNOWN;
}

static void
close_branch(Branch *branch)
{
	row_unlock(&branch->reservation);
	store_close(&branch->outcomes);
	store_close(&branch->reservations);
}

static void
move_branch(Branch *branch, BranchState state, Datum digest, TimestampTz issued_at)
{
	TimestampTz now = GetCurrentTimestamp();
	Datum values[BRANCH_COLUMNS];
	bool nulls[BRANCH_COLUMNS] = {false};

	if (branch->state == RESERVED)
	{
		if (!branch->reservation.nulls[BRANCH_ISSUED_AT])
			issued_at = Max(issued_at, DatumGetTimestampTz(branch->reservation.values[BRANCH_ISSUED_AT]));
		store_delete(&branch->reservations, &branch->reservation.tid);
	}
	values[BRANCH_SINCE] = TimestampTzGetDatum(state == RESERVED ? now : Max(now, issued_at));
	values[BRANCH_ISSUED_AT] = TimestampTzGetDatum(issued_at);
	nulls[BRANCH_ISSUED_AT] = issued_at == UNDATED;
	values[BRANCH_SCOPE] = PointerGetDatum(branch->scope);
	values[BRANCH_ID] = PointerGetDatum(branch->id);
	values[BRANCH_DIGEST] = digest;
	values[BRANCH_CONFIRMED] = BoolGetDatum(state == CONFIRMED);
	(void) store_insert(state == RESERVED ? &branch->reservations : &branch->outcomes, values, nulls);
}

static Datum
pass_barrier(FunctionCallInfo fcinfo, const char *function, const Rule *rules)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *id = arg_key(fcinfo, 1, "branch_id");
	Datum params = arg_payload(fcinfo, 2, "params");
	TimestampTz issued_at = arg_issued_at(fcinfo, 3, "issued_at");
	Digest digest;
	Branch branch;
	Rule rule;

	access_require(CAP_CLAIM, scope);
	require_writable(function);
	digest_jsonb(&digest, params);

	open_branch(&branch, scope, id);
	if (branch.state == UNKNOWN)
		horizon_check(scope, id, issued_at);
	else if (!digest_matches(&digest, branch.row->values[BRANCH_DIGEST]))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 errmsg("branch %s in scope %s was already used with other params", quoted(id), quoted(scope)),
				 errhint("Give Try, Confirm and Cancel the params that the branch was enlisted with.")));

	rule = rules[branch.state];
	if (rule.next != branch.state)
		move_branch(&branch, rule.next, DigestGetDatum(&digest), issued_at);
	close_branch(&branch);
	PG_RETURN_TEXT_P(cstring_to_text(rule.verdict));
}

PG_FUNCTION_INFO_V1(outbox_tcc_try);
Datum
outbox_tcc_try(PG_FUNCTION_ARGS)
{
	return pass_barrier(fcinfo, "tcc_try", try_rules);
}

PG_FUNCTION_INFO_V1(outbox_tcc_confirm);
Datum
outbox_tcc_confirm(PG_FUNCTION_ARGS)
{
	return pass_barrier(fcinfo, "tcc_confirm", confirm_rules);
}

PG_FUNCTION_INFO_V1(outbox_tcc_cancel);
Datum
outbox_tcc_cancel(PG_FUNCTION_ARGS)
{
	return pass_barrier(fcinfo, "tcc_cancel", cancel_rules);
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
	move_branch(&branch, CANCELLED, branch.row->values[BRANCH_DIGEST], UNDATED);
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

/* The horizon commits with the deletions, so a call that misses its branch is sure to see it.  True for a full batch. */
static bool
purge_scope(const text *scope, TimestampTz cutoff)
{
	SqlResult *gone = sql_run("WITH gone AS (DELETE FROM outbox.tcc_outcome WHERE ctid = ANY (ARRAY("
							  "  SELECT ctid FROM outbox.tcc_outcome WHERE scope = $1 AND retained_from <= $2 ORDER BY retained_from LIMIT $3))"
							  " RETURNING issued_at) SELECT count(*), max(issued_at) FROM gone",
							  SQL_TEXT(scope), SQL_TIME(cutoff), SQL_INT4(PURGE_BATCH));

	if (!sql_isnull(gone, 0, 1))
		horizon_raise(scope, sql_time(gone, 0, 1));
	TEST_POINT("tcc_purged");
	return sql_int8(gone, 0, 0) == PURGE_BATCH;
}

/* It steps through the index from scope to scope, and looks at the oldest branch of each. */
bool
barrier_purge(void)
{
	static char last_scope[MAX_NAME_BYTES + 1] = "";
	static bool another_pass = false;
	bool more;

	if (!retention_begin_purge())
		return false;
	for (int i = 0; i < SCOPES_PER_TURN; i++)
	{
		SqlResult *oldest = sql_run("SELECT scope, retained_from FROM outbox.tcc_outcome WHERE scope > $1"
									" ORDER BY scope, retained_from LIMIT 1",
									SQL_CSTRING(last_scope));
		TimestampTz cutoff;

		if (oldest->count == 0)
		{
			more = another_pass;
			another_pass = false;
			last_scope[0] = '\0';
			return more;
		}
		text_to_cstring_buffer(sql_text(oldest, 0, 0), last_scope, sizeof(last_scope));
		cutoff = GetCurrentTimestamp() - retention_of(sql_text(oldest, 0, 0));
		if (sql_time(oldest, 0, 1) <= cutoff)
		{
			another_pass |= purge_scope(sql_text(oldest, 0, 0), cutoff);
			break;
		}
	}
	return true;
}
