/*
 * coordinator.c
 *	  Beginning a global transaction and enlisting its branches.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/branch_id.h"
#include "commands/coordinator.h"
#include "commands/identity.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/task.h"

#define MAX_PROTOCOLS 2

#define SELECT_GLOBAL \
	"SELECT protocol, decision, deadline, coordinator = $2 FROM outbox.global_transaction WHERE id = $1"

const char *const decision_names[] = {"commit", "abort", NULL};

static const Protocol *protocols[MAX_PROTOCOLS + 1];
static const char *protocol_names[MAX_PROTOCOLS + 1];

void
protocol_register(const Protocol *protocol)
{
	int n = 0;

	while (protocols[n] != NULL)
		n++;
	if (n == MAX_PROTOCOLS)
		elog(ERROR, "too many commit protocols");
	protocols[n] = protocol;
	protocol_names[n] = protocol->name;
}

const Protocol *const *
protocols_registered(void)
{
	return protocols;
}

/* A branch that a crash took off the record would be left out of the decision. */
void
global_must_commit(const GlobalRecord *global)
{
	ForceSyncCommit();
	if (global->protocol->record_written != NULL)
		global->protocol->record_written();
}

static GlobalRecord
fetch_global(const char *query, const pg_uuid_t *id)
{
	SqlResult *row = sql_run_latest(query, SQL_UUID(id), SQL_CSTRING(coordinator_fingerprint()));

	if (row->count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("global transaction %s does not exist", uuid_to_cstring(id)),
				 errhint("Give an id that outbox.begin_global() returned in this database. "
						 "A finished one is purged after its retention.")));
	return (GlobalRecord){
		.id = id,
		.protocol = protocols[check_choice(sql_datum(row, 0, 0), "protocol", protocol_names)],
		.decision = sql_isnull(row, 0, 1) ? DECISION_NONE
										  : check_choice(sql_datum(row, 0, 1), "decision", decision_names),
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
	return fetch_global(SELECT_GLOBAL " FOR UPDATE", id);
}

void
global_require_own(const GlobalRecord *global)
{
	coordinator_require_on();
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
	const Protocol *protocol = protocols[arg_choice(fcinfo, 0, "protocol", protocol_names)];
	int64 timeout = arg_duration(fcinfo, 1, "timeout");
	TimestampTz now = GetCurrentTimestamp();
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));

	access_require(CAP_COORDINATE, NULL);
	require_writable("begin_global");

	uuid_generate(id, now);
	sql_run("INSERT INTO outbox.global_transaction (id, coordinator, protocol, begun_at, deadline)"
			" VALUES ($1, $2, $3, $4, $5)",
			SQL_UUID(id), SQL_CSTRING(coordinator_fingerprint_to_write()), SQL_CSTRING(protocol->name),
			SQL_TIME(now), SQL_TIME(now + timeout));
	task_wake(WORK_GLOBAL, now + timeout);
	if (protocol->record_written != NULL)
		protocol->record_written();
	PG_RETURN_UUID_P(id);
}

/* The id of a branch that is enlisted already, or NULL. */
static text *
find_branch(const GlobalRecord *global, const text *branch, const NewBranch *wanted)
{
	SqlResult *known = sql_run_latest("SELECT branch_id, participant = coalesce($3, ''),"
									  " params IS NOT DISTINCT FROM $4"
									  " FROM outbox.global_branch WHERE global_id = $1 AND branch = $2",
									  SQL_UUID(global->id), SQL_TEXT(branch), SQL_TEXT(wanted->participant),
									  SQL_JSONB(wanted->params));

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
				 global->decision == DECISION_NONE ? errdetail("It has timed out.")
												   : errdetail("Its decision is %s.", decision_names[global->decision]),
				 errhint("Start another with outbox.begin_global().")));
	global_require_own(global);
}

PG_FUNCTION_INFO_V1(outbox_enlist);
Datum
outbox_enlist(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "global_id"));
	text *name = arg_name(fcinfo, 1, "branch");
	NewBranch branch = {.role = GetUserNameFromId(GetUserId(), false)};
	GlobalRecord global;
	TimestampTz now;

	branch.participant = arg_name_or_null(fcinfo, 2, "participant");
	branch.params = arg_payload_or_null(fcinfo, 3, "params");
	access_require(CAP_COORDINATE, NULL);
	require_writable("enlist");
	global = global_lock(id);
	global_must_commit(&global);

	branch.id = find_branch(&global, name, &branch);
	if (branch.id != NULL)
		PG_RETURN_TEXT_P(branch.id);

	check_open(&global);
	now = GetCurrentTimestamp();
	branch.id = branch_id_generate(id, now);
	global.protocol->check_branch(&global, &branch);
	sql_run("INSERT INTO outbox.global_branch"
			" (global_id, branch, branch_id, coordinator, participant, enlisted_by, enlisted_at, params, command_id)"
			" VALUES ($1, $2, $3, $4, coalesce($5, ''), $6, $7, $8, $9)",
			SQL_UUID(id), SQL_TEXT(name), SQL_TEXT(branch.id), SQL_CSTRING(coordinator_fingerprint()),
			SQL_TEXT(branch.participant), SQL_CSTRING(branch.role), SQL_TIME(now), SQL_JSONB(branch.params),
			SQL_TEXT(branch.command_id));
	PG_RETURN_TEXT_P(branch.id);
}
