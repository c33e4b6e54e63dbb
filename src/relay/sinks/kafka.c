/*
 * kafka.c
 *	  The sink for Kafka: an idempotent producer, whose delivery reports confirm
 *	  the events.
 *
 * librdkafka has threads of its own. Its reports, errors and log lines all go
 * to one queue, which the main thread serves.
 */
#include "postgres_fe.h"

#include <syslog.h>

#include "relay/broker.h"
#include "relay/sinks/kafka_properties.h"
#include "relay/sinks/kafka_record.h"

#define DEFAULT_IN_FLIGHT 10000
#define MAX_TOPIC_BYTES 249
#define RECONNECT_GRACE_MS 2000

/* Earlier versions send their SCRAM nonce twice, which Kafka 4 takes for a wrong password. */
#define SCRAM_MENDED_VERSION 0x02060100

typedef struct KafkaSink
{
	Sink sink;
	Url url;
	StringInfoData broker;
	const char *topic;
	KafkaFormat *format;
	rd_kafka_conf_t *conf;
	bool is_debugging;

	rd_kafka_t *producer; /* NULL until the route starts, and from a fatal error to the next event */
	rd_kafka_queue_t *queue;
	rd_kafka_topic_t *last_topic; /* or NULL */
	bool has_started;
	int in_producer;
	bool has_confirmed;
	bool has_lost_brokers;	   /* since the last confirmation */
	int64_t outage_at;		   /* when to report that, or 0 */
	StringInfoData last_error; /* says why messages time out */

	/*
	 * A broker refuses a whole batch for the sake of one record. Its events
	 * are then sent one at a time, while all others wait.
	 */
	EventQueue waiting;
	EventQueue refused_together;
	const Event *sent_alone;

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
		   error == RD_KAFKA_RESP_ERR_INVALID_RECORD || error == RD_KAFKA_RESP_ERR_INVALID_MSG ||
		   error == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP;
}

static Outcome
outcome_of_error(const KafkaSink *kafka, rd_kafka_resp_err_t error)
{
	switch (error)
	{
		case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
		case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
		case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
			return outcome_for_name(kafka->topic, OUTCOME_REFUSED);
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
			return outcome_for_name(kafka->topic, OUTCOME_IN_DOUBT);
		default:
			return is_about_a_record(error) ? OUTCOME_REFUSED : OUTCOME_DOWN;
	}
}

static void
on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *argument)
{
	KafkaSink *kafka = argument;
	Event *event = message->_private;
	bool was_alone = event == kafka->sent_alone;

	kafka->in_producer--;
	if (was_alone)
		kafka->sent_alone = NULL;

	if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		kafka->has_confirmed = true;
		kafka->has_lost_brokers = false;
		kafka->outage_at = 0;
		kafka->last_error.len = 0;
		sink_confirmed(event);
	}
	else if (is_about_a_record(message->err) && !was_alone)
		queue_push(&kafka->refused_together, event);
	else
	{
		Outcome outcome = outcome_of_error(kafka, message->err);

		report(kafka, event, outcome, rd_kafka_err2str(message->err));

		/* The others would each wait out a timeout of their own. */
		while (was_alone && outcome == OUTCOME_DOWN && kafka->refused_together.head != NULL)
			report(kafka, queue_pop(&kafka->refused_together), outcome, rd_kafka_err2str(message->err));
	}
}

static void
note_error(KafkaSink *kafka, const char *text)
{
	text_reset(&kafka->last_error);
	appendStringInfoString(&kafka->last_error, text);
	if (strstr(text, "SASL authentication error") != NULL && rd_kafka_version() < SCRAM_MENDED_VERSION &&
		(kafka_property_is(kafka->conf, "sasl.mechanisms", "SCRAM-SHA-256") ||
		 kafka_property_is(kafka->conf, "sasl.mechanisms", "SCRAM-SHA-512")))
		appendStringInfo(&kafka->last_error, "; to log in to Kafka 4 with SCRAM takes librdkafka 2.6.1, and this is %s",
						 rd_kafka_version_str());
}

static void
on_error(rd_kafka_t *producer, int error, const char *reason, void *argument)
{
	KafkaSink *kafka = argument;

	if (error != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN || kafka->last_error.len == 0)
		note_error(kafka, reason);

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
	if (waiter_is_due(kafka->sink.waiter, kafka->outage_at))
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
		note_error(kafka, line);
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
	char error[KAFKA_ERROR_SIZE];

	kafka->producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof(error));
	if (kafka->producer == NULL)
	{
		rd_kafka_conf_destroy(conf);
		note_error(kafka, error);
		return false;
	}
	rd_kafka_set_log_queue(kafka->producer, NULL);
	kafka->queue = rd_kafka_queue_get_main(kafka->producer);
	rd_kafka_queue_cb_event_enable(kafka->queue, on_queue_filled, kafka->sink.waiter);

	/* What the library has queued by now wakes nobody. */
	waiter_wake(kafka->sink.waiter);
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
	rd_kafka_queue_cb_event_enable(kafka->queue, NULL, NULL);
	rd_kafka_queue_destroy(kafka->queue);
	rd_kafka_destroy(kafka->producer);
	kafka->producer = NULL;
}

static bool
is_topic_name(const char *name)
{
	size_t length = strspn(name, KAFKA_NAME_CHARACTERS);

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
	KafkaRecord record;
	int flags;
	int64_t timestamp;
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

	record = kafka_build_record(kafka->format, event);
	flags = record.value == event->body ? 0 : RD_KAFKA_MSG_F_COPY;

	/* Kafka has no timestamps before 1970, and 0 stands for now. */
	timestamp = Max(event->published_at / 1000, 0);
	error = rd_kafka_producev(kafka->producer, RD_KAFKA_V_RKT(kafka->last_topic), RD_KAFKA_V_OPAQUE(event),
							  RD_KAFKA_V_MSGFLAGS(flags),
							  RD_KAFKA_V_KEY(record.key, record.key_length),
							  RD_KAFKA_V_VALUE((void *) record.value, record.value_length),
							  RD_KAFKA_V_TIMESTAMP(timestamp),
							  RD_KAFKA_V_HEADERS(record.headers), RD_KAFKA_V_END);
	if (error != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		rd_kafka_headers_destroy(record.headers);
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

	/* Connecting at once shows a wrong address or password even while there are no events. */
	if (!kafka->has_started && !start_producer(kafka))
		sink_outage(sink, "%s: %s", kafka->broker.data, kafka->last_error.data);
	kafka->has_started = true;

	while (kafka->refused_together.head != NULL && kafka->in_producer == 0)
	{
		Event *event = queue_pop(&kafka->refused_together);

		if (produce(kafka, event))
			kafka->sent_alone = event;
	}
	while (kafka->refused_together.head == NULL && kafka->sent_alone == NULL && kafka->waiting.head != NULL)
		produce(kafka, queue_pop(&kafka->waiting));
	watch_lost_brokers(kafka);
}

static void
kafka_collect(Sink *sink)
{
	KafkaSink *kafka = (KafkaSink *) sink;
	char error[KAFKA_ERROR_SIZE];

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
	kafka_free_format(kafka->format);
	url_free(&kafka->url);
	text_free(&kafka->broker);
	text_free(&kafka->last_error);
	text_free(&kafka->name);
	free(kafka);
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
	kafka->format = kafka_read_format(&kafka->url, &kafka->topic);
	if (!is_topic_name(template_expand(&kafka->name, kafka->topic, "t")))
		bad_setting("--sink parameter \"topic\" can hold only letters, digits, \".\", \"_\", \"-\" and {topic}");

	kafka_read_properties(conf, &kafka->url, options);
	kafka->is_debugging = !kafka_property_is(conf, "debug", "");
	rd_kafka_conf_set_opaque(conf, kafka);
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	rd_kafka_conf_set_error_cb(conf, on_error);
	rd_kafka_conf_set_log_cb(conf, on_log);

	kafka->sink = (Sink){.send = kafka_send,
						 .flush = kafka_flush,
						 .collect = kafka_collect,
						 .close = kafka_close,
						 .closes_slowly = true,
						 .max_in_flight = options->concurrency ? options->concurrency : DEFAULT_IN_FLIGHT};
	return &kafka->sink;
}
