/*
 * registry.c
 *	  Which sinks there are, and which of them this build has.
 */
#include "postgres_fe.h"

#include "relay/registry.h"

/* relay.mk defines NAME_SINK as the constructor of each sink that it builds. */
#ifndef HTTP_SINK
#define HTTP_SINK NULL
#endif
#ifndef KAFKA_SINK
#define KAFKA_SINK NULL
#endif
#ifndef AMQP_SINK
#define AMQP_SINK NULL
#endif
#ifndef NATS_SINK
#define NATS_SINK NULL
#endif
#ifndef REDIS_SINK
#define REDIS_SINK NULL
#endif
#ifndef SQS_SINK
#define SQS_SINK NULL
#endif

static const struct
{
	const char *name;
	const char *prefixes[2];
	SinkOpen *open;
	const char *package;
} sinks[] = {
	{"stdout", {NULL}, stdout_sink_open, NULL},
	{"http", {"http://", "https://"}, HTTP_SINK, "libcurl4-openssl-dev"},
	{"postgresql", {"postgresql://", "postgres://"}, postgresql_sink_open, NULL},
	{"kafka", {"kafka://"}, KAFKA_SINK, "librdkafka-dev"},
	{"amqp", {"amqp://", "amqps://"}, AMQP_SINK, "librabbitmq-dev"},
	{"nats", {"nats://"}, NATS_SINK, "libnats-dev and libjansson-dev"},
	{"redis", {"redis://", "rediss://"}, REDIS_SINK, "libhiredis-dev"},
	{"sqs", {"sqs://"}, SQS_SINK, "libcurl4-openssl-dev and libjansson-dev"},
};

static bool
url_names_sink(const char *url, size_t sink)
{
	if (sinks[sink].prefixes[0] == NULL)
		return strcasecmp(url, sinks[sink].name) == 0;
	for (size_t i = 0; i < lengthof(sinks[sink].prefixes); i++)
	{
		const char *prefix = sinks[sink].prefixes[i];

		if (prefix != NULL && strncasecmp(url, prefix, strlen(prefix)) == 0)
			return true;
	}
	return false;
}

Sink *
registry_open(const char *url, const SinkOptions *options)
{
	for (size_t i = 0; i < lengthof(sinks); i++)
	{
		if (!url_names_sink(url, i))
			continue;
		if (sinks[i].open == NULL)
			bad_setting("this build has no %s sink: install %s and build again",
						sinks[i].name, sinks[i].package);
		return sinks[i].open(url, options);
	}

	/* What follows the scheme may hold a password. */
	bad_setting("unknown --sink \"%.*s\": use stdout, or a URL that begins with http://, https://, "
				"postgresql://, kafka://, amqp://, amqps://, nats://, redis:// or sqs://",
				(int) strcspn(url, ":/@=?"), url);
}

void
registry_append_names(StringInfo buffer)
{
	for (size_t i = 0; i < lengthof(sinks); i++)
	{
		if (sinks[i].open != NULL)
			appendStringInfo(buffer, " %s", sinks[i].name);
	}
}
