/*
 * tcc.c
 *	  The coordinator's side of TCC: votes, commands and their replies.
 *
 * A command is made anew from the record each time it is sent.  Its phase
 * follows from the one decision, so no branch can be sent both.
 */
#include "postgres.h"

#include "commands/command.h"
#include "commands/coordinator.h"
#include "commands/failure.h"
#include "commands/identity.h"
#include "core/access.h"
#include "core/args.h"
#include "core/backoff.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/transaction.h"
#include "delivery/subscription.h"
#include "tcc/barrier.h"
#include "tcc/tcc.h"
#include "utils/snapmgr.h"

#define SEND_BATCH 100

/* Bounds the work of resolve() while more replies keep coming. */
#define MAX_BATCHES 1000

/* The longest pause between two sends of a command, in multiples of the first. */
#define LONGEST_PAUSE 128

/* The columns that send_command() reads. */
#define SELECT_COMMANDS \
	"SELECT branch_id, participant, global_id, command_id, enlisted_at, params, attempts," \
	" (SELECT decision = 'commit' FROM outbox.global_transaction WHERE id = global_id) FROM outbox.global_branch"

#define SELECT_DUE(condition) \
	SELECT_COMMANDS " WHERE " condition " AND due_at <= $1 AND coordinator = $2 AND " ITEM_MAY_RUN( \
		"$3", "branch_id") " ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED"

static int resend_interval_ms = 2000;

typedef struct TccCommand
{
	bool confirm;
	const pg_uuid_t *global_id;
	const text *branch_id;
	const text *command_id;
	TimestampTz issued_at;
	Jsonb *params;
} TccCommand;

static Jsonb *
command_body(const TccCommand *command)
{
	JsonObject body;

	command_begin(&body, command->confirm ? "confirm" : "cancel", command->command_id, command->issued_at,
				  TCC_REPLY_TOPIC);
	json_add_cstring(&body, "global_id", uuid_to_cstring(command->global_id));
	json_add_text(&body, "branch_id", command->branch_id);
	json_add_jsonb(&body, "params", command->params);
	return json_finish(&body);
}

static void
check_branch(const GlobalRecord *global, NewBranch *branch)
{
	const text *topic = branch->participant;
	TccCommand longest = {
		.confirm = true,
		.global_id = global->id,
		.branch_id = branch->id,
		.command_id = command_id_generate(),
		.issued_at = USECS_PER_SEC - 1, /* a time that has all its digits */
		.params = branch->params == (Datum) 0 ? NULL : DatumGetJsonbP(branch->params),
	};

	if (topic == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("participant must not be null for a TCC branch"),
				 errhint("Give the topic on which the participant takes Confirm and Cancel.")));
	if (text_has_prefix(topic, RESERVED_PREFIX))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("participant %s is a reserved topic", quoted(topic)),
				 errhint("Give a topic that does not begin with \"%s\".", RESERVED_PREFIX)));

	/* The commands are published in the name of whoever enlists the branch. */
	access_require(CAP_PUBLISH, topic);
	if (branch->params != (Datum) 0)
		(void) check_embedded_payload(branch->params, "params");
	(void) check_payload(JsonbPGetDatum(command_body(&longest)), "the command that carries params");
	branch->command_id = longest.command_id;
}

/* Sends a branch's command, and sets when to send it again. */
static int
send_command(const SqlResult *branches, uint64 row, void *arg)
{
	TccCommand command = {
		.branch_id = sql_text(branches, row, 0),
		.global_id = sql_uuid(branches, row, 2),
		.command_id = sql_text(branches, row, 3),
		.issued_at = sql_time(branches, row, 4),
		.params = sql_jsonb(branches, row, 5),
		.confirm = sql_bool(branches, row, 7),
	};
	int64 first_pause = (int64) resend_interval_ms * 1000;
	int64 pause = backoff_delay(first_pause, LONGEST_PAUSE * first_pause, sql_int4(branches, row, 6) + 1);

	if (sql_isnull(branches, row, 7))
		elog(ERROR, "branch %s has no decision", quoted(command.branch_id));
	sql_run_latest("UPDATE outbox.global_branch SET attempts = attempts + 1, due_at = $2 WHERE branch_id = $1",
				   SQL_TEXT(command.branch_id), SQL_TIME(GetCurrentTimestamp() + pause));
	command_send(sql_text(branches, row, 1), command_body(&command));
	return 1;
}

/* The commands commit with the decision. */
static void
send_decision(const GlobalRecord *global, void *checked)
{
	SqlResult *branches = sql_run_latest(SELECT_COMMANDS " WHERE global_id = $1", SQL_UUID(global->id));

	for (uint64 row = 0; row < branches->count; row++)
		(void) send_command(branches, row, NULL);
}

bool
tcc_send_due(const pg_uuid_t *global_id)
{
	SqlResult *due = sql_run(global_id != NULL ? SELECT_DUE("global_id = $5") : SELECT_DUE("protocol = 'tcc'"),
							 SQL_TIME(GetCurrentTimestamp()), SQL_CSTRING(coordinator_fingerprint()),
							 SQL_CSTRING(TCC_COMMANDS_TASK), SQL_INT4(SEND_BATCH), SQL_UUID(global_id));

	(void) run_each_alone(TCC_COMMANDS_TASK, due, send_command, NULL);
	return due->count == SEND_BATCH;
}

TimestampTz
tcc_next_send(void)
{
	SqlResult *first = sql_run("SELECT min(due_at) FROM outbox.global_branch"
							   " WHERE protocol = 'tcc' AND coordinator = $1",
							   SQL_CSTRING(coordinator_fingerprint()));

	return sql_isnull(first, 0, 0) ? DT_NOEND : sql_time(first, 0, 0);
}

/* A refusal's result is a payload, so it stays out of the branch's error. */
static void
apply_reply(const Reply *reply)
{
	/* Waiting for the row would hold up the replies behind this one.  After an error it comes again. */
	SqlResult *branch = sql_run("SELECT branch_id FROM outbox.global_branch"
								" WHERE command_id = $1 AND finished_at IS NULL AND attempts > 0 FOR UPDATE NOWAIT",
								SQL_TEXT(reply->command_id));

	if (branch->count == 0)
		return;
	if (reply->ok)
		sql_run("UPDATE outbox.global_branch SET due_at = NULL, error = NULL, finished_at = clock_timestamp(),"
				" outcome = (SELECT CASE decision WHEN 'commit' THEN 'confirmed' ELSE 'cancelled' END"
				"  FROM outbox.global_transaction WHERE id = global_id)"
				" WHERE branch_id = $1",
				SQL_TEXT(sql_text(branch, 0, 0)));
	else
		sql_run("UPDATE outbox.global_branch SET error = 'the participant replied that it failed', error_code = $2"
				" WHERE branch_id = $1 AND error IS NULL",
				SQL_TEXT(sql_text(branch, 0, 0)), SQL_CSTRING(unpack_sql_state(ERRCODE_OUTBOX_WRONG_STATE)));
}

/* Only a coordinator reads replies.  Once it has begun it keeps up, since an unread one would hold purging back. */
bool
tcc_apply_replies(void)
{
	if (subscription_find(cstring_to_text(TCC_REPLY_TOPIC)) == NULL &&
		sql_isnull(sql_run("SELECT min(due_at) FROM outbox.global_branch WHERE protocol = 'tcc'"), 0, 0))
		return false;
	return replies_apply(TCC_REPLY_TOPIC, apply_reply) > 0;
}

/* Replies come first, so that a command that has been answered is not sent again. */
static void
resolve_one(const pg_uuid_t *id)
{
	bool more = true;

	for (int batch = 0; batch < MAX_BATCHES && more; batch++)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		more = tcc_apply_replies() || tcc_send_due(id);
		PopActiveSnapshot();
		procedure_commit();
	}
}

static void
resolve_all(void)
{
	resolve_one(NULL);
}

static void *
check_votes(const GlobalRecord *global, Decision wanted)
{
	SqlResult *against;
	bool silent;

	if (wanted == DECISION_ABORT)
		return NULL;
	against = sql_run_latest("SELECT branch, vote FROM outbox.global_branch WHERE global_id = $1 AND vote IS NOT TRUE"
							 " ORDER BY vote, branch LIMIT 1",
							 SQL_UUID(global->id));
	if (against->count == 0)
		return NULL;
	silent = sql_isnull(against, 0, 1);
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("cannot commit global transaction %s: branch %s %s",
					uuid_to_cstring(global->id), quoted(sql_text(against, 0, 0)),
					silent ? "has not voted" : "voted no"),
			 silent ? errhint("Call outbox.vote() with the outcome of its Try, or decide 'abort'.")
					: errhint("Decide 'abort'.")));
}

const Protocol tcc_protocol = {
	.name = "tcc",
	.check_branch = check_branch,
	.check_decision = check_votes,
	.decided = send_decision,
	.resolve_one = resolve_one,
	.resolve_all = resolve_all,
};

void
tcc_init(void)
{
	DefineCustomIntVariable("outbox.tcc_resend_interval",
							"How long a TCC command goes unanswered before it is first sent again.",
							NULL, &resend_interval_ms, resend_interval_ms, 1, SECS_PER_HOUR * 1000,
							PGC_SUSET, GUC_UNIT_MS, NULL, NULL, NULL);
	tcc_barrier_define_settings();
	protocol_register(&tcc_protocol);
}

PG_FUNCTION_INFO_V1(outbox_vote);
Datum
outbox_vote(PG_FUNCTION_ARGS)
{
	text *branch_id = arg_key(fcinfo, 0, "branch_id");
	bool yes = DatumGetBool(arg_required(fcinfo, 1, "yes"));
	SqlResult *branch;
	GlobalRecord global;

	access_require(CAP_COORDINATE, NULL);
	require_writable("vote");
	branch = sql_run_latest("SELECT global_id FROM outbox.global_branch WHERE branch_id = $1", SQL_TEXT(branch_id));
	if (branch->count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("branch %s does not exist", quoted(branch_id)),
				 errhint("Give an id that outbox.enlist() returned in this database.")));

	global = global_lock(sql_uuid(branch, 0, 0));
	if (global.protocol != &tcc_protocol)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("branch %s is not part of a TCC transaction", quoted(branch_id)),
				 errhint("A 2PC branch votes with PREPARE TRANSACTION.")));
	if (global.decision == DECISION_NONE)
		global_require_own(&global);

	if (sql_run_latest("UPDATE outbox.global_branch SET vote = $2 WHERE branch_id = $1 AND coalesce(vote, $2) = $2",
					   SQL_TEXT(branch_id), SQL_BOOL(yes))
			->count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("branch %s has already voted %s", quoted(branch_id), yes ? "no" : "yes"),
				 errhint("A vote cannot be changed. To give up, decide 'abort'.")));
	PG_RETURN_VOID();
}
