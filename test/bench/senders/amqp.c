/*
 * amqp.c
 *	  Persistent, mandatory messages in confirm mode through rabbitmq-c.
 */
#pragma GCC diagnostic ignored "-Wcpp"
#include <amqp.h>
#include <amqp_tcp_socket.h>
#include <time.h>

#include "sender.h"

#define CHANNEL 1

static amqp_connection_state_t
open_connection(int port)
{
	amqp_connection_state_t connection = amqp_new_connection();

	require(amqp_socket_open(amqp_tcp_socket_new(connection), "127.0.0.1", port) == AMQP_STATUS_OK, "a connection");
	amqp_login(connection, "/", 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest");
	require(amqp_channel_open(connection, CHANNEL) && amqp_confirm_select(connection, CHANNEL), "a channel");
	return connection;
}

/* One queue confirms in order, so the tag is the count so far. */
static long
await_confirm(amqp_connection_state_t connection)
{
	amqp_frame_t frame;

	amqp_maybe_release_buffers(connection);
	require(amqp_simple_wait_frame(connection, &frame) == AMQP_STATUS_OK && frame.frame_type == AMQP_FRAME_METHOD &&
				frame.payload.method.id == AMQP_BASIC_ACK_METHOD,
			"an ack");
	return (long) ((amqp_basic_ack_t *) frame.payload.method.decoded)->delivery_tag;
}

void
send_all(int port, long count)
{
	amqp_connection_state_t connection = open_connection(port);
	Attribute attributes[ATTRIBUTE_COUNT];
	amqp_table_entry_t fields[ATTRIBUTE_COUNT];
	amqp_basic_properties_t properties = {
		._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG |
				  AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG | AMQP_BASIC_TYPE_FLAG,
		.content_type = amqp_cstring_bytes(CONTENT_TYPE),
		.headers = {ATTRIBUTE_COUNT, fields},
		.delivery_mode = AMQP_DELIVERY_PERSISTENT,
		.message_id = amqp_cstring_bytes(message_id),
		.timestamp = (uint64_t) time(NULL),
		.type = amqp_cstring_bytes(TOPIC)};

	message_attributes("cloudEvents_", attributes);
	for (int i = 0; i < ATTRIBUTE_COUNT; i++)
		fields[i] = (amqp_table_entry_t){amqp_cstring_bytes(attributes[i].name),
										 {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(attributes[i].value)}}};

	for (long sent = 0, confirmed = 0; confirmed < count; confirmed = await_confirm(connection))
	{
		for (; sent < count && sent - confirmed < WINDOW; sent++)
		{
			message_select(sent);
			require(amqp_basic_publish(connection, CHANNEL, amqp_empty_bytes, amqp_cstring_bytes(TOPIC), true, false,
									   &properties, amqp_cstring_bytes(PAYLOAD)) == AMQP_STATUS_OK,
					"to publish");
		}
	}
	amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
	amqp_destroy_connection(connection);
}
