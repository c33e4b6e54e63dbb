/*
 * route.c
 *	  Creating, stopping and destroying a route.
 */
#include "postgres_fe.h"

#include "relay/route.h"

#include <stdatomic.h>

typedef struct Closer
{
	pthread_t thread;
	Sink *sink;
	Waiter *waiter;
	atomic_bool is_done;
} Closer;

static int routes;

int
route_count(void)
{
	return routes;
}

Route *
route_create(const RouteSettings *settings, void (*run)(void *route))
{
	Route *route = pg_malloc0(sizeof(Route));

	route->settings = *settings;
	route->waiter = route->settings.sink_options.waiter = waiter_create(run, route);
	route->may_have_work = true;
	routes++;
	return route;
}

void
route_destroy(Route *route)
{
	if (route->sink != NULL)
		route->sink->close(route->sink);
	while (route->deliveries != NULL)
	{
		Delivery *delivery = route->deliveries;

		route->deliveries = delivery->next;
		delivery_destroy(delivery);
	}
	if (route->metrics != NULL)
		metrics_release(route->metrics);
	waiter_destroy(route->waiter);
	free(route->secret_url);
	free(route);
	routes--;
}

void
route_stop_sending(Route *route)
{
	for (Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
		delivery_stop_sending(delivery);
}

static void *
run_closer(void *argument)
{
	Closer *closer = argument;

	closer->sink->close(closer->sink);
	closer->is_done = true;
	waiter_wake(closer->waiter);
	return NULL;
}

bool
route_is_closing(Route *route)
{
	if (route->closer == NULL || !route->closer->is_done)
		return route->closer != NULL;
	pthread_join(route->closer->thread, NULL);
	free(route->closer);
	route->closer = NULL;
	for (Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
		delivery->is_pinned = false;
	return false;
}

void
route_close_sink(Route *route)
{
	if (route->sink == NULL)
		return;
	waiter_unwatch(route->waiter);
	if (route->sink->closes_slowly)
	{
		route->closer = pg_malloc(sizeof(Closer));
		*route->closer = (Closer){.sink = route->sink, .waiter = route->waiter};
		route->closer->thread = thread_start(run_closer, route->closer);
	}
	else
		route->sink->close(route->sink);
	route->sink = NULL;
	route_stop_sending(route);
	for (Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
	{
		delivery->is_pinned = route->closer != NULL && delivery->in_flight > 0;
		for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
		{
			if (leased->state != EVENT_IN_FLIGHT)
				continue;
			delivery_set_state(leased, EVENT_RETURNED);
			route->metrics->in_flight--;
			route->metrics->released++;
		}
	}
	route->in_flight = 0;
}

void
route_stop(Route *route, int grace_ms)
{
	int64_t deadline = now_ms() + grace_ms;

	if (route->sink_deadline == 0 || deadline < route->sink_deadline)
		route->sink_deadline = deadline;
	route_stop_sending(route);
	waiter_wake_at(route->waiter, 0);
}

void
route_fail(Route *route, ExitCode code, const char *format, ...)
{
	const char *previous = log_set_route(route->settings.name);
	char *reason;

	FORMAT_REASON(reason);
	if (route->exit_code == EXIT_DONE)
	{
		log_error("%s", reason);
		route->exit_code = code;
	}
	route_stop(route, code == EXIT_SINK ? 0 : SINK_GRACE_MS);
	free(reason);
	log_set_route(previous);
}
