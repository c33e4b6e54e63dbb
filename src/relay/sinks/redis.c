/*
 * redis.c
 *	  The sink for Redis streams: pipelined XADD, confirmed by the entry's id.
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

	redisContext *context;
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

/* A server that wants a password hangs up on a large command, without a word why. */
static bool
check_is_admitted(RedisSink *redis)
{
	redisReply *reply = redisCommand(redis->context, "PING");

	if (reply != NULL && reply->type == REDIS_REPLY_ERROR && strncmp(reply->str, "NOPERM", strlen("NOPERM")) == 0)
	{
		freeReplyObject(reply);
		return true;
	}
	return command_succeeded(redis, "PING", reply);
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

	return authenticate(redis) && check_is_admitted(redis) &&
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
								  redis->max_length, json->data, json->len) == REDIS_OK;
	return redisAppendCommand(redis->context, "XADD %s * event %b", stream, json->data, json->len) == REDIS_OK;
}

/* OOM, LOADING, READONLY, MISCONF and their like are about the server. */
static Outcome
outcome_of_error(const RedisSink *redis, const char *error)
{
	if (strstr(error, "WRONGTYPE") == error || strstr(error, "exhausted the last possible ID") != NULL)
		return route_outcome(redis->stream, OUTCOME_REFUSED);
	if (strstr(error, "NOPERM") == error)
		return route_outcome(redis->stream, OUTCOME_IN_DOUBT);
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

static bool
redis_deliver(BlockingSink *sink, BatchEntry *entries, int count)
{
	RedisSink *redis = (RedisSink *) sink;
	bool is_usable = true;

	for (int i = 0; i < count; i++)
	{
		if (!append_xadd(redis, entries[i].event))
			return blocking_fail(sink, "%s", redis->context->errstr);
	}
	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		redisReply *reply;

		if (redisGetReply(redis->context, (void **) &reply) != REDIS_OK)
			return connection_lost(redis, entry);
		if (reply->type == REDIS_REPLY_STRING)
			entry_confirm(entry);
		else
		{
			const char *error = reply->type == REDIS_REPLY_ERROR ? reply->str : "the answer is not an entry's id";

			entry_fail(entry, outcome_of_error(redis, error), "XADD to \"%s\" failed: %s",
					   template_expand(&redis->name, redis->stream, entry->event->topic), error);

			/* After a failover the name may lead to another server. */
			if (entry->outcome == OUTCOME_DOWN)
				is_usable = blocking_fail(sink, "%s", error);
		}
		freeReplyObject(reply);
	}
	return is_usable;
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
	static const BlockingMethods methods = {redis_connect, redis_deliver, redis_disconnect, redis_destroy};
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
	url_check_all_used(url);
	return blocking_start(&redis->base, &methods, options);
}
