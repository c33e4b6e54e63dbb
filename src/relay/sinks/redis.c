/*
 * redis.c
 *	  The sink for Redis streams: pipelined XADD, confirmed by the entry's id.
 *
 * Several events of one key go together if they go to one stream, and then the
 * batch is a transaction. Redis either refuses a transaction as a whole, or runs
 * it with nothing in between; and an XADD that fails then has found the stream
 * unusable, as will every later one. So no event is stored without those before it.
 */
#include "postgres_fe.h"

#include <hiredis/hiredis.h>
#include <limits.h>

#include "relay/blocking.h"
#include "relay/cloudevents.h"

#define DEFAULT_PORT 6379

typedef struct RedisSink
{
	BlockingSink base;
	const char *stream;
	long database;
	long max_length; /* 0: never trim */
	bool must_be_durable;

	redisContext *context;
	bool may_use_transactions; /* a user may be allowed nothing but XADD */
	StringInfoData name;
	StringInfoData json;
} RedisSink;

/* Takes the result of redisCommand(). */
static bool
command_succeeded(RedisSink *redis, const char *command, redisReply *reply)
{
	bool succeeded = reply != NULL && reply->type != REDIS_REPLY_ERROR;

	if (!succeeded)
		blocking_fail(&redis->base, "%s failed: %s", command, reply ? reply->str : redis->context->errstr);
	freeReplyObject(reply);
	return succeeded;
}

static bool
authenticate(RedisSink *redis)
{
	const Url *url = &redis->base.url;

	if (url->password == NULL)
		return true;
	if (url->user == NULL || *url->user == '\0')
		return command_succeeded(redis, "AUTH", redisCommand(redis->context, "AUTH %s", url->password));
	return command_succeeded(redis, "AUTH", redisCommand(redis->context, "AUTH %s %s", url->user, url->password));
}

/*
 * A server that will not say is given the benefit of the doubt. This also shows
 * that a password is missing: on a large XADD the server would just hang up.
 */
static bool
check_persistence(RedisSink *redis)
{
	redisReply *reply = redisCommand(redis->context, "INFO persistence");
	const char *info = reply != NULL && reply->type == REDIS_REPLY_STRING ? reply->str : "";
	bool is_volatile = strstr(info, "aof_enabled:0") != NULL;
	bool is_loading = strstr(info, "\nloading:1") != NULL;

	if (reply == NULL || (reply->type == REDIS_REPLY_ERROR && starts_with(reply->str, "NOAUTH")))
		return command_succeeded(redis, "INFO", reply);
	freeReplyObject(reply);

	/* Redis switches the append-only file off while it replays that file, or loads a copy from its primary. */
	if (is_loading)
		return blocking_fail(&redis->base, "the server is still loading its data");
	if (is_volatile && redis->must_be_durable)
		return blocking_fatal(&redis->base,
							  "the server has no append-only file, so a crash would lose events that it has confirmed: "
							  "set \"appendonly yes\" there, or accept that with durable=false in the URL");
	return true;
}

/* A user who may begin a transaction but not end it would leave the connection inside one, so EXEC goes first. */
static bool
check_transactions(RedisSink *redis)
{
	redisReply *reply = redisCommand(redis->context, "EXEC");
	bool may_end = reply != NULL && reply->type == REDIS_REPLY_ERROR && strstr(reply->str, "without MULTI");

	redis->may_use_transactions = false;
	if (may_end)
	{
		freeReplyObject(reply);
		reply = redisCommand(redis->context, "MULTI");
		redis->may_use_transactions = reply != NULL && reply->type == REDIS_REPLY_STATUS;
	}
	if (reply == NULL)
		return command_succeeded(redis, "MULTI", reply);
	freeReplyObject(reply);
	return !redis->may_use_transactions || command_succeeded(redis, "EXEC", redisCommand(redis->context, "EXEC"));
}

static bool
redis_connect(BlockingSink *sink)
{
	RedisSink *redis = (RedisSink *) sink;
	const UrlHost *host = &sink->url.hosts[0];

	redis->context = redisConnectWithTimeout(host->name, host->port ? host->port : DEFAULT_PORT, sink->timeout);
	if (redis->context == NULL || redis->context->err)
		return blocking_fail(sink, "could not connect: %s", redis->context ? redis->context->errstr : "out of memory");
	blocking_watch(sink, redis->context->fd);

	return authenticate(redis) && check_persistence(redis) && check_transactions(redis) &&
		   (redis->database == 0 ||
			command_succeeded(redis, "SELECT", redisCommand(redis->context, "SELECT %ld", redis->database)));
}

static bool
append_xadd(RedisSink *redis, const Event *event)
{
	const char *stream = template_expand(&redis->name, redis->stream, event->topic);
	StringInfo json = &redis->json;

	text_reset(json);
	cloudevent_append_json(json, event);
	if (redis->max_length > 0)
		return redisAppendCommand(redis->context, "XADD %s MAXLEN ~ %ld * event %b", stream,
								  redis->max_length, json->data, (size_t) json->len) == REDIS_OK;
	return redisAppendCommand(redis->context, "XADD %s * event %b", stream, json->data, (size_t) json->len) == REDIS_OK;
}

/* OOM, LOADING, READONLY, MISCONF and their like are about the server. */
static Outcome
outcome_of_error(const RedisSink *redis, const char *error)
{
	if (starts_with(error, "WRONGTYPE") || strstr(error, "exhausted the last possible ID") != NULL)
		return outcome_for_name(redis->stream, OUTCOME_REFUSED);
	if (starts_with(error, "NOPERM"))
		return outcome_for_name(redis->stream, OUTCOME_IN_DOUBT);
	if (strstr(error, "invalid bulk length") != NULL)
		return OUTCOME_REFUSED;
	return OUTCOME_DOWN;
}

static bool
connection_lost(RedisSink *redis, BatchEntry *entry)
{
	/* Past proto-max-bulk-len, which is 1 MiB or more, the server hangs up in mid-command. */
	if (redis->json.len > MAX_BATCH_BYTES)
		entry_fail(entry, OUTCOME_IN_DOUBT, "connection lost while sending %d bytes (see proto-max-bulk-len): %s",
				   redis->json.len, redis->context->errstr);
	return blocking_fail(&redis->base, "connection lost: %s", redis->context->errstr);
}

/* Takes the answer to an XADD. False if the server is at fault: after a failover its name may lead elsewhere. */
static bool
record_answer(RedisSink *redis, BatchEntry *entry, const redisReply *reply)
{
	const char *error = reply->type == REDIS_REPLY_ERROR ? reply->str : "the answer is not an entry's id";
	Outcome outcome;

	if (reply->type == REDIS_REPLY_STRING)
	{
		entry_confirm(entry);
		return true;
	}

	/* An event that follows another stays open, so that a failure costs only the first of a key an attempt. */
	outcome = outcome_of_error(redis, error);
	if (!entry->follows_another)
		entry_fail(entry, outcome, "XADD to \"%s\" failed: %s",
				   template_expand(&redis->name, redis->stream, entry->event->topic), error);
	return outcome != OUTCOME_DOWN || blocking_fail(&redis->base, "%s", error);
}

/* Sends the XADDs and reads their answers, which inside a transaction are QUEUED unless the command is refused. */
static bool
exchange(RedisSink *redis, BatchEntry *entries, int count, bool is_transaction)
{
	bool is_usable = true;
	redisReply *reply;

	for (int i = 0; i < count; i++)
	{
		if (!append_xadd(redis, entries[i].event))
			return blocking_fail(&redis->base, "%s", redis->context->errstr);
	}
	if (is_transaction && redisAppendCommand(redis->context, "EXEC") != REDIS_OK)
		return blocking_fail(&redis->base, "%s", redis->context->errstr);

	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		if (redisGetReply(redis->context, (void **) &reply) != REDIS_OK)
			return connection_lost(redis, entry);
		if (!is_transaction || reply->type != REDIS_REPLY_STATUS)
			is_usable &= record_answer(redis, entry, reply);
		freeReplyObject(reply);
	}
	return is_usable;
}

static bool
has_outcome(const BatchEntry *entries, int count)
{
	while (count > 0 && entries[count - 1].outcome == OUTCOME_OPEN)
		count--;
	return count > 0;
}

/* If a command is refused, nothing is stored and the other entries stay open. */
static bool
send_transaction(RedisSink *redis, BatchEntry *entries, int count)
{
	bool is_usable = true;
	redisReply *reply;

	/* The XADDs wait for this answer, since without a transaction they would run one by one. */
	if (!command_succeeded(redis, "MULTI", redisCommand(redis->context, "MULTI")) ||
		!exchange(redis, entries, count, true))
		return false;
	if (redisGetReply(redis->context, (void **) &reply) != REDIS_OK)
		return connection_lost(redis, entries);
	if (reply->type == REDIS_REPLY_ARRAY && reply->elements == (size_t) count)
	{
		for (int i = 0; i < count; i++)
			is_usable &= record_answer(redis, &entries[i], reply->element[i]);
	}
	else if (!has_outcome(entries, count))
		is_usable = blocking_fail(&redis->base, "EXEC failed: %s",
								  reply->type == REDIS_REPLY_ERROR ? reply->str : "the answer is not a list of ids");
	freeReplyObject(reply);
	return is_usable;
}

static bool
redis_deliver(BlockingSink *sink, BatchEntry *entries, int count)
{
	RedisSink *redis = (RedisSink *) sink;
	int independent = 0;

	while (independent < count && !entries[independent].follows_another)
		independent++;

	/* The batch may have been chosen for an earlier connection, which had other rights. */
	if (independent < count && redis->may_use_transactions)
		return send_transaction(redis, entries, count);
	return exchange(redis, entries, independent, false);
}

static bool
redis_can_follow(const void *sink, const Event *first, const Event *later)
{
	const RedisSink *redis = sink;

	return redis->may_use_transactions &&
		   (strcmp(first->topic, later->topic) == 0 || !template_has_topic(redis->stream));
}

static void
redis_disconnect(BlockingSink *sink)
{
	RedisSink *redis = (RedisSink *) sink;

	redisFree(redis->context);
	redis->context = NULL;
}

static void
redis_destroy(BlockingSink *sink)
{
	text_free(&((RedisSink *) sink)->name);
	text_free(&((RedisSink *) sink)->json);
}

Sink *
redis_sink_open(const char *text, const SinkOptions *options)
{
	static const BlockingMethods methods = {.connect = redis_connect,
											.deliver = redis_deliver,
											.disconnect = redis_disconnect,
											.destroy = redis_destroy,
											.can_follow = redis_can_follow};
	RedisSink *redis = pg_malloc0(sizeof(RedisSink));
	Url *url = &redis->base.url;

	url_parse(text, url);
	if (strcmp(url->scheme, "rediss") == 0)
		bad_setting("the redis sink has no TLS: connect through a local tunnel, such as stunnel");
	if (url->host_count > 1)
		bad_setting("a redis URL names one host");
	if (*url->path != '\0' && !parse_integer(url->path, 0, INT_MAX, &redis->database))
		bad_setting("the path of a redis URL is a database number: name the stream with ?stream=");
	broker_read_password(url, options, "OUTBOX_REDIS_PASSWORD");
	if (url->user != NULL && *url->user != '\0' && url->password == NULL)
		bad_setting("the redis URL has a user and no password: write user:password@ or :password@, "
					"or set OUTBOX_REDIS_PASSWORD");
	redis->stream = url_template(url, "stream");
	redis->max_length = url_integer(url, "maxlen", 0, 1, LONG_MAX);
	redis->must_be_durable = url_boolean(url, "durable", true);
	url_check_all_used(url);
	return blocking_open(&redis->base, &methods, options);
}
