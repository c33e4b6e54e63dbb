/*
 * command.h
 *	  Commands to other services, and their replies.
 *
 * Both are ordinary events.  A reply is {"command_id": ..., "ok": ..., "result": ...}.
 * Whoever knows a command_id can answer the command, so it stands only in
 * payloads: never in an event's key, id or headers, a view or a message.
 *
 * A coordinator knows its replies by their command_id alone and passes over
 * the rest, so a relay may carry one reply to any number of databases.
 */
#ifndef OUTBOX_COMMAND_H
#define OUTBOX_COMMAND_H

#include "core/json.h"

#define REPLY_TOPIC_PREFIX "outbox.replies."

/* Each is also the name of the internal subscription that reads it. */
#define SAGA_REPLY_TOPIC REPLY_TOPIC_PREFIX "saga"
#define TCC_REPLY_TOPIC REPLY_TOPIC_PREFIX "tcc"

/* 128 random bits, as 32 hex digits.  Store it, and give the same one on every resend. */
extern text *command_id_generate(void);

/* Starts a command.  Add its other members with json_add_*(), then json_finish() it. */
extern void command_begin(JsonObject *command, const char *phase, const text *command_id,
						  TimestampTz issued_at, const char *reply_to);

/*
 * Publishes it, with its phase as the event's type.  It has no key, so that a
 * command that fails at the participant does not hold back the one that undoes it.
 */
extern void command_send(const text *topic, Jsonb *command);

typedef struct Reply
{
	text *command_id;
	bool ok;
	Jsonb *result; /* or NULL */
} Reply;

/* It must pass over a command_id that it does not know. */
typedef void (*ReplyHandler)(const Reply *reply);

/*
 * The body of a maintenance task: hands a batch of replies on that topic to the
 * handler, each in a subtransaction, and returns how many it took.  Malformed
 * ones are dropped.  A reply whose handler raised an error comes again later,
 * and health reports it, unless the error was only that a lock was taken.
 */
extern int replies_apply(const char *reply_topic, ReplyHandler handler);

/* When the first reply on that topic is due that is unread or has failed, or DT_NOEND. */
extern TimestampTz replies_next_due(const char *reply_topic);

/* At a participant: a command that can be answered. */
typedef struct ReceivedCommand
{
	Jsonb *body;
	text *command_id;
	text *reply_to;
} ReceivedCommand;

/* Reads a jsonb argument that must be a command; else 22023. */
extern ReceivedCommand arg_command(FunctionCallInfo fcinfo, int n);

/* A member that must be a string of 1 to max_bytes bytes; else 22023 or 54000. */
extern text *command_text(Jsonb *command, const char *name, int max_bytes);

/* Publishes the reply.  The caller has checked the capability and require_writable(). */
extern void command_reply(const ReceivedCommand *command, bool ok, Jsonb *result);

#endif
