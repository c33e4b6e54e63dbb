/*
 * tcc.c
 *	  The coordinator's side of TCC: votes, commands and their replies.
 *
 * A command is made anew from the record each time it is sent.  Its phase
 * follows from the one decision, so no branch can be sent both.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "delivery/subscription.h"
#include "commands/command.h"
#include "commands/identity.h"
#include "tcc/tcc.h"

#define RESEND_BATCH 100

/* Ends in the columns that send_commands() reads.  The pause doubles with each send, seven times. */
#define MARK_SENT(condition) \
	"UPDATE outbox.global_branch SET attempts = attempts + 1, due_at = clock_timestamp() + $1 * (1 << least(attempts, 7))" \
	" WHERE " condition " RETURNING participant, global_id, branch_id, command_id, enlisted_at, params," \
	" (SELECT decision = 'commit' FROM outbox.global_transaction WHERE id = global_id)"

#define MARK_DUE(condition) \
	MARK_SENT("branch_id = ANY (ARRAY(SELECT branch_id FROM outbox.global_branch WHERE " condition \
			  " AND due_at <= $2 AND coordinator = $3 ORDER BY due_at LIMIT $5 FOR UPDATE SKIP LOCKED))")

#define RESEND_INTERVAL SQL_DURATION((int64) tcc_resend_interval_ms * 1000)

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

	command_begin(&body, command->confirm ? "confirm" : "cancel", command->command_id, command->issued_at, TCC_REPLY_TOPIC);
	json_add_cstring(&body, "global_id", uuid_to_cstring(command->global_id));
	json_add_text(&body, "branch_id", command->branch_id);
	json_add_jsonb(&body, "params", command->params);
	return json_finish(&body);
}

void
tcc_check_branch(const GlobalRecord *global, const text *branch_id, const text *topic, Datum params)
{
	TccCommand longest = {
		.confirm = true,
		.global_id = global->id,
		.branch_id = branch_id,
		.command_id = command_id_generate(),
		.issued_at = USECS_PER_SEC - 1, /* a time that has all its digits */
		.params = params == (Datum) 0 ? NULL : DatumGetJsonbP(params),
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
	(void) check_payload(JsonbPGetDatum(command_body(&longest)), "the command that carries params");
}

static uint64
send_commands(const SqlResult *branches)
{
	for (uint64 row = 0; row < branches->count; row++)
	{
		TccCommand command = {
			.confirm = sql_bool(branches, row, 6),
			.global_id = sql_uuid(branches, row, 1),
			.branch_id = sql_text(branches, row, 2),
			.command_id = sql_text(branches, row, 3),
			.issued_at = sql_time(branches, row, 4),
			.params = sql_jsonb(branches, row, 5),
		};

		if (sql_isnull(branches, row, 6))
			elog(ERROR, "branch %s has no decision", quoted(command.branch_id));
		command_send(sql_text(branches, row, 0), command_body(&command));
	}
	return branches->count;
}

void
tcc_send_decision(const GlobalRecord *global)
{
	(void) send_commands(sql_run_latest(MARK_SENT("global_id = $2"), RESEND_INTERVAL, SQL_UUID(global->id)));
}

bool
tcc_resend(const pg_uuid_t *global_id)
{
	return send_commands(sql_run(global_id != NULL ? MARK_DUE("global_id = $4") : MARK_DUE("command_id IS NOT NULL"),
								 RESEND_INTERVAL, SQL_TIME(GetCurrentTimestamp()), SQL_CSTRING(coordinator_fingerprint()),
								 SQL_UUID(global_id), SQL_INT4(RESEND_BATCH))) == RESEND_BATCH;
}

/* A refusal's result is a payload, so it stays out of the error, which monitors read. */
static void
apply_reply(const Reply *reply)
{
	if (reply->ok)
		sql_run("UPDATE outbox.global_branch SET due_at = NULL, error = NULL, finished_at = clock_timestamp(), outcome ="
				" (SELECT CASE decision WHEN 'commit' THEN 'confirmed' ELSE 'cancelled' END FROM outbox.global_transaction WHERE id = global_id)"
				" WHERE command_id = $1 AND finished_at IS NULL AND attempts > 0",
				SQL_TEXT(reply->command_id));
	else
		sql_run("UPDATE outbox.global_branch SET error = 'the participant replied that it failed'"
				" WHERE command_id = $1 AND finished_at IS NULL AND attempts > 0 AND error IS NULL",
				SQL_TEXT(reply->command_id));
}

/* Only a coordinator reads replies.  Once it has begun it keeps up, since an unread one would hold purging back. */
bool
tcc_apply_replies(void)
{
	if (subscription_find(cstring_to_text(TCC_REPLY_TOPIC)) == NULL &&
		sql_isnull(sql_run("SELECT min(due_at) FROM outbox.global_branch WHERE command_id IS NOT NULL"), 0, 0))
		return false;
	return replies_apply(TCC_REPLY_TOPIC, apply_reply);
}

void
tcc_require_votes(const GlobalRecord *global)
{
	SqlResult *against = sql_run_latest("SELECT branch, vote FROM outbox.global_branch WHERE global_id = $1 AND vote IS NOT TRUE"
										" ORDER BY vote, branch LIMIT 1",
										SQL_UUID(global->id));
	bool silent;

	if (against->count == 0)
		return;
	silent = sql_isnull(against, 0, 1);
	ereport(ERROR,
			(errcode(ERRCODE_OUTBOX_WRONG_STATE),
			 errmsg("cannot commit global transaction %s: branch %s %s",
					uuid_to_cstring(global->id), quoted(sql_text(against, 0, 0)), silent ? "has not voted" : "voted no"),
			 silent ? errhint("Call outbox.vote() with the outcome of its Try, or decide 'abort'.") : errhint("Decide 'abort'.")));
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
	if (global.protocol != PROTOCOL_TCC)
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
