/*
 * kafka.c
 *	  The sink for Kafka: CloudEvents binary mode from an idempotent producer,
 *	  confirmed by the delivery report.
 *
 * librdkafka has threads of its own. Its reports, errors and log lines all go
 * to one queue, which the main thread serves.
 */
#include "postgres_fe.h"

#include <ctype.h>
#include <librdkafka/rdkafka.h>
#include <syslog.h>

#include "relay/broker.h"
#include "relay/cloudevents.h"
#include "relay/loop.h"
#include "relay/secret.h"

#define DEFAULT_IN_FLIGHT 10000
#define MAX_TOPIC_BYTES 249
#define TOPIC_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define PROPERTIES_VARIABLE "OUTBOX_KAFKA_PROPERTIES"
#define ERROR_SIZE 512
#define RECONNECT_GRACE_MS 2000

typedef struct KafkaSink
{
	Sink sink;
	Url url;
	StringInfoData broker;
	const char *topic;
	rd_kafka_conf_t *conf;
	bool is_debugging;

	rd_kafka_t *producer; /* NULL after a fatal error, until the next event */
	rd_kafka_queue_t *queue;
	rd_kafka_topic_t *last_topic; /* or NULL */
	int in_producer;
	bool has_confirmed;
	bool has_lost_brokers; /* since the last confirmation */
	int64_t outage_at;	   /* when to report that, or 0 */
	StringInfoData last_error;	   /* says why messages time out */

	/*
	 * A broker refuses a whole batch for the sake of one record. Its events
	 * become suspects, and go one at a time while all others wait.
	 */
	EventQueue waiting;
	EventQueue suspects;
	const Event *on_trial;

	StringInfoData name;
} KafkaSink;

static void
report(KafkaSink *kafka, Event *event, Outcome outcome, const char *problem)
{
	StringInfoData reason = {0};

	text_reset(&reason);
	appendStringInfo(&reason, "topic \"%s\": %s", template_expand(&kafka->name, kafka->topic, event->topic), problem);
	if (outcome == OUTCOME_DOWN && kafka->last_error.len > 0)
		appendStringInfo(&reason, " (%s)", kafka->last_error.data);
	broker_report(event, outcome, kafka->broker.data, reason.data);
	text_free(&reason);
}

static bool
is_about_a_record(rd_kafka_resp_err_t error)
{
	return error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || error == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE ||
		   error == RD_KAFKA_RESP_ERR_INVALID_RECORD || error == RD_KAFKA_RESP_ERR_INVALID_MSG;
}

static Outcome
outcome_of_error(const KafkaSink *kafka, rd_kafka_resp_err_t error)
{
	switch (error)
	{
		case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
		case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
		case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
			return route_outcome(kafka->topic, OUTCOME_REFUSED);
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
			return route_outcome(kafka->topic, OUTCOME_IN_DOUBT);
		default:
			return is_about_a_record(error) ? OUTCOME_REFUSED : OUTCOME_DOWN;
	}
}

static void
on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *argument)
{
	KafkaSink *kafka = argument;
	Event *event = message->_private;
	bool was_alone = event == kafka->on_trial;

	kafka->in_producer--;
	if (was_alone)
		kafka->on_trial = NULL;

	if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		kafka->has_confirmed = true;
		kafka->has_lost_brokers = false;
		kafka->outage_at = 0;
		kafka->last_error.len = 0;
		sink_confirmed(event);
	}
	else if (is_about_a_record(message->err) && !was_alone)
		queue_push(&kafka->suspects, event);
	else
	{
		Outcome outcome = outcome_of_error(kafka, message->err);

		report(kafka, event, outcome, rd_kafka_err2str(message->err));

		/* The others would each wait out a timeout of their own. */
		while (was_alone && outcome == OUTCOME_DOWN && kafka->suspects.head != NULL)
			report(kafka, queue_pop(&kafka->suspects), outcome, rd_kafka_err2str(message->err));
	}
}

static void
on_error(rd_kafka_t *producer, int error, const char *reason, void *argument)
{
	KafkaSink *kafka = argument;

	if (error != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || kafka->last_error.len == 0)
	{
		text_reset(&kafka->last_error);
		appendStringInfoString(&kafka->last_error, reason);
	}

	/* Say so now, and not when messages time out. */
	if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && (kafka->in_producer > 0 || !kafka->has_confirmed))
		sink_outage(&kafka->sink, "%s: %s", kafka->broker.data, kafka->last_error.data);
	else if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		kafka->has_lost_brokers = true;
}

/*
 * Brokers close idle connections, so losing them all while idle is an outage
 * only if the next messages go unanswered. The library may not say it again.
 */
static void
watch_lost_brokers(KafkaSink *kafka)
{
	if (!kafka->has_lost_brokers || kafka->in_producer == 0)
	{
		kafka->outage_at = 0;
		return;
	}
	if (kafka->outage_at == 0)
		kafka->outage_at = now_ms() + RECONNECT_GRACE_MS;
	waiter_wake_at(kafka->sink.waiter, kafka->outage_at);
	if (now_ms() >= kafka->outage_at)
	{
		kafka->has_lost_brokers = false;
		sink_outage(&kafka->sink, "%s: %s", kafka->broker.data, kafka->last_error.data);
	}
}

/* The library logs every failed try; the relay logs an outage once. */
static void
on_log(const rd_kafka_t *producer, int level, const char *facility, const char *line)
{
	KafkaSink *kafka = rd_kafka_opaque(producer);

	if (kafka->is_debugging || strcmp(facility, "CONFWARN") == 0)
		log_info("librdkafka: %s: %s", facility, line);
	else if (level <= LOG_WARNING)
	{
		text_reset(&kafka->last_error);
		appendStringInfoString(&kafka->last_error, line);
	}
}

static void
on_queue_filled(rd_kafka_t *producer, void *waiter)
{
	waiter_wake(waiter);
}

static bool
start_producer(KafkaSink *kafka)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_dup(kafka->conf);
	char error[ERROR_SIZE];

	kafka->producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof(error));
	if (kafka->producer == NULL)
	{
		rd_kafka_conf_destroy(conf);
		text_reset(&kafka->last_error);
		appendStringInfoString(&kafka->last_error, error);
		return false;
	}
	rd_kafka_set_log_queue(kafka->producer, NULL);
	kafka->queue = rd_kafka_queue_get_main(kafka->producer);
	rd_kafka_queue_cb_event_enable(kafka->queue, on_queue_filled, kafka->sink.waiter);
	return true;
}

static void
stop_producer(KafkaSink *kafka)
{
	if (kafka->producer == NULL)
		return;
	if (kafka->last_topic != NULL)
		rd_kafka_topic_destroy(kafka->last_topic);
	kafka->last_topic = NULL;
	rd_kafka_queue_destroy(kafka->queue);
	rd_kafka_destroy(kafka->producer);
	kafka->producer = NULL;
}

static rd_kafka_headers_t *
build_headers(const Event *event)
{
	rd_kafka_headers_t *headers = rd_kafka_headers_new(16);
	EventHeader header = {0};

	rd_kafka_header_add(headers, "content-type", -1, cloudevent_content_type(event), -1);
	for (const EventHeader *attribute = cloudevent_attributes(event); attribute->name; attribute++)
	{
		char name[32] = "ce_";

		strncat(name, attribute->name, sizeof(name) - sizeof("ce_"));
		rd_kafka_header_add(headers, name, -1, attribute->value, -1);
	}

	/* One that is left out still travels in outboxheaders. */
	while (event_next_header(event, &header))
	{
		if (strncasecmp(header.name, "ce_", strlen("ce_")) != 0 && strcasecmp(header.name, "content-type") != 0)
			rd_kafka_header_add(headers, header.name, -1, header.value, -1);
	}
	return headers;
}

static bool
is_topic_name(const char *name)
{
	size_t length = strspn(name, TOPIC_CHARACTERS);

	return name[length] == '\0' && length <= MAX_TOPIC_BYTES && strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* A handle asks for a new topic's leaders at once; producing by name waits up to a second for a timer. */
static bool
choose_topic(KafkaSink *kafka, const char *name)
{
	rd_kafka_topic_t *previous = kafka->last_topic;

	if (previous != NULL && strcmp(rd_kafka_topic_name(previous), name) == 0)
		return true;
	kafka->last_topic = rd_kafka_topic_new(kafka->producer, name, NULL);
	if (previous != NULL)
		rd_kafka_topic_destroy(previous);
	return kafka->last_topic != NULL;
}

/* Returns false if the event has its outcome already. */
static bool
produce(KafkaSink *kafka, Event *event)
{
	const char *topic = template_expand(&kafka->name, kafka->topic, event->topic);
	rd_kafka_headers_t *headers;
	rd_kafka_resp_err_t error;

	if (!is_topic_name(topic))
	{
		report(kafka, event, OUTCOME_CANNOT_CARRY, "a name has up to 249 letters, digits, \".\", \"_\" and \"-\"");
		return false;
	}
	if (kafka->producer == NULL && !start_producer(kafka))
	{
		report(kafka, event, OUTCOME_DOWN, "could not start a producer");
		return false;
	}
	if (!choose_topic(kafka, topic))
	{
		report(kafka, event, OUTCOME_DOWN, rd_kafka_err2str(rd_kafka_last_error()));
		return false;
	}

	headers = build_headers(event);
	error = rd_kafka_producev(kafka->producer, RD_KAFKA_V_RKT(kafka->last_topic), RD_KAFKA_V_OPAQUE(event),
							  RD_KAFKA_V_KEY(event->key, event->key ? strlen(event->key) : 0),
							  RD_KAFKA_V_VALUE((void *) event->body, event->body_length),
							  RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		rd_kafka_headers_destroy(headers);
		report(kafka, event, outcome_of_error(kafka, error), rd_kafka_err2str(error));
		return false;
	}
	kafka->in_producer++;
	return true;
}

static void
kafka_send(Sink *sink, Event *event)
{
	queue_push(&((KafkaSink *) sink)->waiting, event);
}

static void
kafka_flush(Sink *sink)
{
	KafkaSink *kafka = (KafkaSink *) sink;

	while (kafka->suspects.head != NULL && kafka->in_producer == 0)
	{
		Event *event = queue_pop(&kafka->suspects);

		if (produce(kafka, event))
			kafka->on_trial = event;
	}
	while (kafka->suspects.head == NULL && kafka->on_trial == NULL && kafka->waiting.head != NULL)
		produce(kafka, queue_pop(&kafka->waiting));
	watch_lost_brokers(kafka);
}

static void
kafka_collect(Sink *sink)
{
	KafkaSink *kafka = (KafkaSink *) sink;
	char error[ERROR_SIZE];

	if (kafka->producer == NULL)
		return;

	/* The wake-up comes only when an empty queue is filled. */
	while (rd_kafka_poll(kafka->producer, 0) > 0)
		continue;

	/* A producer that has lost track of its sequence numbers fails every message from then on. */
	if (kafka->in_producer == 0 && rd_kafka_fatal_error(kafka->producer, error, sizeof(error)))
	{
		sink_outage(&kafka->sink, "%s: %s", kafka->broker.data, error);
		stop_producer(kafka);
	}
}

static void
kafka_close(Sink *sink)
{
	KafkaSink *kafka = (KafkaSink *) sink;

	stop_producer(kafka);
	rd_kafka_conf_destroy(kafka->conf);
	url_free(&kafka->url);
	text_free(&kafka->broker);
	text_free(&kafka->last_error);
	text_free(&kafka->name);
	free(kafka);
}

static void
set_property(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char error[ERROR_SIZE];

	if (strstr(name, "password") || strstr(name, "secret") || strstr(name, "key.pem") || strstr(name, ".config"))
		log_hide(value);
	if (rd_kafka_conf_set(conf, name, value, error, sizeof(error)) != RD_KAFKA_CONF_OK)
		bad_setting("invalid Kafka property \"%s\": %s", name, error);
}

static bool
property_is(const rd_kafka_conf_t *conf, const char *name, const char *value)
{
	char actual[ERROR_SIZE] = "";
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

	/* The library would try Kerberos, which has no use for a password. */
	if (url->user != NULL)
		set_property(conf, "sasl.mechanism", "PLAIN");

	/* The next event of a key waits for this one, so every delay counts many times. */
	set_property(conf, "linger.ms", "1");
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
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	for (int number = 1; text != NULL; number++)
	{
		char *line = trim(strsep(&text, "\n"));
		char *name;

		if (*line == '\0' || *line == '#')
			continue;
		name = trim(strsep(&line, "="));

		/* Such a line may be a secret, so it is not quoted. */
		if (line == NULL || name[strspn(name, TOPIC_CHARACTERS)] != '\0')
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
	if (property_is(conf, "request.required.acks", "0"))
		bad_setting("Kafka property \"acks\" cannot be 0: events would be lost");
	if (property_is(conf, "delivery.report.only.error", "true"))
		bad_setting("Kafka property \"delivery.report.only.error\" cannot be used: no event would be confirmed");
	if (!property_is(conf, "transactional.id", ""))
		bad_setting("Kafka property \"transactional.id\" cannot be used: the relay begins no transactions");
	if (!property_is(conf, "sasl.password", "") &&
		(property_is(conf, "security.protocol", "plaintext") || property_is(conf, "security.protocol", "ssl")))
		bad_setting("a Kafka password needs \"security.protocol\" sasl_ssl or sasl_plaintext");
}

Sink *
kafka_sink_open(const char *text, const SinkOptions *options)
{
	KafkaSink *kafka = pg_malloc0(sizeof(KafkaSink));
	rd_kafka_conf_t *conf = kafka->conf = rd_kafka_conf_new();

	url_parse(text, &kafka->url);
	broker_check_no_path(&kafka->url, "topic");
	text_reset(&kafka->last_error);
	text_reset(&kafka->broker);
	appendStringInfo(&kafka->broker, "kafka://%s", kafka->url.host_list);
	kafka->topic = url_template(&kafka->url, "topic");
	if (!is_topic_name(template_expand(&kafka->name, kafka->topic, "t")))
		bad_setting("--sink parameter \"topic\" can hold only letters, digits, \".\", \"_\", \"-\" and {topic}");

	set_defaults(conf, &kafka->url, options->timeout_ms);
	set_user_properties(conf, &kafka->url, options);
	check_properties(conf);
	kafka->is_debugging = !property_is(conf, "debug", "");

	set_property(conf, "log.queue", "true");
	rd_kafka_conf_set_opaque(conf, kafka);
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	rd_kafka_conf_set_error_cb(conf, on_error);
	rd_kafka_conf_set_log_cb(conf, on_log);
	kafka->sink.waiter = options->waiter;
	if (!start_producer(kafka))
		bad_setting("invalid Kafka properties: %s", kafka->last_error.data);

	kafka->sink = (Sink){.send = kafka_send,
						 .flush = kafka_flush,
						 .collect = kafka_collect,
						 .close = kafka_close,
						 .max_in_flight = options->concurrency ? options->concurrency : DEFAULT_IN_FLIGHT};
	return &kafka->sink;
}
