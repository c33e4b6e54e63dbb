/*
 * relay.c
 *	  The running relay: its routes, reloading them, and its end.
 *
 * A reload replaces every route, changed or not, so that every secret and
 * certificate is read again. The old route finishes what it has in flight while
 * the new one starts. The database keeps a key to one lease, so order holds.
 */
#include "postgres_fe.h"

#include "relay/relay.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "relay/config.h"
#include "relay/dispatch.h"
#include "relay/listener.h"
#include "relay/pool.h"
#include "relay/source.h"

/* After a signal, the sinks get SINK_GRACE_MS to answer, and then the database gets this long. */
#define DATABASE_GRACE_MS 4000

/* A sink reports within its timeout "or so". */
#define RELOAD_MARGIN_MS 1000

/* When all else is done, sinks get this long to say goodbye to their brokers. */
#define GOODBYE_MS 200

#define PROGRESS_INTERVAL_MS 200

/* One failure says little, so a stalled sink counts as down only after a few probes. */
#define PROBES_FOR_SINK_DOWN 3

static struct
{
	Setting *flags;
	Config *config; /* the latest */
	Route *routes;	/* also those that were replaced and have not ended */
	Pool *own_pool; /* for --maintain without routes */
	Waiter *waiter;

	int stop_signals;
	int64_t stop_deadline; /* 0 until the relay stops */
	ExitCode exit_code;

	bool shows_progress;
	int64_t started_at;
	int64_t progress_at;
} relay;

static bool
sink_is_up(const Route *route)
{
	const Pace *pace = &route->pace;

	return route->exit_code == EXIT_DONE && pace->away_since == 0 &&
		   !(pace->is_stalled && pace->retry_probes >= PROBES_FOR_SINK_DOWN);
}

static bool
holds_lease(const Route *route)
{
	for (const Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
	{
		if (!delivery->is_finished)
			return true;
	}
	return false;
}

static void
run_route(void *argument)
{
	Route *route = argument;
	struct timeval wall;

	if (route->has_ended)
	{
		/* Its sink may have closed. */
		waiter_wake_at(relay.waiter, 0);
		return;
	}
	gettimeofday(&wall, NULL);
	route->run_began_wall_us = (int64_t) wall.tv_sec * 1000000 + wall.tv_usec;
	route->run_began_us = now_us();
	log_set_route(route->settings.name);
	if (route->sink != NULL)
		route->sink->collect(route->sink);

	/* The database goes first, so that it works while events are being sent. */
	source_tidy(route);
	pool_serve(route);
	if (route->sink != NULL)
		dispatch_send(route);
	if (route_is_stopping(route) && (route->in_flight == 0 || waiter_is_due(route->waiter, route->sink_deadline)))
		route_close_sink(route);
	source_tidy(route);
	pool_serve(route);

	if (!route->is_replaced)
		route->metrics->sink_is_up = sink_is_up(route);
	route->has_ended = route->sink == NULL && !holds_lease(route) && route->statement == NULL;
	if (route->has_ended || route->exit_code != EXIT_DONE)
		waiter_wake_at(relay.waiter, 0);
	log_set_route(NULL);
}

static void
release_config(Config *config)
{
	if (--config->users == 0)
		config_free(config);
}

static void
destroy_route(Route **link)
{
	Route *route = *link;
	Config *config = route->config;
	Pool *pool = route->pool;

	*link = route->next;
	pool_remove_route(route);
	route_destroy(route);
	pool_release(pool);
	release_config(config);
}

/* What the destination has asked for, and --rate, hold across a reload. */
static void
inherit_pace(Route *route)
{
	for (const Route *old = relay.routes; old != NULL; old = old->next)
	{
		if (old->config != relay.config || strcmp(old->settings.name, route->settings.name) != 0 ||
			strcmp(old->settings.sink, route->settings.sink) != 0)
			continue;
		route->pace.next_send = old->pace.next_send;
		route->pace.asked_until_ms = route->pace.paused_until_ms = old->pace.asked_until_ms;
	}
}

static bool
has_one_database(const Config *config)
{
	for (const Route *route = config->routes; route != NULL; route = route->next)
	{
		if (strcmp(route->settings.database, config->routes->settings.database) != 0)
			return false;
	}
	return true;
}

/* Starts the routes of these settings, and retires all others. */
static void
adopt(Config *config)
{
	const RelaySettings *settings = &config->settings;
	PoolOptions options = {.maintains = settings->maintain,
						   .drains = settings->drain,
						   .observer = relay.waiter,
						   .is_essential = relay.config == NULL && has_one_database(config)};
	Pool *old_pool = relay.own_pool;
	Route **end = &relay.routes;

	log_set_format(strcmp(settings->log_format, "json") == 0 ? LOG_FORMAT_JSON : LOG_FORMAT_TEXT);
	relay.own_pool = config->routes == NULL ? pool_acquire(settings->route.database, &options) : NULL;
	if (old_pool != NULL)
		pool_release(old_pool);

	for (; *end != NULL; end = &(*end)->next)
	{
		(*end)->is_replaced = true;
		route_stop(*end, (*end)->settings.sink_options.timeout_ms + RELOAD_MARGIN_MS);
	}
	for (Route *route = config->routes; route != NULL; route = route->next)
	{
		route->config = config;
		config->users++;
		route->metrics = metrics_acquire(route->settings.name);
		route->drains = settings->drain;
		inherit_pace(route);
		pool_add_route(pool_acquire(route->settings.database, &options), route);
		waiter_wake_at(route->waiter, 0);
	}
	*end = config->routes;
	config->routes = NULL;

	config->users++;
	if (relay.config != NULL)
		release_config(relay.config);
	relay.config = config;
	waiter_wake_at(relay.waiter, 0);
}

static const char *
changed_fixed_setting(const RelaySettings *old, const RelaySettings *new)
{
	if (strcmp(old->listen ? old->listen : "", new->listen ? new->listen : "") != 0)
		return "listen";
	if (old->maintain != new->maintain)
		return "maintain";
	return old->drain != new->drain ? "drain" : NULL;
}

static void
reload(evutil_socket_t signal_number, short what, void *unused)
{
	char *problem = NULL;
	const char *fixed;
	Config *config;

	if (relay.stop_deadline != 0)
		return;
	config = config_load(relay.flags, run_route, &problem);
	if (config != NULL && (fixed = changed_fixed_setting(&relay.config->settings, &config->settings)) != NULL)
	{
		problem = psprintf("changing %s takes a restart", fixed);
		config_free(config);
	}
	if (problem != NULL)
		log_error("not reloaded, and the routes run as before: %s", problem);
	else
	{
		adopt(config);
		log_info("reloaded");
	}
	free(problem);
}

static void
stop_all(int grace_ms)
{
	if (relay.stop_deadline == 0)
		relay.stop_deadline = now_ms() + SINK_GRACE_MS + DATABASE_GRACE_MS;
	for (Route *route = relay.routes; route != NULL; route = route->next)
		route_stop(route, grace_ms);
	waiter_wake_at(relay.waiter, 0);
}

static void
stop_on_signal(evutil_socket_t signal_number, short what, void *unused)
{
	stop_all(++relay.stop_signals == 1 ? SINK_GRACE_MS : 0);
}

static void
check_pool(const Pool *pool)
{
	if (pool == NULL || pool_failure(pool) == NULL || relay.exit_code != EXIT_DONE)
		return;
	log_error("%s", pool_failure(pool));
	relay.exit_code = EXIT_DATABASE;
	stop_all(SINK_GRACE_MS);
}

/* A route that has failed ends no other. Its code is the relay's if that has nothing left to do. */
static void
stop_if_nothing_is_left(void)
{
	ExitCode code = EXIT_DONE;

	if (relay.own_pool != NULL && !(relay.config->settings.drain && pool_is_maintained(relay.own_pool)))
		return;
	for (const Route *route = relay.routes; route != NULL; route = route->next)
	{
		if (route->is_replaced)
			continue;
		if (!route_is_stopping(route))
			return;
		if (code == EXIT_DONE || (code == EXIT_EVENTS_FAILED && route->exit_code != EXIT_DONE))
			code = route->exit_code;
	}
	relay.exit_code = code;
	stop_all(SINK_GRACE_MS);
}

static void
show_progress(void)
{
	long long confirmed = 0;
	int64_t now = now_ms();

	for (const Route *route = relay.routes; route != NULL; route = route->next)
		confirmed += route->is_replaced ? 0 : route->metrics->confirmed;
	log_progress("%lld events delivered in %.1f s", confirmed, (double) (now - relay.started_at) / 1000);
	relay.progress_at = now + PROGRESS_INTERVAL_MS;
	waiter_wake_at(relay.waiter, relay.progress_at);
}

/* Runs whenever a route or a pool has failed or ended. */
static void
supervise(void *unused)
{
	bool all_have_ended = true;
	bool any_is_closing = false;

	check_pool(relay.own_pool);
	for (Route **link = &relay.routes; *link != NULL;)
	{
		Route *route = *link;
		bool is_closing = route_is_closing(route);

		check_pool(route->pool);
		all_have_ended &= route->has_ended;
		any_is_closing |= is_closing;
		if (route->has_ended)
			source_tidy(route);
		if (route->has_ended && route->is_replaced && !is_closing)
			destroy_route(link);
		else
			link = &route->next;
	}
	if (relay.stop_deadline == 0)
		stop_if_nothing_is_left();
	if (relay.stop_deadline == 0)
	{
		if (relay.shows_progress && waiter_is_due(relay.waiter, relay.progress_at))
			show_progress();
		return;
	}
	if (all_have_ended)
		relay.stop_deadline = Min(relay.stop_deadline, now_ms() + GOODBYE_MS);
	if ((!all_have_ended || any_is_closing) && !waiter_is_due(relay.waiter, relay.stop_deadline))
		return;
	if (!all_have_ended)
		log_warning("could not hand back every lease: those events come again when it expires");
	event_base_loopbreak(loop_base());
}

/* Progress would be mixed into events that go to the same terminal. */
static bool
can_show_progress(void)
{
	for (const Route *route = relay.routes; route != NULL; route = route->next)
	{
		if (strcasecmp(route->settings.sink, "stdout") == 0 && isatty(STDOUT_FILENO))
			return false;
	}
	return relay.routes != NULL && relay.config->settings.drain && isatty(STDERR_FILENO);
}

static bool
is_drained(void)
{
	for (const Route *route = relay.routes; route != NULL; route = route->next)
	{
		if (!route->is_drained && !route->is_replaced)
			return false;
	}
	return relay.own_pool == NULL || pool_is_maintained(relay.own_pool);
}

static void
serve(Config *config)
{
	struct event *signals[] = {evsignal_new(loop_base(), SIGTERM, stop_on_signal, NULL),
							   evsignal_new(loop_base(), SIGINT, stop_on_signal, NULL),
							   evsignal_new(loop_base(), SIGHUP, reload, NULL)};

	for (int i = 0; i < lengthof(signals); i++)
	{
		if (signals[i] == NULL || evsignal_add(signals[i], NULL) != 0)
			fatal(EXIT_INTERNAL, "could not catch signals");
	}
	if (config->settings.listen != NULL)
		listener_open(config->settings.listen);
	relay.waiter = waiter_create(supervise, NULL);
	relay.started_at = now_ms();
	relay.progress_at = relay.started_at + PROGRESS_INTERVAL_MS;
	adopt(config);
	relay.shows_progress = can_show_progress();

	if (event_base_dispatch(loop_base()) < 0)
		fatal(EXIT_INTERNAL, "the event loop failed: %s", strerror(errno));

	if (relay.exit_code == EXIT_DONE && relay.config->settings.drain && !is_drained())
		relay.exit_code = EXIT_INTERRUPTED;
	if (relay.shows_progress && relay.exit_code == EXIT_DONE)
		show_progress();
	log_end_progress();

	/* The signals stay caught, so that a late one does not change the exit code. */
	listener_close();
	while (relay.routes != NULL)
	{
		/* A library's exit handler would run beside its threads. */
		if (route_is_closing(relay.routes))
			_Exit((int) relay.exit_code);
		destroy_route(&relay.routes);
	}
	if (relay.own_pool != NULL)
		pool_release(relay.own_pool);
	release_config(relay.config);
	waiter_destroy(relay.waiter);
}

ExitCode
relay_run(Setting *flags)
{
	const Setting *format = setting_find(flags, "log_format");
	char *problem;
	Config *config;

	if (format != NULL && strcmp(format->value, "json") == 0)
		log_set_format(LOG_FORMAT_JSON);
	relay.flags = flags;
	config = config_load(flags, run_route, &problem);
	if (config == NULL)
		fatal(EXIT_USAGE, "%s", problem);
	if (config->settings.check)
		config_free(config);
	else
		serve(config);
	return relay.exit_code;
}
