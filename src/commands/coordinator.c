/*
 * coordinator.c
 *	  Beginning a global transaction and enlisting its branches.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/testing.h"
#include "commands/command.h"
#include "commands/coordinator.h"
#include "commands/identity.h"
#include "twophase/participant.h"
#include "tcc/tcc.h"

#define SELECT_GLOBAL "SELECT protocol, decision, deadline, coordinator = $2 FROM outbox.global_transaction WHERE id = $1"

const char *const protocol_names[] = {"2pc", "tcc", NULL};
const char *const decision_names[] = {"commit", "abort", NULL};

/* The first subtransaction, not rolled back, that wrote a 2PC record. */
static SubTransactionId record_writer = InvalidSubTransactionId;

static void
transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_PREPARE && record_writer != InvalidSubTransactionId)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot prepare a transaction that holds the record of a 2PC transaction"),
				 errdetail("Nobody could see the record until this transaction ended, and only the record could end it."),
				 errhint("Commit begin_global(), enlist() and decide(), and do each branch's work in a transaction of its own.")));
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		record_writer = InvalidSubTransactionId;
}

static void
subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId parent, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && record_writer >= subtransaction)
		record_writer = InvalidSubTransactionId;
}

static void
forbid_prepare(void)
{
	static bool registered = false;

	if (!registered)
	{
		RegisterXactCallback(transaction_event, NULL);
		RegisterSubXactCallback(subtransaction_event, NULL);
		registered = true;
	}
	if (record_writer == InvalidSubTransactionId)
		record_writer = GetCurrentSubTransactionId();
}

/* A branch that a crash took off the record would be left out of the decision. */
void
global_must_commit(const GlobalRecord *global)
{
	if (!TEST_DISABLED("global_sync_commit"))
		ForceSyncCommit();
	if (global->protocol == PROTOCOL_2PC)
		forbid_prepare();
}

static GlobalRecord
fetch_global(const char *query, const pg_uuid_t *id)
{
	SqlResult *row = sql_run_latest(query, SQL_UUID(id), SQL_CSTRING(coordinator_fingerprint()));

	if (row->count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("global transaction %s does not exist", uuid_to_cstring(id)),
				 errhint("Give an id that outbox.begin_global() returned in this database. A finished one is purged after its retention.")));
	return (GlobalRecord){
		.id = id,
		.protocol = check_choice(sql_datum(row, 0, 0), "protocol", protocol_names),
		.decision = sql_isnull(row, 0, 1) ? DECISION_NONE : check_choice(sql_datum(row, 0, 1), "decision", decision_names),
		.deadline = sql_time(row, 0, 2),
		.inherited = !sql_bool(row, 0, 3),
	};
}

GlobalRecord
global_read(const pg_uuid_t *id)
{
	return fetch_global(SELECT_GLOBAL, id);
}

GlobalRecord
global_lock(const pg_uuid_t *id)
{
	return fetch_global(TEST_DISABLED("global_lock") ? SELECT_GLOBAL : SELECT_GLOBAL " FOR UPDATE", id);
}

void
global_require_own(const GlobalRecord *global)
{
	(void) coordinator_require();
	if (global->inherited)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("global transaction %s belongs to another coordinator", uuid_to_cstring(global->id)),
				 errdetail("It was begun before this database was restored, cloned or upgraded."),
				 errhint("Once the original is stopped for good, call outbox.adopt_coordinator().")));
}

PG_FUNCTION_INFO_V1(outbox_begin_global);
Datum
outbox_begin_global(PG_FUNCTION_ARGS)
{
	Protocol protocol = arg_choice(fcinfo, 0, "protocol", protocol_names);
	int64 timeout = arg_duration(fcinfo, 1, "timeout");
	TimestampTz now = GetCurrentTimestamp();
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));

	access_require(CAP_COORDINATE, NULL);
	require_writable("begin_global");

	uuid_generate(id, now);
	sql_run("INSERT INTO outbox.global_transaction (id, coordinator, protocol, begun_at, deadline) VALUES ($1, $2, $3, $4, $5)",
			SQL_UUID(id), SQL_CSTRING(coordinator_require()), SQL_CSTRING(protocol_names[protocol]), SQL_TIME(now), SQL_TIME(now + timeout));
	if (protocol == PROTOCOL_2PC)
		forbid_prepare();
	PG_RETURN_UUID_P(id);
}

/* The id of a branch that is enlisted already, or NULL. */
static text *
find_branch(const GlobalRecord *global, const text *branch, const Participant *participant, Datum params)
{
	SqlResult *known = sql_run_latest("SELECT branch_id, participant = $3, params IS NOT DISTINCT FROM $4"
									  " FROM outbox.global_branch WHERE global_id = $1 AND branch = $2",
									  SQL_UUID(global->id), SQL_TEXT(branch), SQL_CSTRING(participant->server), SQL_JSONB(params));

	if (known->count == 0)
		return NULL;
	if (!sql_bool(known, 0, 1) || !sql_bool(known, 0, 2))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 sql_bool(known, 0, 1) ? errmsg("branch %s is enlisted with other params", quoted(branch))
									   : errmsg("branch %s is enlisted with another participant", quoted(branch)),
				 errhint("Repeat the first call exactly, or give this branch a name of its own.")));
	return sql_text(known, 0, 0);
}

static void
check_open(const GlobalRecord *global)
{
	if (global->decision != DECISION_NONE || GetCurrentTimestamp() >= global->deadline)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("global transaction %s takes no more branches", uuid_to_cstring(global->id)),
				 global->decision != DECISION_NONE ? errdetail("Its decision is %s.", decision_names[global->decision])
												   : errdetail("It has timed out."),
				 errhint("Start another with outbox.begin_global().")));
	global_require_own(global);
}

/* A branch that could never be resolved is refused before it prepares. */
static void
check_participant(const Participant *participant)
{
	if (!participant_is_local(participant))
		(void) participant_options(participant);
	else if (max_prepared_xacts == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("prepared transactions are disabled on this server"),
				 errhint("Set max_prepared_transactions above zero and restart the server.")));
}

/* A counter in place of the random part would repeat after a restore. */
static text *
new_branch_id(const GlobalRecord *global)
{
	uint32 suffix[2];

	random_bytes(suffix, sizeof(suffix));
	return cstring_to_text(psprintf(BRANCH_ID_PREFIX "%s_%s_%08x%08x",
									coordinator_fingerprint(), uuid_to_cstring(global->id), suffix[0], suffix[1]));
}

PG_FUNCTION_INFO_V1(outbox_enlist);
Datum
outbox_enlist(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "global_id"));
	text *branch = arg_name(fcinfo, 1, "branch");
	text *name = arg_name_or_null(fcinfo, 2, "participant");
	Datum params = arg_payload_or_null(fcinfo, 3, "params");
	Participant participant = {name == NULL ? "" : text_to_cstring(name), GetUserNameFromId(GetUserId(), false)};
	GlobalRecord global;
	text *branch_id;

	access_require(CAP_COORDINATE, NULL);
	require_writable("enlist");
	global = global_lock(id);
	global_must_commit(&global);

	branch_id = find_branch(&global, branch, &participant, params);
	if (branch_id != NULL)
		PG_RETURN_TEXT_P(branch_id);

	check_open(&global);
	branch_id = new_branch_id(&global);
	if (global.protocol == PROTOCOL_TCC)
		tcc_check_branch(&global, branch_id, name, params);
	else
		check_participant(&participant);

	sql_run("INSERT INTO outbox.global_branch"
			" (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id)"
			" VALUES ($1, $2, $3, $4, $5, $6, clock_timestamp(), $7, $8)",
			SQL_UUID(id), SQL_TEXT(branch), SQL_TEXT(branch_id), SQL_CSTRING(coordinator_fingerprint()),
			SQL_CSTRING(participant.server), SQL_CSTRING(participant.role), SQL_JSONB(params),
			SQL_TEXT(global.protocol == PROTOCOL_TCC ? command_id_generate() : NULL));
	PG_RETURN_TEXT_P(branch_id);
}
