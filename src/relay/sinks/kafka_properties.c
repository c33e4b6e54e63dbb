/*
 * kafka_properties.c
 *	  librdkafka's configuration: the relay's defaults, and the user's properties.
 */
#include "postgres_fe.h"

#include "relay/sinks/kafka_properties.h"

#include <ctype.h>

#include "relay/broker.h"
#include "relay/secret.h"

#define PROPERTIES_VARIABLE "OUTBOX_KAFKA_PROPERTIES"

static void
set_property(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char error[KAFKA_ERROR_SIZE];

	if (strstr(name, "password") || strstr(name, "secret") || strstr(name, "key.pem") || strstr(name, ".config"))
		log_hide(value);
	if (rd_kafka_conf_set(conf, name, value, error, sizeof(error)) != RD_KAFKA_CONF_OK)
		bad_setting("invalid Kafka property \"%s\": %s", name, error);
}

bool
kafka_property_is(const rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char actual[KAFKA_ERROR_SIZE] = "";
	size_t size = sizeof(actual);

	rd_kafka_conf_get(conf, name, actual, &size);
	return strcmp(actual, value) == 0;
}

static void
set_defaults(rd_kafka_conf_t *conf, const Url *url, int timeout_ms)
{
	char milliseconds[16];

	set_property(conf, "bootstrap.servers", url->host_list);
	set_property(conf, "client.id", "outbox-relay");
	set_property(conf, "enable.idempotence", "true");
	set_property(conf, "partitioner", "murmur2_random");

	/* The library would have the broker create a mistyped topic, and the events would be confirmed there. */
	set_property(conf, "allow.auto.create.topics", "false");

	/* The library would try Kerberos, which has no use for a password. */
	if (url->user != NULL)
		set_property(conf, "sasl.mechanism", "PLAIN");

	/* The next event of a key waits for this one, so every delay counts many times. */
	set_property(conf, "linger.ms", "0");
	set_property(conf, "socket.nagle.disable", "true");
	set_property(conf, "reconnect.backoff.max.ms", "2000");

	/* A topic must be known to be missing before its messages time out, and be noticed once made. */
	(void) snprintf(milliseconds, sizeof(milliseconds), "%d", Max(timeout_ms, 2));
	set_property(conf, "message.timeout.ms", milliseconds);
	(void) snprintf(milliseconds, sizeof(milliseconds), "%d", Min(timeout_ms / 4, 30000));
	set_property(conf, "topic.metadata.propagation.max.ms", milliseconds);
	set_property(conf, "topic.metadata.refresh.interval.ms", "30000");
}

static char *
trim(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && isspace((unsigned char) end[-1]))
		*--end = '\0';
	while (isspace((unsigned char) *text))
		text++;
	return text;
}

/* Lines of name=value, as kcat reads them. */
static void
set_properties_from_text(rd_kafka_conf_t *conf, char *text)
{
	for (int number = 1; text != NULL; number++)
	{
		char *line = trim(strsep(&text, "\n"));
		char *name;

		if (*line == '\0' || *line == '#')
			continue;
		name = trim(strsep(&line, "="));

		/* Such a line may be a secret, so it is not quoted. */
		if (line == NULL || name[strspn(name, KAFKA_NAME_CHARACTERS)] != '\0')
			bad_setting("line %d of %s is not name=value", number, PROPERTIES_VARIABLE);
		set_property(conf, name, trim(line));
	}
}

static void
set_user_properties(rd_kafka_conf_t *conf, Url *url, const SinkOptions *options)
{
	char *text = secret_read(options, PROPERTIES_VARIABLE);

	if (text != NULL)
		set_properties_from_text(conf, text);
	free(text);
	for (int i = 0; i < url->parameter_count; i++)
	{
		if (!url->parameters[i].used)
			set_property(conf, url->parameters[i].name, url->parameters[i].value);
	}

	broker_read_password(url, options, "OUTBOX_KAFKA_PASSWORD");
	if (url->user != NULL)
		set_property(conf, "sasl.username", url->user);
	if (url->password != NULL)
		set_property(conf, "sasl.password", url->password);
}

static void
check_properties(const rd_kafka_conf_t *conf)
{
	if (kafka_property_is(conf, "request.required.acks", "0"))
		bad_setting("Kafka property \"acks\" cannot be 0: events would be lost");
	if (kafka_property_is(conf, "delivery.report.only.error", "true"))
		bad_setting("Kafka property \"delivery.report.only.error\" cannot be used: no event would be confirmed");
	if (!kafka_property_is(conf, "transactional.id", ""))
		bad_setting("Kafka property \"transactional.id\" cannot be used: the relay begins no transactions");
	if (!kafka_property_is(conf, "sasl.password", "") &&
		(kafka_property_is(conf, "security.protocol", "plaintext") ||
		 kafka_property_is(conf, "security.protocol", "ssl")))
		bad_setting("a Kafka password needs \"security.protocol\" sasl_ssl or sasl_plaintext");
}

/*
 * Only a new producer checks properties against each other, and loads certificates.
 * This one has no broker and logs in nowhere, so it connects to nothing.
 */
static void
try_producer(const rd_kafka_conf_t *conf)
{
	rd_kafka_conf_t *offline = rd_kafka_conf_dup(conf);
	char error[KAFKA_ERROR_SIZE];
	rd_kafka_t *producer;

	/* A library that was built without these mechanisms refuses their properties, and has no need of them. */
	(void) rd_kafka_conf_set(offline, "sasl.kerberos.min.time.before.relogin", "0", error, sizeof(error));
	(void) rd_kafka_conf_set(offline, "sasl.oauthbearer.method", "default", error, sizeof(error));
	set_property(offline, "bootstrap.servers", "");
	producer = rd_kafka_new(RD_KAFKA_PRODUCER, offline, error, sizeof(error));
	if (producer == NULL)
	{
		rd_kafka_conf_destroy(offline);
		bad_setting("invalid Kafka properties: %s", error);
	}
	rd_kafka_destroy(producer);
}

void
kafka_read_properties(rd_kafka_conf_t *conf, Url *url, const SinkOptions *options)
{
	set_defaults(conf, url, options->timeout_ms);
	set_user_properties(conf, url, options);
	set_property(conf, "log.queue", "true");
	check_properties(conf);
	try_producer(conf);
}
