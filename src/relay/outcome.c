/*
 * outcome.c
 *	  What follows from each thing that a sink reports.
 *
 * docs/internals/relay.md explains the three kinds of failure.
 */
#include "postgres_fe.h"

#include "relay/outcome.h"

#define LOG_INTERVAL_MS 60000
#define SET_ASIDE_LINES_PER_INTERVAL 20

/* After this many events in a row have found the destination away, nothing is getting through. */
#define DOWNS_FOR_OUTAGE 8

/*
 * While others get through, an event is sent this often in one lease, and then rests in the database.  If one request
 * in twenty fails at random, one healthy event in three million rests.
 */
#define DOWNS_PER_LEASE 5
#define REST_MS 1000

/* Every outcome begins here. */
static Route *
end_send(LeasedEvent *leased)
{
	Route *route = leased->delivery->route;

	route->in_flight--;
	route->metrics->in_flight--;
	histogram_add(&route->metrics->send, route->run_began_us - leased->sent_at);
	return route;
}

static void
log_recovery(Route *route)
{
	log_info("the sink is working again");
	route->outage_logged_at = 0;
}

static void
confirm(LeasedEvent *leased, EventState state)
{
	Route *route = end_send(leased);
	LeasedEvent *next = leased->next_of_key;

	histogram_add(&route->metrics->lag, route->run_began_wall_us - Max(leased->event.published_at, 0));
	route->metrics->confirmed++;
	delivery_set_state(leased, state);
	if (next != NULL && next->state == EVENT_UNSENT && !next->was_queued)
	{
		next->was_queued = true;
		queue_push(&leased->delivery->sendable, &next->event);
	}
	if (pace_note_confirmed(&route->pace, leased->sent_at))
		log_recovery(route);
}

void
sink_confirmed(Event *event)
{
	confirm((LeasedEvent *) event, EVENT_CONFIRMED);
}

void
sink_replied(Event *event, bool ok, const char *result)
{
	LeasedEvent *leased = (LeasedEvent *) event;

	leased->reply_is_ok = ok;
	leased->reason = result ? pg_strdup(result) : NULL;
	confirm(leased, EVENT_REPLYING);
}

void
outcome_refuse(LeasedEvent *leased, int retry_in_ms)
{
	const Event *event = &leased->event;

	/* Without backoff its attempts follow each other at once, and one line says it all. */
	if (event->topic == NULL)
		log_event(event->id, "failed on attempt %d: %s", event->attempt, leased->reason);
	else if (retry_in_ms != 0 || event->attempt == 1)
		log_event(event->id, "of topic \"%s\" failed on attempt %d: %s", event->topic, event->attempt, leased->reason);
	leased->retry_in_ms = retry_in_ms;
	leased->delivery->route->metrics->refused++;
	delivery_set_state(leased, EVENT_REFUSED);
}

static void
refuse(LeasedEvent *leased, int retry_in_ms)
{
	Route *route = end_send(leased);

	if (pace_note_refused(&route->pace, leased->sent_at))
		log_recovery(route);
	outcome_refuse(leased, retry_in_ms);
}

void
sink_refused(Event *event, const char *format, ...)
{
	FORMAT_REASON(((LeasedEvent *) event)->reason);
	refuse((LeasedEvent *) event, RETRY_WITH_BACKOFF);
}

void
sink_cannot_carry(Event *event, const char *format, ...)
{
	FORMAT_REASON(((LeasedEvent *) event)->reason);
	refuse((LeasedEvent *) event, 0);
}

/* The event goes back to the database with the reason that it holds, at no attempt. */
static void
set_aside(Route *route, LeasedEvent *leased, int retry_in_ms)
{
	int64_t due = now_ms() + retry_in_ms;

	leased->retry_in_ms = retry_in_ms;
	route->set_aside_until = Max(route->set_aside_until, due);
	delivery_set_state(leased, EVENT_SET_ASIDE);
}

static void
log_outage(Route *route, const char *reason)
{
	int64_t now = now_ms();

	if (!route_is_stopping(route) && (route->outage_logged_at == 0 || now - route->outage_logged_at >= LOG_INTERVAL_MS))
	{
		log_warning("sink: %s; trying again", reason);
		route->outage_logged_at = now;
	}
}

static void
slow_to_probes(Route *route)
{
	pace_note_away(&route->pace);
	route_stop_sending(route);
}

/* Call this for each event that finds the destination away. */
static bool
nothing_gets_through(Route *route, LeasedEvent *leased)
{
	Pace *pace = &route->pace;
	bool has_failed_alone = leased->downs++ > 0 && leased->confirmations_at_down == pace->confirmations;

	leased->confirmations_at_down = pace->confirmations;

	/* A sink that keeps order has the event's successors already, so it cannot be given the event again. */
	return ++pace->downs >= DOWNS_FOR_OUTAGE || has_failed_alone || route->sink->keeps_order ||
		   now_ms() < pace->paused_until_ms;
}

/* Of a whole batch that finds the destination away, one event keeps the reason, for trace() to show. */
void
sink_down(Event *event, const char *format, ...)
{
	LeasedEvent *leased = (LeasedEvent *) event;
	Delivery *delivery = leased->delivery;
	Route *route = end_send(leased);
	bool is_away = route->pace.away_since != 0;

	FORMAT_REASON(leased->reason);
	log_outage(route, leased->reason);
	route->metrics->released++;
	if (is_away ? leased->sent_at > route->pace.away_since : nothing_gets_through(route, leased))
	{
		slow_to_probes(route);
		set_aside(route, leased, 0);
		return;
	}
	if (!delivery->is_closed && leased->downs >= DOWNS_PER_LEASE)
	{
		set_aside(route, leased, REST_MS);
		return;
	}
	free(leased->reason);
	leased->reason = NULL;
	delivery_set_state(leased, delivery->is_closed ? EVENT_RETURNED : EVENT_UNSENT);
	if (!delivery->is_closed)
		queue_push(&delivery->sendable, event);
}

/* An outage can set a whole backlog aside, and the database has each event's reason. */
static void
log_set_aside(Route *route, const LeasedEvent *leased)
{
	int64_t now = now_ms();

	if (now - route->set_aside_logged_at >= LOG_INTERVAL_MS)
	{
		route->set_aside_logged_at = now;
		route->set_aside_logged = 0;
	}
	if (++route->set_aside_logged <= SET_ASIDE_LINES_PER_INTERVAL)
		log_event(leased->event.id, "of topic \"%s\" is set aside: %s", leased->event.topic, leased->reason);
	if (route->set_aside_logged == SET_ASIDE_LINES_PER_INTERVAL + 1)
		log_warning("more events are set aside; the view outbox.failures lists them");
}

/*
 * The event is at fault if it failed before, the sink then confirmed something
 * sent after that failure, and the event, sent after that, has failed again.
 * No single outage can produce that sequence.
 */
static void
judge(Route *route, LeasedEvent *leased)
{
	if (leased->failed_at != 0 && leased->success_before_send > leased->failed_at)
	{
		outcome_refuse(leased, RETRY_WITH_BACKOFF);
		return;
	}
	log_set_aside(route, leased);
	route->metrics->released++;
	set_aside(route, leased, pace_retry_in_ms(&route->pace));
}

void
outcome_judge_doubts(Delivery *delivery)
{
	for (int i = 0; i < delivery->count; i++)
	{
		if (delivery->events[i].state == EVENT_IN_DOUBT && !delivery->events[i].is_answered)
			judge(delivery->route, &delivery->events[i]);
	}
}

void
sink_in_doubt(Event *event, const char *format, ...)
{
	LeasedEvent *leased = (LeasedEvent *) event;
	Route *route = end_send(leased);

	FORMAT_REASON(leased->reason);
	pace_note_doubt(&route->pace, leased->sent_at);
	if (leased->delivery->has_history)
		judge(route, leased);
	else
	{
		delivery_set_state(leased, EVENT_IN_DOUBT);
		leased->delivery->needs_history = true;
	}
}

bool
sink_skip_if_held(Event *event)
{
	LeasedEvent *leased = (LeasedEvent *) event;
	const LeasedEvent *previous = leased->previous_of_key;
	Route *route = leased->delivery->route;

	if (previous == NULL || previous->state == EVENT_IN_FLIGHT || previous->state == EVENT_REPLYING ||
		previous->state == EVENT_CONFIRMED)
		return false;
	route->in_flight--;
	route->metrics->in_flight--;
	delivery_set_state(leased, EVENT_RETURNED);
	return true;
}

void
sink_outage(Sink *sink, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	log_outage(sink->route, reason);
	free(reason);
	if (sink->route->pace.away_since == 0)
		slow_to_probes(sink->route);
}

void
sink_pause(Sink *sink, int64_t milliseconds)
{
	Pace *pace = &sink->route->pace;
	int64_t until = now_ms() + milliseconds;

	pace->asked_until_ms = Max(pace->asked_until_ms, until);
	pace->paused_until_ms = Max(pace->paused_until_ms, until);
	route_stop_sending(sink->route);
}

void
sink_fatal(Sink *sink, const char *format, ...)
{
	char *reason;

	FORMAT_REASON(reason);
	route_fail(sink->route, EXIT_SINK, "sink: %s", reason);
	free(reason);
}
