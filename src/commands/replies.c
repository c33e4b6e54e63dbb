/*
 * replies.c
 *	  Handing the replies that have arrived to their coordinator.
 */
#include "postgres.h"

#include "commands/command.h"
#include "commands/failure.h"
#include "core/ids.h"
#include "delivery/process.h"

/* Each reply is a subtransaction, and more than 64 of them slow every snapshot down. */
#define REPLY_BATCH 32

/* The longest that an internal subscription waits before it hands out a failed event again. */
#define LONGEST_PAUSE USECS_PER_HOUR

typedef struct ReplyBatch
{
	const char *topic;
	ReplyHandler handler;

	/* A failure outlives the reply's subtransaction here, and is recorded after the batch. */
	MemoryContext memory;
	List *failed_ids;
	List *errors;
} ReplyBatch;

static bool
parse_reply(const Message *message, Reply *reply)
{
	Jsonb *body;
	JsonbValue *ok;
	JsonbValue *result;

	if (message->nulls[MESSAGE_PAYLOAD])
		return false;
	body = DatumGetJsonbP(message->values[MESSAGE_PAYLOAD]);
	reply->command_id = json_member_text(&body->root, "command_id");
	ok = json_member(&body->root, "ok");
	if (reply->command_id == NULL || ok == NULL || ok->type != jbvBool)
		return false;
	reply->ok = ok->val.boolean;
	result = json_member(&body->root, "result");
	reply->result = result == NULL ? NULL : JsonbValueToJsonb(result);
	return true;
}

static char *
event_id(const Message *message)
{
	return uuid_to_cstring(DatumGetUUIDP(message->values[MESSAGE_ID]));
}

static void
apply_reply(const ReplyBatch *batch, const Message *message)
{
	Reply reply;

	if (parse_reply(message, &reply))
		batch->handler(&reply);
	else
		ereport(LOG,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("outbox dropped event %s, which is not a reply", event_id(message)),
				 errdetail("A reply is a JSON object with a string \"command_id\" and a boolean \"ok\".")));
	if (DatumGetInt32(message->values[MESSAGE_ATTEMPT]) > 1)
		failure_clear(batch->topic, cstring_to_text(event_id(message)));
}

static void
handle_reply(const Message *message, void *arg)
{
	ReplyBatch *batch = arg;

	PG_TRY();
	{
		apply_reply(batch, message);
	}
	PG_CATCH();
	{
		MemoryContext failing = MemoryContextSwitchTo(batch->memory);

		if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE)
		{
			batch->errors = lappend(batch->errors, CopyErrorData());
			batch->failed_ids = lappend(batch->failed_ids, cstring_to_text(event_id(message)));
		}
		MemoryContextSwitchTo(failing);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

int
replies_apply(const char *reply_topic, ReplyHandler handler)
{
	ReplyBatch batch = {.topic = reply_topic, .handler = handler, .memory = CurrentMemoryContext};
	int taken = process_internal(reply_topic, reply_topic, REPLY_BATCH, handle_reply, &batch);
	ListCell *id;
	ListCell *error;

	forboth(id, batch.failed_ids, error, batch.errors)
		failure_record(reply_topic, lfirst(id), lfirst(error), LONGEST_PAUSE);
	return taken;
}

TimestampTz
replies_next_due(const char *reply_topic)
{
	SqlResult *due = sql_run(
		"SELECT least(due_since, (SELECT min(not_before) FROM outbox.parked WHERE subscription = id), 'infinity')"
		" FROM outbox.subscription, outbox._backlog(id) WHERE name = $1",
		SQL_CSTRING(reply_topic));

	return due->count == 0 ? DT_NOEND : sql_time(due, 0, 0);
}
