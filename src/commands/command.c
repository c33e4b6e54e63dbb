/*
 * command.c
 *	  Commands to other services, and their replies.
 */
#include "postgres.h"

#include "commands/command.h"
#include "core/access.h"
#include "core/args.h"
#include "core/durability.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/store.h"
#include "events/publish.h"
#include "utils/builtins.h"

#define COMMAND_ID_BYTES 16

text *
command_id_generate(void)
{
	char bits[COMMAND_ID_BYTES];
	char digits[2 * COMMAND_ID_BYTES];

	random_bytes(bits, sizeof(bits));
	hex_encode(bits, sizeof(bits), digits);
	return cstring_to_text_with_len(digits, sizeof(digits));
}

void
command_begin(JsonObject *command, const char *phase, const text *command_id, TimestampTz issued_at,
			  const char *reply_to)
{
	json_begin(command);
	json_add_cstring(command, "phase", phase);
	json_add_text(command, "command_id", command_id);
	json_add_time(command, "issued_at", issued_at);
	json_add_cstring(command, "reply_to", reply_to);
}

void
command_send(const text *topic, Jsonb *command)
{
	Event event = {.topic = topic, .payload = JsonbPGetDatum(command)};

	event.type = json_member_text(&command->root, "phase");
	(void) event_publish(&event);
}

text *
command_text(Jsonb *command, const char *name, int max_bytes)
{
	text *value = json_member_text(&command->root, name);

	if (value == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("command has no %s", name),
				 errdetail("A command is a JSON object whose member \"%s\" is a string.", name),
				 errhint("Pass the payload of the command's event, unchanged.")));
	return check_text(PointerGetDatum(value), name, max_bytes);
}

ReceivedCommand
arg_command(FunctionCallInfo fcinfo, int n)
{
	ReceivedCommand command = {.body = DatumGetJsonbP(arg_required(fcinfo, n, "command"))};

	command.command_id = command_text(command.body, "command_id", MAX_KEY_BYTES);
	command.reply_to = command_text(command.body, "reply_to", MAX_NAME_BYTES);

	/* Or else a command could make its participant publish to any topic. */
	if (!text_has_prefix(command.reply_to, REPLY_TOPIC_PREFIX) ||
		VARSIZE_ANY_EXHDR(command.reply_to) == strlen(REPLY_TOPIC_PREFIX))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("reply_to %s is not a topic under \"%s\"", quoted(command.reply_to), REPLY_TOPIC_PREFIX),
				 errhint("Pass the payload of the command's event, unchanged.")));
	return command;
}

void
command_reply(const ReceivedCommand *command, bool ok, Jsonb *result)
{
	Event event = {.topic = command->reply_to, .type = cstring_to_text("reply")};
	JsonObject reply;

	json_begin(&reply);
	json_add_text(&reply, "command_id", command->command_id);
	json_add_bool(&reply, "ok", ok);
	json_add_jsonb(&reply, "result", result);

	/* A reply over the limit could not be imported at the coordinator. */
	event.payload = check_payload(JsonbPGetDatum(json_finish(&reply)), "reply");
	(void) event_publish(&event);
}

PG_FUNCTION_INFO_V1(outbox_reply);
Datum
outbox_reply(PG_FUNCTION_ARGS)
{
	ReceivedCommand command = arg_command(fcinfo, 0);
	bool ok = DatumGetBool(arg_required(fcinfo, 1, "ok"));
	Datum result = arg_payload_or_null(fcinfo, 2, "result");

	if (!access_has(CAP_CONSUME, NULL))
		access_require(CAP_CLAIM, NULL);
	require_writable("reply");
	command_reply(&command, ok, result == (Datum) 0 ? NULL : DatumGetJsonbP(result));

	/* A worker with a lease acks the command next, and must not do so for a reply that a crash took back. */
	durability_commit_synchronously();
	PG_RETURN_VOID();
}
