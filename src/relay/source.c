/*
 * source.c
 *	  A route's side of its subscription: which statement it runs next.
 *
 * The statements that find the subscription, lease and end a drain are here.
 * Those about a lease that the route holds are in answer.c.
 */
#include "postgres_fe.h"

#include "relay/source.h"

#include "common/hashfn.h"
#include "relay/answer.h"
#include "relay/dispatch.h"
#include "relay/lease_row.h"
#include "relay/outcome.h"

/* Memory for events: each route has a share of the first, and may take what is left of the second. */
#define RESERVED_BYTES ((size_t) 16 * 1024 * 1024)
#define COMMON_BYTES ((size_t) 32 * 1024 * 1024)
#define MAX_LEASE_BYTES ((size_t) 8 * 1024 * 1024)

/* With this many leases, a route takes another only if the sink has nothing to do. */
#define PREFETCHED_LEASES 4

/* A batch that holds most of the keys gets this long before the route leases beside it. */
#define FEW_KEYS_PAUSE_MS 100

#define LONGEST_LOOK_PAUSE_MS 25
#define LONGEST_ERROR_PAUSE_MS 5000

/* A route that the watcher has not taken on yet looks for itself. */
#define UNWATCHED_LOOK_MS 50

/* While every retry goes straight back to the database, it is asked for few, and seldom. */
#define DEFERRED_LOOK_MS 200
#define DEFERRED_LEASE_EVENTS 100

/* Longer than the default max_backoff, so that an unreadable event spoils one lease and not each retry's. */
#define CAREFUL_MS ((int64_t) 2 * 60 * 60 * 1000)

/* A drain gives up on the events that it has set aside after this many probes in a row have failed. */
#define DRAIN_PROBES 5
#define DRAIN_CHECK_INTERVAL_MS 50

/* Finding or creating the subscription. Looking first takes only the capability to consume. */

static void
send_find(Route *route, Session *session)
{
	const RouteSettings *settings = &route->settings;
	char *topics = settings->topics ? topics_as_array("--topics", settings->topics) : NULL;
	char lanes[16];

	(void) snprintf(lanes, sizeof(lanes), "%d", Max(settings->lanes, 1));
	if (route->subscription == SUBSCRIPTION_MISSING)
		SEND(session, "SELECT true FROM outbox.subscribe($1, $2, $3, $4)", settings->subscription, topics,
			 settings->start, lanes);
	else
		SEND(session,
			 "SELECT $2::text[] IS NULL OR topics @> $2 AND topics <@ $2, array_to_string(topics, ',')"
			 " FROM outbox.topics($1) topics",
			 settings->subscription, topics);
	free(topics);
}

static void
on_found(Route *route, const PGresult *result)
{
	if (result_integer(result, 0, 0))
		route->subscription = SUBSCRIPTION_FOUND;
	else
		route_fail(route, EXIT_DATABASE,
				   "--topics is \"%s\", but subscription \"%s\" has \"%s\": leave --topics out, or change the "
				   "subscription with outbox.alter_subscription",
				   route->settings.topics, route->settings.subscription, PQgetvalue(result, 0, 1));
}

static bool
on_find_error(Route *route, const PGresult *error)
{
	if (route->subscription == SUBSCRIPTION_UNKNOWN && route->settings.topics != NULL && result_is(error, "42704"))
		route->subscription = SUBSCRIPTION_MISSING;
	else if (route->subscription == SUBSCRIPTION_MISSING && (result_is(error, "42710") || result_is(error, "23505")))
		route->subscription = SUBSCRIPTION_CONTESTED;
	else if (route->subscription == SUBSCRIPTION_MISSING && (result_is(error, "OB006") || result_is(error, "55000")))
		route_fail(route, EXIT_DATABASE,
				   "--subscription \"%s\": %s The relay takes that as --start earliest or --start now.",
				   route->settings.subscription, result_message(error));
	else
		return false;
	return true;
}

static const Statement find_subscription = {send_find, on_found, on_find_error};

/* Leasing */

/* How much more the route may hold. */
static size_t
room_in_memory(const Route *route)
{
	size_t share = RESERVED_BYTES / route_count();
	size_t total = delivery_total_bytes();
	size_t common = total < COMMON_BYTES ? (COMMON_BYTES - total) / 2 : 0;
	size_t held = 0;

	for (const Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
		held += delivery->bytes;
	if (held >= share && common < route->event_bytes)
		return 0;
	return Max(held < share ? share - held : 0, common);
}

static int
full_lease_events(const Route *route)
{
	const RouteSettings *settings = &route->settings;

	if (route->pace.away_since != 0)
		return 1;
	if (route->leased_only_deferred && route->pace.is_stalled)
		return Min(settings->batch_size, DEFERRED_LEASE_EVENTS);
	return settings->rate > 0 ? Min(settings->batch_size, settings->rate) : settings->batch_size;
}

/* One batch is fetched while the one before is sent. During an outage there is one probe at a time. */
static bool
has_room(const Route *route)
{
	int leases = 0;
	int waiting = 0;

	for (const Delivery *delivery = route->deliveries; delivery != NULL; delivery = delivery->next)
	{
		if (route->pace.away_since != 0 && delivery->probe != NULL && !delivery->is_finished)
			return false;
		leases++;
		waiting += delivery->is_queued || delivery->is_closed ? delivery->sendable.length : delivery->count;
	}
	return (waiting == 0 || (waiting <= full_lease_events(route) && leases < PREFETCHED_LEASES)) &&
		   room_in_memory(route) > 0;
}

static void
take_row(void *argument, char *row, int length)
{
	Route *route = argument;

	route->lease_bytes_seen += lease_row_read(route->subject, row, length, route->lease_bytes);
}

static void
send_lease(Route *route, Session *session)
{
	size_t room = room_in_memory(route);
	size_t events = (size_t) full_lease_events(route);
	char *copy;

	route->lease_bytes = Min(room, MAX_LEASE_BYTES);
	route->lease_bytes_seen = 0;

	/* Rows that do not fit are printed and sent in vain, so aim below the limit. */
	if (route->event_bytes > 0)
		events = Min(events, route->lease_bytes / (route->event_bytes + route->event_bytes / 8));
	route->lease_events = (int) Max(events, 1);
	route->subject = delivery_create(route);

	/* News of work that comes while the statement runs must outlast it. */
	route->may_have_work = false;
	copy = lease_sql(session->connection.pg, &route->settings, route->lease_events, now_ms() < route->careful_until);
	session_send_copy(session, copy, take_row, route);
	free(copy);
}

/*
 * Whether this full batch probably holds most of the backlog's keys. A lease
 * beside it would then get nothing, and make the server store the place of
 * every event that it passes, which doubles the server's work.
 */
static bool
has_few_keys(Route *route, const Delivery *delivery)
{
	bool has_seen_again = route->full_leases == 0;

	for (int i = 0; i < delivery->count && (i == 0 || !has_seen_again); i++)
	{
		const char *key = delivery->events[i].event.key;
		uint32 hash;

		if (key == NULL)
			continue;
		hash = hash_bytes((const unsigned char *) key, (int) strlen(key));
		for (int sample = 0; sample < SAMPLED_KEYS; sample++)
			has_seen_again |= hash == route->sampled_keys[sample];
		if (i == 0)
			route->sampled_keys[route->full_leases % SAMPLED_KEYS] = hash;
	}
	route->full_leases++;
	return has_seen_again;
}

static void
on_leased(Route *route, const PGresult *result)
{
	Delivery *delivery = route->subject;
	Delivery **link = &route->deliveries;
	bool is_soon = route->statement_sent_at - route->leased_at <= (int64_t) 2 * LONGEST_LOOK_PAUSE_MS;

	route->leased_at = now_ms();
	route->leased_only_deferred = false;
	if (delivery->count == 0)
	{
		/* wait_any() may be right only in that there could be work; do not spin on that. */
		route->empty_looks = is_soon ? route->empty_looks + 1 : 0;
		route->look_at = route->leased_at + Min(Max(route->empty_looks - 2, 0), LONGEST_LOOK_PAUSE_MS);
		delivery_destroy(delivery);
		return;
	}
	while (*link != NULL)
		link = &(*link)->next;
	*link = delivery;
	route->empty_looks = 0;
	if (delivery->count == route->lease_events)
	{
		route->may_have_work = true;
		route->look_at = has_few_keys(route, delivery) ? route->leased_at + FEW_KEYS_PAUSE_MS : 0;
	}
	route->event_bytes = route->lease_bytes_seen / delivery->count;

	delivery_link_keys(delivery);
	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		leased->event.subscription = route->settings.subscription;
		if (leased->state != EVENT_REFUSED)
			continue;
		route->careful_until = route->leased_at + CAREFUL_MS;
		outcome_refuse(leased, RETRY_WITH_BACKOFF);
	}
	answer_begin(delivery, route->statement_sent_at);
	dispatch_accept(delivery);
}

/*
 * One event that cannot be printed, or converted to UTF-8, fails the statement.
 * Printing can also run out of memory or into statement_timeout, each time.
 */
static bool
on_lease_error(Route *route, const PGresult *error)
{
	bool was_careful = route->statement_sent_at < route->careful_until;
	bool is_about_value = result_is(error, "22") || result_is(error, "54") || result_is(error, "XX000");
	bool is_too_much = route->errors > 0 && (result_is(error, "53200") || result_is(error, "57014"));

	if (was_careful || !(is_about_value || is_too_much))
		return false;
	route->careful_until = now_ms() + CAREFUL_MS;
	return true;
}

static const Statement lease = {send_lease, on_leased, on_lease_error};

/* Ending a drain */

static bool
has_given_up(const Route *route)
{
	return route->pace.is_stalled && route->pace.retry_probes >= DRAIN_PROBES;
}

/*
 * Events under another worker's lease come back if that worker is dead, so a
 * drain outlasts those too. Leases are counted on both sides of the look for
 * work, since a worker may release or lease in between. Work that is only
 * retries which have been given up on does not count.
 */
static void
send_drain_check(Route *route, Session *session)
{
	SEND(session,
		 "SELECT outbox.failed_events($1)"
		 " WHERE CASE WHEN outbox.open_leases($1) = 0 AND ($2 OR NOT outbox.wait($1, '0'))"
		 " THEN outbox.open_leases($1) = 0 END",
		 route->settings.subscription, has_given_up(route) && route->leased_only_deferred ? "t" : "f");
}

/* An old dead letter counts too, or running a failed drain again would report success with the event undelivered. */
static void
on_drain_checked(Route *route, const PGresult *result)
{
	route->drain_check_at = now_ms() + DRAIN_CHECK_INTERVAL_MS;
	if (PQntuples(result) == 0)
	{
		route->may_have_work = true;
		return;
	}
	route->is_drained = true;
	if (result_integer(result, 0, 0) > 0)
	{
		long long failed = result_integer(result, 0, 0);

		route_fail(route, EXIT_EVENTS_FAILED, "--drain leaves %lld failed event%s: see the view outbox.failures",
				   failed, failed == 1 ? "" : "s");
		return;
	}
	route_stop(route, 0);
}

static const Statement check_drained = {send_drain_check, on_drain_checked, NULL};

static bool
may_be_drained(Route *route)
{
	bool gives_up = has_given_up(route);

	if (!route->drains || route->deliveries != NULL || route->maintained_since <= route->last_delivery_at)
		return false;
	if (route->may_have_work && !(gives_up && route->leased_only_deferred))
		return false;
	return (gives_up || waiter_is_due(route->waiter, route->set_aside_until + DRAIN_CHECK_INTERVAL_MS * 2)) &&
		   waiter_is_due(route->waiter, route->drain_check_at);
}

/* Choosing */

static bool
wants_lease(Route *route)
{
	int64_t look_at = route->look_at;

	if (route_is_stopping(route) || route->subscription != SUBSCRIPTION_FOUND ||
		!waiter_is_due(route->waiter, route->pace.paused_until_ms) || !has_room(route))
		return false;
	if (route->leased_only_deferred && route->pace.is_stalled)
		look_at = route->leased_at + DEFERRED_LOOK_MS;
	if (route->may_have_work)
		return waiter_is_due(route->waiter, look_at);
	return !route->is_watched && waiter_is_due(route->waiter, route->leased_at + UNWATCHED_LOOK_MS + route_count());
}

bool
source_awaits_work(const Route *route)
{
	return route->subscription == SUBSCRIPTION_FOUND && !route_is_stopping(route) && !route->may_have_work &&
		   route->statement != &lease;
}

static const Statement *
choose_for_deliveries(Route *route, const Statement *(*choose_for)(Delivery *) )
{
	for (route->subject = route->deliveries; route->subject != NULL; route->subject = route->subject->next)
	{
		const Statement *statement = choose_for(route->subject);

		if (statement != NULL)
			return statement;
	}
	return NULL;
}

/* Sets route->subject too. Leases and answers take turns, so that neither starves the other. */
static const Statement *
choose(Route *route)
{
	const Statement *statement;

	if (!waiter_is_due(route->waiter, route->resume_at))
		return NULL;
	if ((statement = choose_for_deliveries(route, answer_choose_urgent)) != NULL)
		return statement;
	if (may_be_drained(route) && !route_is_stopping(route) && route->subscription == SUBSCRIPTION_FOUND)
		return &check_drained;
	if (!route->leased_last && wants_lease(route))
		return &lease;
	if ((statement = choose_for_deliveries(route, answer_choose)) != NULL || route_is_stopping(route))
		return statement;
	if (route->subscription != SUBSCRIPTION_FOUND)
		return &find_subscription;
	return wants_lease(route) ? &lease : NULL;
}

bool
source_has_statement(Route *route)
{
	return choose(route) != NULL;
}

bool
source_send(Route *route, Session *session)
{
	route->statement = choose(route);
	if (route->statement == NULL)
		return false;
	route->statement_sent_at = now_ms();
	route->leased_last = route->statement == &lease;
	route->statement->send(route, session);
	return true;
}

static void
handle_error(Route *route, const Statement *statement, const PGresult *error)
{
	if (statement->failed != NULL && statement->failed(route, error))
		return;

	/* The route pauses, and not the session: what it waits for may be a lock on its own subscription. */
	if (result_is_transient(error))
	{
		if (route->errors == 0 && result_is(error, "55P03"))
			log_warning("the subscription is locked by another transaction: %s; trying again", result_message(error));
		route->resume_at = now_ms() + backoff_ms(++route->errors, LONGEST_ERROR_PAUSE_MS);
		return;
	}
	route_fail(route, EXIT_DATABASE, "--subscription \"%s\": %s", route->settings.subscription, result_message(error));
	if (route->subject != NULL)
		answer_finish(route->subject);
}

void
source_receive(Route *route, const PGresult *result)
{
	const Statement *statement = route->statement;

	route->statement = NULL;
	if (result != NULL && (PQresultStatus(result) == PGRES_TUPLES_OK || PQresultStatus(result) == PGRES_COMMAND_OK))
	{
		route->errors = 0;
		statement->succeeded(route, result);
		return;
	}
	if (statement == &lease)
	{
		delivery_destroy(route->subject);
		route->subject = NULL;
		route->may_have_work = true;
	}
	if (result != NULL)
		handle_error(route, statement, result);
}

void
source_tidy(Route *route)
{
	for (Delivery **link = &route->deliveries; *link != NULL;)
	{
		Delivery *delivery = *link;

		if (delivery->is_finished && delivery->in_flight == 0 && !delivery->is_pinned)
		{
			*link = delivery->next;
			delivery_destroy(delivery);
		}
		else
			link = &delivery->next;
	}
}
