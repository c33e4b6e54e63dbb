/*
 * kafka_record.h
 *	  An event as a Kafka record: in CloudEvents binary mode, or as Debezium's
 *	  outbox event router would have sent it.
 */
#ifndef RELAY_KAFKA_RECORD_H
#define RELAY_KAFKA_RECORD_H

#include <librdkafka/rdkafka.h>

#include "relay/event.h"
#include "relay/url.h"

typedef struct KafkaFormat KafkaFormat;

/* A NULL key or value is Kafka's null. Both last until the format builds another record. */
typedef struct KafkaRecord
{
	const char *key;
	size_t key_length;
	const char *value;
	size_t value_length;
	rd_kafka_headers_t *headers; /* the caller's to pass on or destroy */
} KafkaRecord;

/*
 * Reads the parameters "format" and "topic" and Debezium's own, and marks them as
 * used. Sets *topic to the template for a record's topic. The URL must outlive the format.
 */
extern KafkaFormat *kafka_read_format(Url *url, const char **topic);
extern void kafka_free_format(KafkaFormat *format);

/* The value is the event's body itself wherever the format leaves that as it is. */
extern KafkaRecord kafka_build_record(KafkaFormat *format, const Event *event);

#endif
