/*
 * amqp.c
 *	  The sink for AMQP 0-9-1: persistent, mandatory messages on one channel in
 *	  confirm mode. An event is confirmed when it is acked and was not returned.
 */

/* Since 0.12 these headers warn that they have moved; 0.11 has no others. */
#pragma GCC diagnostic ignored "-Wcpp"
#include "postgres_fe.h"

#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "relay/blocking.h"
#include "relay/cloudevents.h"

#define CHANNEL 1
#define DEFAULT_TLS_PORT 5671
#define MAX_SHORT_STRING 255
#define MAX_HEADER_NAME 128
#define ATTRIBUTE_PREFIX "cloudEvents_"

/* In a table: the name's length, the value's type, the value's length. */
#define FIELD_OVERHEAD (1 + 1 + 4)

/* Ample for the frame's own bytes and every property but the headers. */
#define PROPERTIES_OVERHEAD 512

typedef struct AmqpSink
{
	BlockingSink base;
	const char *exchange;
	const char *routing_key;
	bool uses_tls;
	bool logs_in_by_certificate;
	TlsFiles tls;
	int host; /* the one that answered last */

	amqp_connection_state_t connection;
	bool is_open; /* logged in, and fit to say goodbye */
	uint64_t next_tag;

	/* Why the broker last closed the channel. */
	int close_code;
	StringInfoData close_text;

	/* A body of this size has cost a channel, so the next one travels alone. */
	size_t suspect_bytes;

	/* For building one message. */
	StringInfoData name;
	StringInfoData fields;
	size_t field_bytes;
	amqp_pool_t pool;
} AmqpSink;

/* How waiting for confirms ended. */
typedef enum Round
{
	ROUND_ANSWERED,
	ROUND_CHANNEL_CLOSED,
	ROUND_FAILED
} Round;

static bool
bytes_equal(amqp_bytes_t bytes, const char *text)
{
	return bytes.len == strlen(text) && (bytes.len == 0 || memcmp(bytes.bytes, text, bytes.len) == 0);
}

static bool
library_failed(AmqpSink *amqp, const char *step, int status)
{
	amqp->is_open = false;
	return blocking_fail(&amqp->base, "%s: %s", step, amqp_error_string2(status));
}

/* Takes a connection.close or a channel.close, and notes its reason. */
static void
note_close(AmqpSink *amqp, const amqp_method_t *method)
{
	const amqp_connection_close_t *connection = method->decoded;
	const amqp_channel_close_t *channel = method->decoded;
	bool is_channel = method->id == AMQP_CHANNEL_CLOSE_METHOD;
	amqp_bytes_t text = is_channel ? channel->reply_text : connection->reply_text;

	amqp->close_code = is_channel ? channel->reply_code : connection->reply_code;
	text_reset(&amqp->close_text);
	appendStringInfo(&amqp->close_text, "%d %.*s", amqp->close_code, (int) text.len, (char *) text.bytes);
	amqp->is_open &= is_channel;
}

static bool
call_succeeded(AmqpSink *amqp, const char *step, amqp_rpc_reply_t reply)
{
	if (reply.reply_type == AMQP_RESPONSE_NORMAL)
		return true;
	if (reply.reply_type != AMQP_RESPONSE_SERVER_EXCEPTION)
		return library_failed(amqp, step, reply.library_error);
	note_close(amqp, &reply.reply);
	return blocking_fail(&amqp->base, "%s: %s", step, amqp->close_text.data);
}

static bool
open_channel(AmqpSink *amqp)
{
	amqp->next_tag = 1;
	amqp_channel_open(amqp->connection, CHANNEL);
	if (!call_succeeded(amqp, "could not open a channel", amqp_get_rpc_reply(amqp->connection)))
		return false;
	amqp_confirm_select(amqp->connection, CHANNEL);
	return call_succeeded(amqp, "could not ask for confirms", amqp_get_rpc_reply(amqp->connection));
}

/* Returns NULL, or the parameter whose file is of no use. */
static const char *
load_tls_files(const TlsFiles *tls, amqp_socket_t *socket)
{
	if (tls->ca == NULL)
		SSL_CTX_set_default_verify_paths(amqp_ssl_socket_get_context(socket));
	else if (amqp_ssl_socket_set_cacert(socket, tls->ca) != AMQP_STATUS_OK)
		return "ca_file";
	if (tls->cert != NULL && amqp_ssl_socket_set_key(socket, tls->cert, tls->key) != AMQP_STATUS_OK)
		return "cert_file or key_file";
	return NULL;
}

static void
check_tls_files(const TlsFiles *tls)
{
	amqp_connection_state_t connection = amqp_new_connection();
	amqp_socket_t *socket = connection ? amqp_ssl_socket_new(connection) : NULL;
	const char *bad_file = socket ? load_tls_files(tls, socket) : NULL;

	if (bad_file != NULL)
		bad_setting("could not load %s: it must be in PEM format", bad_file);
	amqp_destroy_connection(connection);
}

static bool
log_in(AmqpSink *amqp)
{
	const Url *url = &amqp->base.url;
	const char *vhost = *url->path != '\0' ? url->path : AMQP_DEFAULT_VHOST;
	amqp_table_entry_t name = {amqp_cstring_bytes("connection_name"),
							   {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes("outbox-relay")}}};
	amqp_table_t properties = {1, &name};
	amqp_sasl_method_enum method = amqp->logs_in_by_certificate ? AMQP_SASL_METHOD_EXTERNAL : AMQP_SASL_METHOD_PLAIN;

	/* No heartbeats: nothing would send them between batches. */
	amqp->is_open = call_succeeded(
		amqp, "could not log in",
		amqp_login_with_properties(amqp->connection, vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, &properties, method,
								   url->user ? url->user : "guest", url->password ? url->password : "guest"));
	return amqp->is_open;
}

static bool
connect_to_host(AmqpSink *amqp, const UrlHost *host)
{
	int default_port = amqp->uses_tls ? DEFAULT_TLS_PORT : AMQP_PROTOCOL_PORT;
	amqp_socket_t *socket = NULL;
	const char *bad_file;
	int status;

	amqp->connection = amqp_new_connection();
	if (amqp->connection != NULL)
		socket = amqp->uses_tls ? amqp_ssl_socket_new(amqp->connection) : amqp_tcp_socket_new(amqp->connection);
	if (socket == NULL)
		return blocking_fail(&amqp->base, "could not create a socket");
	if (amqp->uses_tls && (bad_file = load_tls_files(&amqp->tls, socket)) != NULL)
		return blocking_fail(&amqp->base, "could not load %s", bad_file);

	status = amqp_socket_open_noblock(socket, host->name, host->port ? host->port : default_port, &amqp->base.timeout);
	if (status != AMQP_STATUS_OK)
		return library_failed(amqp, "could not connect", status);
	blocking_watch(&amqp->base, amqp_get_sockfd(amqp->connection));
	amqp_set_rpc_timeout(amqp->connection, &amqp->base.timeout);
	return log_in(amqp) && open_channel(amqp);
}

static void
amqp_disconnect(BlockingSink *sink)
{
	AmqpSink *amqp = (AmqpSink *) sink;

	if (amqp->is_open)
		amqp_connection_close(amqp->connection, AMQP_REPLY_SUCCESS);
	if (amqp->connection != NULL)
		amqp_destroy_connection(amqp->connection);
	amqp->connection = NULL;
	amqp->is_open = false;
}

static bool
amqp_connect(BlockingSink *sink)
{
	AmqpSink *amqp = (AmqpSink *) sink;

	for (int tries = 0; tries < sink->url.host_count; tries++)
	{
		if (connect_to_host(amqp, &sink->url.hosts[amqp->host]))
			return true;
		amqp_disconnect(sink);
		amqp->host = (amqp->host + 1) % sink->url.host_count;
	}
	return false;
}

/* Returns false if the field would not fit: all properties share one frame. */
static bool
add_field(AmqpSink *amqp, const char *prefix, const EventHeader *header)
{
	size_t name_length = strlen(prefix) + strlen(header->name);
	amqp_table_entry_t field = {.value = {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(header->value)}}};
	size_t bytes = amqp->field_bytes + FIELD_OVERHEAD + name_length + field.value.value.bytes.len;

	if (bytes + PROPERTIES_OVERHEAD > (size_t) amqp_get_frame_max(amqp->connection))
		return false;
	field.key = (amqp_bytes_t){name_length, amqp_pool_alloc(&amqp->pool, name_length + 1)};
	if (field.key.bytes == NULL)
		return false;
	stpcpy(stpcpy(field.key.bytes, prefix), header->name);
	appendBinaryStringInfo(&amqp->fields, (const char *) &field, sizeof(field));
	amqp->field_bytes = bytes;
	return true;
}

/* RabbitMQ routes by CC and BCC, and keeps its own books in "x-" headers. */
static bool
is_plain_header(const char *name)
{
	static const char *const reserved[] = {"CC", "BCC", "x-death", "x-received-from"};

	for (size_t i = 0; i < lengthof(reserved); i++)
	{
		if (strcmp(name, reserved[i]) == 0)
			return false;
	}
	return *name != '\0' && strlen(name) <= MAX_HEADER_NAME &&
		   strncasecmp(name, ATTRIBUTE_PREFIX, strlen(ATTRIBUTE_PREFIX)) != 0;
}

static bool
build_properties(AmqpSink *amqp, const Event *event, amqp_basic_properties_t *properties)
{
	EventHeader header = {0};

	recycle_amqp_pool(&amqp->pool);
	text_reset(&amqp->fields);
	amqp->field_bytes = 0;
	for (const EventHeader *attribute = cloudevent_attributes(event); attribute->name; attribute++)
	{
		if (!add_field(amqp, ATTRIBUTE_PREFIX, attribute))
			return false;
	}

	/* One that is left out still travels in outboxheaders. */
	while (event_next_header(event, &header))
	{
		if (is_plain_header(header.name))
			add_field(amqp, "", &header);
	}

	*properties = (amqp_basic_properties_t){
		._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG |
				  AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG | AMQP_BASIC_TYPE_FLAG,
		.content_type = amqp_cstring_bytes(cloudevent_content_type(event)),
		.headers = {(int) (amqp->fields.len / sizeof(amqp_table_entry_t)), (void *) amqp->fields.data},
		.delivery_mode = AMQP_DELIVERY_PERSISTENT,
		.message_id = amqp_cstring_bytes(event->id),
		.timestamp = (uint64_t) Max(event->published_at / 1000000, 0),
		.type = amqp_cstring_bytes(cloudevent_type(event))};

	/* Text can grow past 255 bytes on its way from the database's encoding. */
	if (properties->type.len > MAX_SHORT_STRING)
		properties->_flags &= ~(amqp_flags_t) AMQP_BASIC_TYPE_FLAG;
	return true;
}

/* Leaves the delivery tag in sink_number, or gives the entry its outcome. */
static bool
publish(AmqpSink *amqp, BatchEntry *entry)
{
	Event *event = entry->event;
	const char *routing_key = template_expand(&amqp->name, amqp->routing_key, event->topic);
	amqp_basic_properties_t properties;
	int status;

	if (amqp->name.len > MAX_SHORT_STRING)
		entry_fail(entry, OUTCOME_CANNOT_CARRY, "the routing key is longer than %d bytes", MAX_SHORT_STRING);
	else if (!build_properties(amqp, event, &properties))
		entry_fail(entry, OUTCOME_REFUSED, "the headers do not fit in the broker's frame_max of %d bytes",
				   amqp_get_frame_max(amqp->connection));
	else
	{
		status = amqp_basic_publish(amqp->connection, CHANNEL, amqp_cstring_bytes(amqp->exchange),
									amqp_cstring_bytes(routing_key), true, false, &properties,
									(amqp_bytes_t){event->body_length, (void *) event->body});
		if (status != AMQP_STATUS_OK)
			return library_failed(amqp, "could not publish", status);
		event->sink_number = (int64_t) amqp->next_tag++;
	}
	return true;
}

static void
settle(AmqpSink *amqp, BatchEntry *entries, int count, uint64_t tag, bool multiple, bool is_ack)
{
	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		uint64_t own_tag = (uint64_t) entry->event->sink_number;

		if (entry->outcome != OUTCOME_OPEN || (own_tag < tag && !multiple))
			continue;

		/* Open entries were published in their order. Tag 0 stands for all of them. */
		if (own_tag > tag && !(multiple && tag == 0))
			break;
		if (is_ack)
			entry_confirm(entry);
		else
			entry_fail(entry, route_outcome(amqp->routing_key, OUTCOME_IN_DOUBT),
					   "the broker rejected a message for \"%s\": a queue is full or has failed",
					   template_expand(&amqp->name, amqp->routing_key, entry->event->topic));
	}
}

/*
 * A return has no delivery tag, and comes before the message's ack. Entries
 * that it could equally be about all fail: that risks a repeat, not a loss.
 */
static bool
handle_return(AmqpSink *amqp, BatchEntry *entries, int count, const amqp_basic_return_t *returned)
{
	amqp_message_t message;
	bool is_found = false;

	if (!call_succeeded(amqp, "could not read a returned message",
						amqp_read_message(amqp->connection, CHANNEL, &message, 0)))
		return false;
	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		if (!(message.properties._flags & AMQP_BASIC_MESSAGE_ID_FLAG) ||
			!bytes_equal(message.properties.message_id, entry->event->id) ||
			!bytes_equal(returned->routing_key, template_expand(&amqp->name, amqp->routing_key, entry->event->topic)))
			continue;
		entry_fail(entry, route_outcome(amqp->routing_key, OUTCOME_REFUSED),
				   "no queue takes routing key \"%s\" from exchange \"%s\": %.*s", amqp->name.data, amqp->exchange,
				   (int) returned->reply_text.len, (char *) returned->reply_text.bytes);
		is_found = true;
	}
	amqp_destroy_message(&message);
	return is_found || blocking_fail(&amqp->base, "the broker returned a message that was not sent");
}

static Round
handle_channel_close(AmqpSink *amqp, const amqp_method_t *method)
{
	amqp_channel_close_ok_t answer = {0};

	note_close(amqp, method);
	amqp_send_method(amqp->connection, CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD, &answer);

	/* Only a message that is too large, or a forbidden routing key, is one event's doing. */
	if (amqp->close_code == AMQP_PRECONDITION_FAILED || amqp->close_code == AMQP_CONTENT_TOO_LARGE ||
		(amqp->close_code == AMQP_ACCESS_REFUSED && strstr(amqp->close_text.data, "access to topic") != NULL))
		return open_channel(amqp) ? ROUND_CHANNEL_CLOSED : ROUND_FAILED;
	blocking_fail(&amqp->base, "%s", amqp->close_text.data);
	return ROUND_FAILED;
}

static Round
handle_method(AmqpSink *amqp, BatchEntry *entries, int count, const amqp_method_t *method)
{
	const amqp_basic_ack_t *ack = method->decoded;
	const amqp_basic_nack_t *nack = method->decoded;

	switch (method->id)
	{
		case AMQP_BASIC_ACK_METHOD:
			settle(amqp, entries, count, ack->delivery_tag, ack->multiple, true);
			return ROUND_ANSWERED;
		case AMQP_BASIC_NACK_METHOD:
			settle(amqp, entries, count, nack->delivery_tag, nack->multiple, false);
			return ROUND_ANSWERED;
		case AMQP_BASIC_RETURN_METHOD:
			return handle_return(amqp, entries, count, method->decoded) ? ROUND_ANSWERED : ROUND_FAILED;
		case AMQP_CHANNEL_CLOSE_METHOD:
			return handle_channel_close(amqp, method);
		case AMQP_CONNECTION_CLOSE_METHOD:
			note_close(amqp, method);
			blocking_fail(&amqp->base, "the broker closed the connection: %s", amqp->close_text.data);
			return ROUND_FAILED;
		default:
			return ROUND_ANSWERED;
	}
}

/* Holds back partial packets: the library writes every frame on its own. */
static void
cork(AmqpSink *amqp, int is_corked)
{
#ifdef TCP_CORK
	setsockopt(amqp_get_sockfd(amqp->connection), IPPROTO_TCP, TCP_CORK, &is_corked, sizeof(is_corked));
#endif
}

/* Publishes the open entries, and waits until none is open. */
static Round
send_round(AmqpSink *amqp, BatchEntry *entries, int count)
{
	Round round = ROUND_ANSWERED;
	int first_open = 0;

	cork(amqp, true);
	for (int i = 0; i < count; i++)
	{
		if (entries[i].outcome == OUTCOME_OPEN && !publish(amqp, &entries[i]))
			return ROUND_FAILED;
	}
	cork(amqp, false);

	while (round == ROUND_ANSWERED && first_open < count)
	{
		amqp_frame_t frame;
		int status;

		if (entries[first_open].outcome != OUTCOME_OPEN)
		{
			first_open++;
			continue;
		}
		amqp_maybe_release_buffers(amqp->connection);
		status = amqp_simple_wait_frame(amqp->connection, &frame);
		if (status != AMQP_STATUS_OK)
		{
			library_failed(amqp, "connection lost", status);
			return ROUND_FAILED;
		}
		blocking_progress(&amqp->base);
		if (frame.frame_type == AMQP_FRAME_METHOD)
			round = handle_method(amqp, entries, count, &frame.payload.method);
	}
	return round;
}

/* If the channel closes now, this entry is the cause. */
static bool
send_alone(AmqpSink *amqp, BatchEntry *entry)
{
	Round round = send_round(amqp, entry, 1);

	if (round == ROUND_CHANNEL_CLOSED && amqp->close_code == AMQP_ACCESS_REFUSED)
		entry_fail(entry, route_outcome(amqp->routing_key, OUTCOME_IN_DOUBT), "%s", amqp->close_text.data);
	else if (round == ROUND_CHANNEL_CLOSED)
	{
		entry_fail(entry, OUTCOME_REFUSED, "%s", amqp->close_text.data);
		amqp->suspect_bytes = Min(amqp->suspect_bytes, entry->event->body_length);
	}
	return round != ROUND_FAILED;
}

static bool
send_large_ones_alone(AmqpSink *amqp, BatchEntry *entries, int count, size_t min_bytes)
{
	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		if (entry->outcome == OUTCOME_OPEN && entry->event->body_length >= min_bytes && !send_alone(amqp, entry))
			return false;
	}
	return true;
}

static bool
amqp_deliver(BlockingSink *sink, BatchEntry *entries, int count)
{
	AmqpSink *amqp = (AmqpSink *) sink;
	Round round;

	if (!send_large_ones_alone(amqp, entries, count, amqp->suspect_bytes))
		return false;
	round = send_round(amqp, entries, count);

	/* The broker does not say which message closed the channel. */
	if (round == ROUND_CHANNEL_CLOSED)
		return send_large_ones_alone(amqp, entries, count, 0);
	return round == ROUND_ANSWERED;
}

static void
amqp_destroy(BlockingSink *sink)
{
	AmqpSink *amqp = (AmqpSink *) sink;

	text_free(&amqp->close_text);
	text_free(&amqp->name);
	text_free(&amqp->fields);
	empty_amqp_pool(&amqp->pool);
}

Sink *
amqp_sink_open(const char *text, const SinkOptions *options)
{
	static const BlockingMethods methods = {amqp_connect, amqp_deliver, amqp_disconnect, amqp_destroy};
	AmqpSink *amqp = pg_malloc0(sizeof(AmqpSink));
	Url *url = &amqp->base.url;

	url_parse(text, url);
	broker_read_password(url, options, "OUTBOX_AMQP_PASSWORD");
	amqp->uses_tls = strcmp(url->scheme, "amqps") == 0;
	amqp->tls = broker_tls_files(url, amqp->uses_tls);
	if (amqp->uses_tls)
		check_tls_files(&amqp->tls);
	if (url->user != NULL && url->password == NULL)
		bad_setting("the amqp URL has a user and no password: write user:password@, or set OUTBOX_AMQP_PASSWORD");
	amqp->logs_in_by_certificate = amqp->tls.cert != NULL && url->user == NULL && url->password == NULL;
	amqp->exchange = url_parameter(url, "exchange", "");
	amqp->routing_key = url_template(url, "routing_key");
	url_check_all_used(url);
	if (strpbrk(amqp->exchange, "{}") != NULL)
		bad_setting("--sink parameter \"exchange\" names one exchange: {topic} belongs in \"routing_key\"");
	if (strlen(amqp->exchange) > MAX_SHORT_STRING || strlen(url->path) > MAX_SHORT_STRING ||
		strlen(template_expand(&amqp->name, amqp->routing_key, "t")) > MAX_SHORT_STRING)
		bad_setting("the virtual host, \"exchange\" and \"routing_key\" have at most %d bytes each",
			  MAX_SHORT_STRING);

	amqp->suspect_bytes = SIZE_MAX;
	init_amqp_pool(&amqp->pool, 4096);
	return blocking_start(&amqp->base, &methods, options);
}
