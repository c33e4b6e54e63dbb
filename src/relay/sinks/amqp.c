/*
 * amqp.c
 *	  The sink for AMQP 0-9-1: persistent, mandatory messages on one channel in
 *	  confirm mode. An event is confirmed when it is acked and was not returned.
 *
 * A broker that is short of memory or disk blocks the connection. What was sent
 * stays in its socket and is stored later, even if we hang up. So the sink waits,
 * however long it takes: every new connection would add a copy.
 */
#include "postgres_fe.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "relay/sinks/amqp_connection.h"
#include "relay/sinks/amqp_message.h"

typedef struct AmqpSink
{
	AmqpConnection link;
	const char *exchange;
	const char *routing_key;

	/* A body of this size has cost a channel, so the next one travels alone. */
	size_t refused_bytes;

	/*
	 * A message that a full queue rejects still reaches the other queues of its routing key, at every try.
	 * So the last such key's messages travel alone, until this many in a row have been confirmed.
	 */
	StringInfoData rejected_key;
	int confirms_to_go;

	/* For building one message. */
	StringInfoData name;
	AmqpHeaders headers;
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
	else if (!amqp_build_properties(event, amqp_get_frame_max(amqp->link.state), &amqp->headers, &properties))
		entry_fail(entry, OUTCOME_REFUSED, "the headers do not fit in the broker's frame_max of %d bytes",
				   amqp_get_frame_max(amqp->link.state));
	else
	{
		status = amqp_basic_publish(amqp->link.state, AMQP_CHANNEL, amqp_cstring_bytes(amqp->exchange),
									amqp_cstring_bytes(routing_key), true, false, &properties,
									(amqp_bytes_t){event->body_length, (void *) event->body});
		if (status != AMQP_STATUS_OK)
			return amqp_library_failed(&amqp->link, "could not publish", status);
		event->sink_number = (int64_t) amqp->link.next_tag++;
	}
	return true;
}

static void
reject(AmqpSink *amqp, BatchEntry *entry)
{
	amqp->confirms_to_go = MAX_BATCH_EVENTS;
	entry_fail(entry, outcome_for_name(amqp->routing_key, OUTCOME_IN_DOUBT),
			   "the broker rejected a message for \"%s\": a queue is full or has failed",
			   template_expand(&amqp->rejected_key, amqp->routing_key, entry->event->topic));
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
			reject(amqp, entry);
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

	if (!amqp_call_succeeded(&amqp->link, "could not read a returned message",
							 amqp_read_message(amqp->link.state, AMQP_CHANNEL, &message, 0)))
		return false;
	for (BatchEntry *entry = entries; entry < entries + count; entry++)
	{
		if (!(message.properties._flags & AMQP_BASIC_MESSAGE_ID_FLAG) ||
			!bytes_equal(message.properties.message_id, entry->event->id) ||
			!bytes_equal(returned->routing_key, template_expand(&amqp->name, amqp->routing_key, entry->event->topic)))
			continue;
		entry_fail(entry, outcome_for_name(amqp->routing_key, OUTCOME_REFUSED),
				   "no queue takes routing key \"%s\" from exchange \"%s\": %.*s", amqp->name.data, amqp->exchange,
				   (int) returned->reply_text.len, (char *) returned->reply_text.bytes);
		is_found = true;
	}
	amqp_destroy_message(&message);
	return is_found || blocking_fail(&amqp->link.base, "the broker returned a message that was not sent");
}

static Round
handle_channel_close(AmqpSink *amqp, const amqp_method_t *method)
{
	amqp_channel_close_ok_t answer = {0};

	amqp_note_close(&amqp->link, method);
	amqp_send_method(amqp->link.state, AMQP_CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD, &answer);

	/* Only a message that is too large, or a forbidden routing key, is one event's doing. */
	if (amqp->link.close_code == AMQP_PRECONDITION_FAILED || amqp->link.close_code == AMQP_CONTENT_TOO_LARGE ||
		(amqp->link.close_code == AMQP_ACCESS_REFUSED && strstr(amqp->link.close_text.data, "access to topic") != NULL))
		return amqp_open_channel(&amqp->link) ? ROUND_CHANNEL_CLOSED : ROUND_FAILED;
	blocking_fail(&amqp->link.base, "%s", amqp->link.close_text.data);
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
			amqp_note_close(&amqp->link, method);
			blocking_fail(&amqp->link.base, "the broker closed the connection: %s", amqp->link.close_text.data);

			/* A message that the broker cannot digest does this, and would again on every connection. */
			for (int i = 0; amqp->link.close_code == AMQP_INTERNAL_ERROR && i < count; i++)
				entry_fail(&entries[i], OUTCOME_IN_DOUBT, "the broker closed the connection: %s",
						   amqp->link.close_text.data);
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
	setsockopt(amqp_get_sockfd(amqp->link.state), IPPROTO_TCP, TCP_CORK, &is_corked, sizeof(is_corked));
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
		if (amqp->link.blocked.len > 0)
			blocking_suspend_timeout(&amqp->link.base, amqp->link.blocked.data);
		amqp_maybe_release_buffers(amqp->link.state);
		status = amqp_simple_wait_frame(amqp->link.state, &frame);
		if (status != AMQP_STATUS_OK)
		{
			amqp_library_failed(&amqp->link, "connection lost", status);
			return ROUND_FAILED;
		}
		blocking_progress(&amqp->link.base);
		if (!amqp_note_blocking(&amqp->link, &frame) && frame.frame_type == AMQP_FRAME_METHOD)
			round = handle_method(amqp, entries, count, &frame.payload.method);
	}
	return round;
}

/* If the channel closes now, this entry is the cause. */
static bool
send_alone(AmqpSink *amqp, BatchEntry *entry)
{
	Round round = send_round(amqp, entry, 1);

	if (round == ROUND_CHANNEL_CLOSED && amqp->link.close_code == AMQP_ACCESS_REFUSED)
		entry_fail(entry, outcome_for_name(amqp->routing_key, OUTCOME_IN_DOUBT), "%s", amqp->link.close_text.data);
	else if (round == ROUND_CHANNEL_CLOSED)
	{
		entry_fail(entry, OUTCOME_REFUSED, "%s", amqp->link.close_text.data);
		amqp->refused_bytes = Min(amqp->refused_bytes, entry->event->body_length);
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

/* Once one is rejected, those behind it fail without being sent. */
static bool
send_to_full_queue(AmqpSink *amqp, BatchEntry *entries, int count)
{
	bool is_full = false;

	for (BatchEntry *entry = entries; entry < entries + count && amqp->confirms_to_go > 0; entry++)
	{
		if (strcmp(template_expand(&amqp->name, amqp->routing_key, entry->event->topic), amqp->rejected_key.data) != 0)
			continue;
		amqp->confirms_to_go--;
		if (is_full)
			reject(amqp, entry);
		else if (!send_alone(amqp, entry))
			return false;
		is_full = amqp->confirms_to_go == MAX_BATCH_EVENTS;
	}
	return true;
}

static bool
amqp_deliver(BlockingSink *sink, BatchEntry *entries, int count)
{
	AmqpSink *amqp = (AmqpSink *) sink;
	Round round;

	if (!send_to_full_queue(amqp, entries, count) || !send_large_ones_alone(amqp, entries, count, amqp->refused_bytes))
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

	text_free(&amqp->link.close_text);
	text_free(&amqp->name);
	amqp_free_headers(&amqp->headers);
	text_free(&amqp->link.blocked);
	text_free(&amqp->rejected_key);
}

Sink *
amqp_sink_open(const char *text, const SinkOptions *options)
{
	static const BlockingMethods methods = {.connect = amqp_connect,
											.deliver = amqp_deliver,
											.disconnect = amqp_disconnect,
											.destroy = amqp_destroy,
											.is_stale = amqp_is_stale,
											.broker_may_stop_reading = true};
	AmqpSink *amqp = pg_malloc0(sizeof(AmqpSink));
	Url *url = &amqp->link.base.url;

	url_parse(text, url);
	amqp_read_login(&amqp->link, options);
	amqp->exchange = url_parameter(url, "exchange", "");
	amqp->routing_key = url_template(url, "routing_key");
	url_check_all_used(url);
	if (strpbrk(amqp->exchange, "{}") != NULL)
		bad_setting("--sink parameter \"exchange\" names one exchange: {topic} belongs in \"routing_key\"");
	if (strlen(amqp->exchange) > MAX_SHORT_STRING || strlen(url->path) > MAX_SHORT_STRING ||
		strlen(template_expand(&amqp->name, amqp->routing_key, "t")) > MAX_SHORT_STRING)
		bad_setting("the virtual host, \"exchange\" and \"routing_key\" have at most %d bytes each",
					MAX_SHORT_STRING);

	amqp->refused_bytes = SIZE_MAX;
	return blocking_open(&amqp->link.base, &methods, options);
}
