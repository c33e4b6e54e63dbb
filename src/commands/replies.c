/*
 * replies.c
 *	  Handing the replies that have arrived to their coordinator.
 */
#include "postgres.h"

#include "core/ids.h"
#include "delivery/process.h"
#include "commands/command.h"

/* Each reply is a subtransaction, and more than 64 of them slow every snapshot down. */
#define REPLY_BATCH 32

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

static void
handle_reply(const Message *message, void *arg)
{
	const ReplyHandler *handler = arg;
	Reply reply;

	if (parse_reply(message, &reply))
		(*handler)(&reply);
	else
		ereport(LOG,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("outbox dropped event %s, which is not a reply", uuid_to_cstring(DatumGetUUIDP(message->values[MESSAGE_ID]))),
				 errdetail("A reply is a JSON object with a string \"command_id\" and a boolean \"ok\".")));
}

bool
replies_apply(const char *reply_topic, ReplyHandler handler)
{
	return process_internal(reply_topic, reply_topic, REPLY_BATCH, handle_reply, (void *) &handler) > 0;
}
