/*
 * decision.c
 *	  Writing a global transaction's one decision.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/testing.h"
#include "commands/coordinator.h"
#include "commands/identity.h"
#include "tcc/tcc.h"
#include "twophase/visit.h"
#include "utils/memutils.h"

/* An abort needs no answer from the participants, so it does not wait long for one. */
#define ABORT_PATIENCE_MS 500

/* For one transaction, "decision IS NULL" keeps the plan off the index of all the undecided ones. */
#define SELECT_EXPIRED(condition) \
	"SELECT id FROM outbox.global_transaction WHERE " condition " AND deadline <= $1 AND coordinator = $2 AND protocol = $3" \
	" ORDER BY deadline LIMIT 100 FOR UPDATE SKIP LOCKED"

/* A 2PC branch, and the visit that looks for it at its participant. */
typedef struct Branch
{
	text *name;
	char *gid;
	Participant participant;
	bool forced_to_commit;
	Visit *visit;
} Branch;

/* The caller holds the row's lock. */
static void
write_decision(const GlobalRecord *global, Decision decision, List *branches, TimestampTz now)
{
	ListCell *cell;

	TEST_POINT("global_before_decision");
	sql_run_latest("UPDATE outbox.global_transaction SET decision = $2, decided_at = $3 WHERE id = $1",
				   SQL_UUID(global->id), SQL_CSTRING(decision_names[decision]), SQL_TIME(now));
	if (global->protocol == PROTOCOL_TCC)
		tcc_send_decision(global);
	foreach(cell, branches)
	{
		const Branch *branch = lfirst(cell);
		const Sighting *sighting = branch->visit == NULL ? NULL : visit_sighting(branch->visit, branch->gid);

		sql_run_latest("UPDATE outbox.global_branch SET due_at = $2, xid = coalesce(nullif($3, 0), xid) WHERE branch_id = $1",
					   SQL_CSTRING(branch->gid), SQL_TIME(now), SQL_INT8(sighting == NULL ? 0 : sighting->xid));
	}
}

/* The 2PC branches, with those of one participant together. */
static List *
read_branches(const GlobalRecord *global)
{
	List *branches = NIL;
	SqlResult *rows;

	if (global->protocol != PROTOCOL_2PC)
		return NIL;
	rows = sql_run_latest("SELECT branch, branch_id, participant, enlisted_by, outcome = 'committed' FROM outbox.global_branch"
						  " WHERE global_id = $1 ORDER BY participant, enlisted_by, branch",
						  SQL_UUID(global->id));
	for (uint64 row = 0; row < rows->count; row++)
	{
		Branch *branch = palloc(sizeof(Branch));

		*branch = (Branch){
			.name = sql_text(rows, row, 0),
			.gid = sql_cstring(rows, row, 1),
			.participant = {sql_cstring(rows, row, 2), sql_cstring(rows, row, 3)},
			.forced_to_commit = sql_bool(rows, row, 4),
		};
		branches = lappend(branches, branch);
	}
	return branches;
}

/* Asks all the participants at once what they have prepared for this transaction. */
static void
look_for_branches(const GlobalRecord *global, List *branches, long patience_ms)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64) patience_ms);
	List *visits = NIL;
	Visit *visit = NULL;
	ListCell *cell;

	foreach(cell, branches)
	{
		Branch *branch = lfirst(cell);

		if (visit == NULL || !participant_equal(&visit->participant, &branch->participant))
		{
			visit = visit_create(&branch->participant, false);
			visit_list(visit, psprintf("%s%s%%", BRANCH_ID_PATTERN, uuid_to_cstring(global->id)));
			visits = lappend(visits, visit);
		}
		branch->visit = visit;
	}
	while ((visit = visits_await(visits, TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline))) != NULL)
		visits = list_delete_ptr(visits, visit);
}

static void
require_prepared(const GlobalRecord *global, List *branches)
{
	ListCell *cell;

	foreach(cell, branches)
	{
		const Branch *branch = lfirst(cell);
		const char *where = participant_describe(&branch->participant);

		if (branch->forced_to_commit || visit_sighting(branch->visit, branch->gid) != NULL)
			continue;
		if (branch->visit->failure != NULL)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_WRONG_STATE),
					 errmsg("cannot commit global transaction %s: branch %s could not be checked",
							uuid_to_cstring(global->id), quoted(branch->name)),
					 errdetail("Could not reach %s: %s", where, branch->visit->failure),
					 errhint("Nothing is decided. Try again, or decide 'abort'.")));
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot commit global transaction %s: branch %s is not prepared", uuid_to_cstring(global->id), quoted(branch->name)),
				 errdetail("No transaction is prepared as '%s' in %s.", branch->gid, where),
				 errhint("Run PREPARE TRANSACTION there first, which needs max_prepared_transactions above zero, or decide 'abort'.")));
	}
}

static Decision
make_decision(const GlobalRecord *global, Decision wanted)
{
	List *branches = read_branches(global);
	bool may_commit = wanted == DECISION_COMMIT && GetCurrentTimestamp() < global->deadline;
	TimestampTz now;

	/* For an abort this only learns the transaction ids, by which a branch committed by hand is noticed. */
	look_for_branches(global, branches, may_commit ? INT_MAX : ABORT_PATIENCE_MS);

	now = GetCurrentTimestamp();
	if (!may_commit || now >= global->deadline)
		wanted = DECISION_ABORT;
	else if (global->protocol == PROTOCOL_TCC)
		tcc_require_votes(global);
	else
		require_prepared(global, branches);
	write_decision(global, wanted, branches, now);
	return wanted;
}

PG_FUNCTION_INFO_V1(outbox_decide);
Datum
outbox_decide(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "global_id"));
	Decision wanted = arg_choice(fcinfo, 1, "outcome", decision_names);
	GlobalRecord global;

	access_require(CAP_COORDINATE, NULL);
	require_writable("decide");

	/* The lock is a write, so even a repeat commits only after the decision is as safe as its own commit. */
	global = global_lock(id);
	global_must_commit(&global);
	if (global.decision == DECISION_NONE)
	{
		MemoryContext visits = AllocSetContextCreate(CurrentMemoryContext, "outbox decision", ALLOCSET_DEFAULT_SIZES);
		MemoryContext caller = MemoryContextSwitchTo(visits);

		global_require_own(&global);
		global.decision = make_decision(&global, wanted);
		MemoryContextSwitchTo(caller);
		MemoryContextDelete(visits);
	}
	PG_RETURN_TEXT_P(cstring_to_text(decision_names[global.decision]));
}

bool
global_abort_expired(Protocol protocol, const pg_uuid_t *id)
{
	TimestampTz now = GetCurrentTimestamp();
	SqlResult *expired = sql_run(id != NULL ? SELECT_EXPIRED("id = $4 AND decision IS NULL") : SELECT_EXPIRED("decided_at IS NULL"),
								 SQL_TIME(now), SQL_CSTRING(coordinator_fingerprint()), SQL_CSTRING(protocol_names[protocol]), SQL_UUID(id));

	for (uint64 row = 0; row < expired->count; row++)
	{
		GlobalRecord global = global_read(sql_uuid(expired, row, 0));

		write_decision(&global, DECISION_ABORT, read_branches(&global), now);
	}
	return expired->count > 0;
}
