/*
 * route.h
 *	  A subscription on its way to a sink: all the state that the relay has of it.
 */
#ifndef RELAY_ROUTE_H
#define RELAY_ROUTE_H

#include "relay/delivery.h"
#include "relay/metrics.h"
#include "relay/pace.h"
#include "relay/settings.h"

#define SAMPLED_KEYS 4

typedef enum SubscriptionState
{
	SUBSCRIPTION_UNKNOWN,
	SUBSCRIPTION_MISSING,
	SUBSCRIPTION_CONTESTED, /* somebody else has just created it */
	SUBSCRIPTION_FOUND
} SubscriptionState;

/* Times are now_ms(). */
typedef struct Route
{
	RouteSettings settings;
	char *secret_url; /* the sink's, if it came from a secret */
	Waiter *waiter;
	Metrics *metrics;	  /* NULL until the route is started */
	Delivery *deliveries; /* oldest first */

	/* Stopping. */
	int64_t sink_deadline; /* 0 while it runs; then how long the sink has to answer */
	ExitCode exit_code;
	bool has_ended;		   /* the database has all its answers */
	bool is_replaced;	   /* or removed, by a reload */
	struct Closer *closer; /* NULL unless a thread is closing its sink */

	/* For relay.c. */
	struct Route *next;
	struct Config *config;

	/* For dispatch.c. */
	Sink *sink; /* NULL once it is closed */
	Pace pace;
	int in_flight;
	int64_t run_began_us;	   /* now_us(), which would be dear to ask for each event */
	int64_t run_began_wall_us; /* the same, since 1970 */
	int64_t outage_logged_at;
	int64_t set_aside_logged_at;
	int set_aside_logged;	   /* since then */
	int64_t set_aside_until;   /* when the last event that was set aside is due again */
	bool leased_only_deferred; /* the last lease had only retries that must wait for a probe */

	/* For source.c. */
	bool drains;
	bool is_drained;
	SubscriptionState subscription;
	const struct Statement *statement; /* the one that is running, or NULL */
	Delivery *subject;				   /* of that statement, or NULL */
	int64_t statement_sent_at;
	int errors;		   /* in a row, of the kind that passes */
	int64_t resume_at; /* the end of the pause after one */
	bool leased_last;
	int lease_events; /* asked of the lease that is running */
	size_t lease_bytes;
	size_t lease_bytes_seen;
	size_t event_bytes;				   /* the average in the last lease */
	uint32 sampled_keys[SAMPLED_KEYS]; /* the hash of the first key in each of the last full leases */
	int64_t full_leases;
	int64_t careful_until;
	bool may_have_work;
	int empty_looks; /* in a row */
	int64_t look_at;
	int64_t leased_at;
	int64_t last_delivery_at;
	int64_t drain_check_at;
	int64_t maintained_since; /* when the last finished round of --maintain began; INT64_MAX without it */

	/* For pool.c and watcher.c. */
	struct Pool *pool;
	struct Route *next_in_pool;
	struct Route *next_in_line;
	bool is_in_line;
	bool is_watched;
	int64_t woken_at;
} Route;

/* The route has no sink yet. Its waiter calls run(). */
extern Route *route_create(const RouteSettings *settings, void (*run)(void *route));

/* The route must not be closing. */
extern void route_destroy(Route *route);

/* Closes the sink, if it is open, and returns the events that it held. */
extern void route_close_sink(Route *route);

/* Whether a thread is still closing the sink. The route's waiter runs when it is done. */
extern bool route_is_closing(Route *route);

/* Nothing more is sent of the leases that the route holds now. */
extern void route_stop_sending(Route *route);

/* The route leases and sends no more. Events in flight get this long, unless an earlier call gave them less. */
extern void route_stop(Route *route, int grace_ms);

/* Logs the route's first error, and stops it. */
extern void route_fail(Route *route, ExitCode code, const char *format, ...) pg_attribute_printf(3, 4);

static inline bool
route_is_stopping(const Route *route)
{
	return route->sink_deadline != 0;
}

/* How many routes are open, which decides each one's share of the memory. */
extern int route_count(void);

/* After a signal or an error of the database, events in flight get this long. */
#define SINK_GRACE_MS 4000

#endif
