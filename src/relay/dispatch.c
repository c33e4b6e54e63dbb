/*
 * dispatch.c
 *	  Hands a route's leased events to its sink.
 */
#include "postgres_fe.h"

#include "relay/dispatch.h"

/* Sending it would show nothing new: it has failed, and no event has been confirmed since. */
static bool
must_wait_for_probe(const Pace *pace, const LeasedEvent *leased)
{
	return pace->is_stalled && leased->failed_at > pace->last_success;
}

/* The retry that has waited longest, so that one bad event is not the probe every time. */
static const LeasedEvent *
choose_probe(Route *route, const Delivery *delivery)
{
	const LeasedEvent *oldest = NULL;

	for (const LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		if (leased->state == EVENT_UNSENT && leased->previous_of_key == NULL &&
			must_wait_for_probe(&route->pace, leased) && (oldest == NULL || leased->failed_at < oldest->failed_at))
			oldest = leased;
	}
	return oldest != NULL && pace_take_retry_probe(&route->pace) ? oldest : NULL;
}

void
dispatch_accept(Delivery *delivery)
{
	Route *route = delivery->route;
	const Pace *pace = &route->pace;
	bool is_away = pace->away_since != 0;

	if (route_is_stopping(route) || now_ms() < pace->paused_until_ms || (is_away && delivery->count > 1))
		delivery_stop_sending(delivery);
	if (delivery->is_closed || delivery->is_queued)
		return;
	if (pace->is_stalled && !is_away && !delivery->has_history)
	{
		delivery->needs_history = true;
		return;
	}

	delivery->is_queued = true;
	delivery->probe = is_away ? delivery->events : pace->is_stalled ? choose_probe(route, delivery)
																	: NULL;
	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		if (leased->state != EVENT_UNSENT || leased->previous_of_key != NULL)
			continue;
		if (leased != delivery->probe && must_wait_for_probe(pace, leased))
			queue_push(&delivery->held_back, &leased->event);
		else
			leased->was_queued = true;
	}
	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		const LeasedEvent *previous = leased->previous_of_key;

		if (route->sink->keeps_order && previous != NULL && leased->state == EVENT_UNSENT)
			leased->was_queued = previous->was_queued;
		if (leased->was_queued)
			queue_push(&delivery->sendable, &leased->event);
	}
	route->leased_only_deferred = delivery->held_back.length > 0 && delivery->sendable.length == 0;
}

/* Once the probe has its outcome, the retries that waited for it are sent or go back to the database. */
static void
settle_held_back(Route *route, Delivery *delivery)
{
	const LeasedEvent *probe = delivery->probe;
	LeasedEvent *leased;

	if (route->pace.is_stalled && probe != NULL && (probe->state == EVENT_UNSENT || probe->state == EVENT_IN_FLIGHT))
		return;
	while ((leased = (LeasedEvent *) queue_pop(&delivery->held_back)) != NULL)
	{
		if (route->pace.is_stalled)
		{
			leased->retry_in_ms = pace_retry_in_ms(&route->pace);
			route->set_aside_until = now_ms() + leased->retry_in_ms;
			delivery_set_state(leased, EVENT_SET_ASIDE);
		}
		else
		{
			leased->was_queued = true;
			queue_push(&delivery->sendable, &leased->event);
		}
	}
}

static void
send_event(Route *route, LeasedEvent *leased, int64_t now)
{
	delivery_set_state(leased, EVENT_IN_FLIGHT);
	leased->sent_at = now;
	leased->success_before_send = route->pace.last_success;
	route->in_flight++;
	route->metrics->in_flight++;
	if (!sink_skip_if_held(&leased->event))
		route->sink->send(route->sink, &leased->event);
}

/* The oldest lease goes first, since that frees its keys soonest. */
static void
send_events(Route *route)
{
	int64_t now = now_us();

	for (Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
	{
		while (delivery->sendable.length > 0 && route->in_flight < route->sink->max_in_flight)
		{
			LeasedEvent *leased = (LeasedEvent *) delivery->sendable.head;

			/* It has gone back to the database behind an earlier event of its key. */
			if (leased->is_answered)
			{
				delivery_set_state((LeasedEvent *) queue_pop(&delivery->sendable), EVENT_RETURNED);
				continue;
			}
			if (!pace_take_send(&route->pace, route->settings.rate, now))
			{
				waiter_wake_at(route->waiter, route->pace.next_send / 1000 + 1);
				return;
			}
			send_event(route, (LeasedEvent *) queue_pop(&delivery->sendable), now);
		}
	}
}

void
dispatch_send(Route *route)
{
	const Metrics *metrics = route->metrics;
	int64_t outcomes = metrics->confirmed + metrics->refused + metrics->released;
	int64_t now = now_ms();
	int in_flight;

	for (Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
	{
		if (now >= delivery->expires_at)
			delivery_stop_sending(delivery);
		settle_held_back(route, delivery);
	}
	send_events(route);
	in_flight = route->in_flight;
	route->sink->flush(route->sink);

	/* An outcome has made room, or freed the next event of its key. */
	if (route->in_flight != in_flight || outcomes != metrics->confirmed + metrics->refused + metrics->released)
		waiter_wake_at(route->waiter, 0);
}
