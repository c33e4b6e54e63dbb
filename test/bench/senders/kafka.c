/*
 * kafka.c
 *	  librdkafka's idempotent producer, with its default batching.
 */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <string.h>

#include "sender.h"

#define MAX_QUEUED 50000

static long confirmed;

static void
on_delivery(rd_kafka_t *producer, const rd_kafka_message_t *message, void *unused)
{
	require(message->err == RD_KAFKA_RESP_ERR_NO_ERROR, "a delivery");
	confirmed++;
}

static rd_kafka_t *
start_producer(int port)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char address[32];

	(void) snprintf(address, sizeof(address), "127.0.0.1:%d", port);
	rd_kafka_conf_set(conf, "bootstrap.servers", address, NULL, 0);
	rd_kafka_conf_set(conf, "enable.idempotence", "true", NULL, 0);
	rd_kafka_conf_set(conf, "partitioner", "murmur2_random", NULL, 0);
	rd_kafka_conf_set(conf, "socket.nagle.disable", "true", NULL, 0);
	rd_kafka_conf_set_dr_msg_cb(conf, on_delivery);
	return rd_kafka_new(RD_KAFKA_PRODUCER, conf, NULL, 0);
}

void
send_all(int port, long count)
{
	rd_kafka_t *producer = start_producer(port);
	Attribute attributes[ATTRIBUTE_COUNT];

	require(producer != NULL, "a producer");
	message_attributes("ce_", attributes);
	for (long sent = 0; sent < count; sent++)
	{
		rd_kafka_headers_t *headers = rd_kafka_headers_new(ATTRIBUTE_COUNT + 1);
		rd_kafka_resp_err_t error;

		message_select(sent);
		rd_kafka_header_add(headers, "content-type", -1, CONTENT_TYPE, -1);
		for (int i = 0; i < ATTRIBUTE_COUNT; i++)
			rd_kafka_header_add(headers, attributes[i].name, -1, attributes[i].value, -1);
		error = rd_kafka_producev(producer, RD_KAFKA_V_TOPIC(TOPIC), RD_KAFKA_V_KEY(message_key, strlen(message_key)),
								  RD_KAFKA_V_VALUE(PAYLOAD, strlen(PAYLOAD)),
								  RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
		require(error == RD_KAFKA_RESP_ERR_NO_ERROR, "room in the queue");
		while (sent - confirmed >= MAX_QUEUED)
			rd_kafka_poll(producer, 1);
	}
	while (confirmed < count)
		rd_kafka_poll(producer, 1);
	rd_kafka_destroy(producer);
}
