/*
 * dispatch.c
 *	  Hands leased events to the sink, and records what it says of them.
 */
#include "postgres_fe.h"

#include "relay/dispatch.h"

#include "relay/loop.h"
#include "relay/registry.h"
#include "relay/stop.h"

#define MAX_SUSPECTS 4096
#define OUTAGE_LOG_INTERVAL_MS 60000

static Sink *sink;
static int in_flight;
static int64_t confirmed_count;

/* Sends are numbered from 1. */
static int64_t last_send;
static int64_t last_confirmed_send;

static int64_t paused_until;
static int pauses;				 /* since the sink last worked */
static int64_t outage_logged_at; /* 0: there is no outage */
static int64_t outage_last_send;

/* The latest events that failed in doubt, with last_send at their first failure. */
static struct
{
	char id[UUID_TEXT_SIZE];
	int64_t last_send;
} suspects[MAX_SUSPECTS];
static size_t suspects_seen;

void
dispatch_open(const Options *options)
{
	static SinkOptions sink_options;

	sink_options = options->sink_options;
	sink_options.waiter = loop_add_waiter();
	sink = registry_open(options->sink, &sink_options);
	sink->waiter = sink_options.waiter;
}

static void
stop_sending(void)
{
	for (Delivery *delivery = held.first; delivery != NULL; delivery = delivery->next)
		delivery_stop_sending(delivery);
}

static void
pause_with_backoff(void)
{
	int64_t now = now_ms();

	if (now >= paused_until)
		paused_until = now + backoff_ms(++pauses);
}

static void
record_outcome(LeasedEvent *leased, EventState state)
{
	Delivery *delivery = leased->delivery;

	leased->state = state;
	delivery->in_flight--;
	in_flight--;

	/* Doubts do not stop a batch, since its other events are what settles them. */
	if (delivery->has_doubts && delivery->confirmed == 0 && delivery_is_settled(delivery))
		pause_with_backoff();
}

void
dispatch_close(void)
{
	if (sink == NULL)
		return;
	sink->close(sink);
	sink = NULL;
	stop_sending();
	for (Delivery *delivery = held.first; delivery != NULL; delivery = delivery->next)
	{
		for (int i = 0; i < delivery->count; i++)
		{
			if (delivery->events[i].state == EVENT_IN_FLIGHT)
				record_outcome(&delivery->events[i], EVENT_RETURNED);
		}
	}
}

void
dispatch_accept(Delivery *delivery)
{
	if (stop_is_requested() || now_ms() < paused_until)
	{
		delivery_stop_sending(delivery);
		return;
	}
	for (int i = 0; i < delivery->count; i++)
	{
		LeasedEvent *leased = &delivery->events[i];

		if (sink->keeps_order || leased->previous_of_key == NULL)
			queue_push(&delivery->sendable, &leased->event);
	}
}

static void
send_event(LeasedEvent *leased)
{
	leased->state = EVENT_IN_FLIGHT;
	leased->send_number = ++last_send;
	leased->confirmed_before_send = last_confirmed_send;
	leased->delivery->in_flight++;
	in_flight++;
	if (!sink_skip_if_held(&leased->event))
		sink->send(sink, &leased->event);
}

/* The delivery with the least in flight, so that no lane starves another. */
static Delivery *
next_delivery_to_send(void)
{
	Delivery *best = NULL;

	for (Delivery *delivery = held.first; delivery != NULL; delivery = delivery->next)
	{
		if (delivery->sendable.length > 0 && (!best || delivery->in_flight < best->in_flight))
			best = delivery;
	}
	return best;
}

void
dispatch_send(void)
{
	int64_t now = now_ms();
	int64_t outcomes_before = last_send - in_flight;
	int deliveries_closed = 0;
	Delivery *delivery;

	if (sink == NULL)
		return;
	for (delivery = held.first; delivery != NULL; delivery = delivery->next)
	{
		if (!delivery->is_closed && (stop_is_requested() || now >= delivery->expires_at))
		{
			delivery_stop_sending(delivery);
			deliveries_closed++;
		}
	}
	while (in_flight < sink->max_in_flight && (delivery = next_delivery_to_send()) != NULL)
		send_event((LeasedEvent *) queue_pop(&delivery->sendable));
	sink->flush(sink);

	/* Either may have left something to send or to ack. */
	if (deliveries_closed > 0 || last_send - in_flight != outcomes_before)
		waiter_wake_at(loop_waiter(), 0);
}

void
dispatch_collect(void)
{
	if (sink != NULL)
		sink->collect(sink);
}

int64_t
dispatch_paused_until(void)
{
	return paused_until;
}

int64_t
dispatch_confirmed_count(void)
{
	return confirmed_count;
}

void
sink_confirmed(Event *event)
{
	LeasedEvent *leased = (LeasedEvent *) event;
	Delivery *delivery = leased->delivery;

	if (leased->next_of_key != NULL && !sink->keeps_order && !delivery->is_closed)
		queue_push(&delivery->sendable, &leased->next_of_key->event);
	delivery->confirmed++;
	confirmed_count++;
	last_confirmed_send = Max(last_confirmed_send, leased->send_number);
	record_outcome(leased, EVENT_CONFIRMED);

	/* An answer to something sent before the outage does not show that it is over. */
	if (outage_logged_at != 0 && leased->send_number > outage_last_send)
	{
		log_info("the sink is working again");
		outage_logged_at = 0;
		pauses = 0;
	}
}

/* Takes over the reason. */
static void
refuse(Event *event, char *reason, bool skips_backoff)
{
	LeasedEvent *leased = (LeasedEvent *) event;

	if (!skips_backoff || event->attempt == 1)
		log_warning("event %s of topic \"%s\" failed on attempt %d: %s", event->id, event->topic,
					event->attempt, reason);
	leased->reason = reason;
	leased->skips_backoff = skips_backoff;
	leased->delivery->needs_nack = true;
	record_outcome(leased, EVENT_REFUSED);
}

void
sink_refused(Event *event, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	refuse(event, reason, false);
}

void
sink_cannot_carry(Event *event, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	refuse(event, reason, true);
}

/* Takes over the reason. */
static void
note_outage(char *reason)
{
	int64_t now = now_ms();

	if (!stop_is_requested() &&
		(outage_logged_at == 0 || now - outage_logged_at >= OUTAGE_LOG_INTERVAL_MS))
	{
		log_warning("sink: %s; trying again", reason);
		outage_logged_at = now;
	}
	outage_last_send = last_send;
	free(reason);
}

void
sink_down(Event *event, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	note_outage(reason);
	stop_sending();
	pause_with_backoff();
	if (event != NULL)
		record_outcome((LeasedEvent *) event, EVENT_RETURNED);
}

void
sink_outage(Sink *unused, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	sink_down(NULL, "%s", reason);
	free(reason);
}

/*
 * The event is at fault if it failed before, the sink then confirmed something
 * sent after that failure, and the event, sent after that, has failed again.
 * No single outage can produce that sequence.
 */
static bool
is_to_blame(const LeasedEvent *leased)
{
	size_t slot;

	for (slot = 0; slot < Min(suspects_seen, MAX_SUSPECTS); slot++)
	{
		if (strcmp(suspects[slot].id, leased->event.id) == 0)
			return leased->confirmed_before_send > suspects[slot].last_send;
	}
	slot = suspects_seen++ % MAX_SUSPECTS;
	memcpy(suspects[slot].id, leased->event.id, UUID_TEXT_SIZE);
	suspects[slot].last_send = last_send;
	return false;
}

void
sink_in_doubt(Event *event, const char *format, ...)
{
	LeasedEvent *leased = (LeasedEvent *) event;
	char *reason;

	FORMAT_REASON(reason);
	if (is_to_blame(leased))
	{
		refuse(event, reason, false);
		return;
	}
	note_outage(reason);
	leased->delivery->has_doubts = true;
	record_outcome(leased, EVENT_RETURNED);
}

bool
sink_skip_if_held(Event *event)
{
	LeasedEvent *leased = (LeasedEvent *) event;
	const LeasedEvent *previous = leased->previous_of_key;

	if (previous == NULL || (previous->state != EVENT_REFUSED && previous->state != EVENT_RETURNED))
		return false;
	record_outcome(leased, EVENT_RETURNED);
	return true;
}

void
sink_pause(Sink *unused, int64_t milliseconds)
{
	int64_t until = now_ms() + milliseconds;

	stop_sending();
	paused_until = Max(paused_until, until);
}

void
sink_fatal(Sink *unused, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	stop_with_error(EXIT_SINK, "sink: %s", reason);
	stop_sending();
	free(reason);
}
