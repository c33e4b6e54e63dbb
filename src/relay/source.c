/*
 * source.c
 *	  The relay's side of a subscription: lease, extend, ack, nack, release.
 *
 * One statement runs at a time. Whenever the session is idle, the next one is
 * chosen afresh from the state of the deliveries, and that state changes only
 * when a result arrives. So a statement that is lost is simply chosen again.
 */
#include "postgres_fe.h"

#include "relay/source.h"

#include "relay/dispatch.h"
#include "relay/loop.h"
#include "relay/maintain.h"
#include "relay/session.h"
#include "relay/stop.h"

/* No more is leased past these, so that memory does not follow the backlog. */
#define MAX_HELD_EVENTS 32000
#define MAX_HELD_BYTES ((size_t) 32 * 1024 * 1024)

/* A lease takes at most this share of the room left, so that other lanes get some. */
#define LEASE_SHARE_OF_ROOM 3
#define FULL_SIZE_LEASES 4
#define SMALL_LEASE_SHARE_OF_ROOM 64

#define MAX_POLL_INTERVAL_MS 25
#define PARTIAL_ACK_INTERVAL_MS 100

typedef void ResultHandler(PGresult *result);

static const Options *options;
static Session session;
static char lease_duration[32];

/* The statement that was sent last. */
static ResultHandler *handler;
static Delivery *subject; /* or NULL */
static int64_t sent_at;
static int confirmed_when_sent;

static enum
{
	SUBSCRIPTION_UNKNOWN,
	SUBSCRIPTION_MISSING,
	SUBSCRIPTION_FOUND
} subscription_state;

static bool may_have_work = true;
static int empty_looks; /* in a row */
static int64_t look_at;
static int64_t last_delivery_at;
static bool drain_was_checked;
static bool is_drained;

void
source_open(const Options *relay_options)
{
	options = relay_options;
	session_init(&session, options->database);
	(void) snprintf(lease_duration, sizeof(lease_duration), "%d ms", options->lease_ms);
}

void
source_close(void)
{
	session_close(&session);
	while (held.first != NULL)
		delivery_destroy(held.first);
}

static void
run(ResultHandler *on_result, Delivery *delivery, const char *sql, int count,
	const char *const *values)
{
	handler = on_result;
	subject = delivery;
	sent_at = now_ms();
	session_send(&session, sql, count, values);
}

#define RUN(on_result, delivery, sql, ...) \
	do \
	{ \
		const char *const values[] = {__VA_ARGS__}; \
		run(on_result, delivery, sql, lengthof(values), values); \
	} while (0)

static bool
result_is_true(const PGresult *result)
{
	return *PQgetvalue(result, 0, 0) != 0;
}

/* Finding or creating the subscription */

static void
on_subscription_found(PGresult *result)
{
	subscription_state = SUBSCRIPTION_FOUND;
}

/* Looks before it creates: that takes only the capability to consume. */
static void
find_subscription(void)
{
	char lanes[16];

	(void) snprintf(lanes, sizeof(lanes), "%d", options->lanes);
	if (subscription_state == SUBSCRIPTION_UNKNOWN)
		RUN(on_subscription_found, NULL, "SELECT outbox.open_leases($1)", options->subscription);
	else
		RUN(on_subscription_found, NULL, "SELECT outbox.subscribe($1, $2, lanes => $3)",
			options->subscription, options->topics, lanes);
}

/* Keeping and ending a delivery */

/* Counted from when the statement was sent, so it errs on the early side. */
static void
on_extended(PGresult *result)
{
	subject->expires_at = sent_at + options->lease_ms;
	subject->extend_at = sent_at + options->lease_ms / 3;
}

static void
on_finished(PGresult *result)
{
	subject->is_finished = true;
	delivery_stop_sending(subject);
	last_delivery_at = now_ms();

	/* Its lane is free again. */
	may_have_work = true;
	look_at = 0;
}

static void
on_partly_acked(PGresult *result)
{
	for (int i = 0; i < subject->count; i++)
	{
		if (subject->events[i].is_in_ack)
			subject->events[i].state = EVENT_ACKED;
	}
	subject->confirmed_at_last_ack = confirmed_when_sent;

	/* The more deliveries there are, the less of the connection each may take. */
	subject->ack_at = now_ms() + PARTIAL_ACK_INTERVAL_MS + 5 * (int64_t) held.deliveries;
}

static void
on_nacked(PGresult *result)
{
	subject->needs_nack = false;
}

static bool
ack_confirmed_events(Delivery *delivery)
{
	StringInfoData ids = {0};

	if (delivery->confirmed == delivery->confirmed_at_last_ack)
		return false;
	if (delivery_choose_acks(delivery) == 0)
	{
		delivery->confirmed_at_last_ack = delivery->confirmed;
		return false;
	}
	for (int i = 0; i < delivery->count; i++)
	{
		if (delivery->events[i].is_in_ack)
			text_append_array_element(&ids, delivery->events[i].event.id);
	}
	confirmed_when_sent = delivery->confirmed;
	RUN(on_partly_acked, delivery, "SELECT outbox.ack($1, $2)", delivery->id, ids.data);
	text_free(&ids);
	return true;
}

static void
nack_refused_events(Delivery *delivery)
{
	StringInfoData ids = {0};
	StringInfoData reasons = {0};
	StringInfoData at_once = {0};

	for (int i = 0; i < delivery->count; i++)
	{
		const LeasedEvent *leased = &delivery->events[i];

		if (leased->state != EVENT_REFUSED)
			continue;
		text_append_array_element(&ids, leased->event.id);
		text_append_array_element(&reasons, leased->reason);
		text_append_array_element(&at_once, leased->skips_backoff ? "t" : "f");
	}
	RUN(on_nacked, delivery,
		"SELECT outbox.nack($1, array_agg(id), reason, CASE WHEN at_once THEN interval '0' END) "
		"FROM unnest($2::uuid[], $3::text[], $4::boolean[]) refused(id, reason, at_once) "
		"GROUP BY reason, at_once",
		delivery->id, ids.data, reasons.data, at_once.data);
	text_free(&ids);
	text_free(&reasons);
	text_free(&at_once);
}

/* Sends the next of up to three statements: ack, nack, release. */
static void
finish_delivery(Delivery *delivery)
{
	if (delivery->confirmed == delivery->count)
		RUN(on_finished, delivery, "SELECT outbox.ack($1)", delivery->id);
	else if (ack_confirmed_events(delivery))
		return;
	else if (delivery->needs_nack)
		nack_refused_events(delivery);
	else
		RUN(on_finished, delivery, "SELECT outbox.release($1)", delivery->id);
}

/* Whether the time has come; if not, the loop wakes when it does. */
static bool
is_due(int64_t time_ms)
{
	if (now_ms() >= time_ms)
		return true;
	waiter_wake_at(loop_waiter(), time_ms);
	return false;
}

/* Returns whether it sent a statement. */
static bool
tend_delivery(Delivery *delivery)
{
	if (delivery->is_finished)
		return false;
	if (delivery_is_settled(delivery))
		finish_delivery(delivery);
	else if (is_due(delivery->extend_at))
		RUN(on_extended, delivery, "SELECT outbox.extend($1, $2)", delivery->id, lease_duration);
	else
		return delivery->confirmed > delivery->confirmed_at_last_ack && is_due(delivery->ack_at) &&
			   ack_confirmed_events(delivery);
	return true;
}

/* Looking for work */

static void
back_off_from_looking(void)
{
	empty_looks = Min(empty_looks + 1, MAX_POLL_INTERVAL_MS);
	look_at = now_ms() + empty_looks;
}

static void
on_leased(PGresult *result)
{
	may_have_work = false;
	drain_was_checked = false;
	if (PQntuples(result) == 0)
	{
		back_off_from_looking();
		return;
	}
	subject = delivery_create(result);
	for (int i = 0; i < subject->count; i++)
		subject->events[i].event.subscription = options->subscription;
	on_extended(result);
	subject->ack_at = now_ms() + PARTIAL_ACK_INTERVAL_MS;
	dispatch_accept(subject);
	empty_looks = 0;
}

static void
lease(void)
{
	int room = MAX_HELD_EVENTS - held.events;
	int share = held.deliveries < FULL_SIZE_LEASES ? LEASE_SHARE_OF_ROOM : SMALL_LEASE_SHARE_OF_ROOM;
	char max_events[16];

	if (room <= 0 || held.bytes >= MAX_HELD_BYTES)
		return;
	(void) snprintf(max_events, sizeof(max_events), "%d",
					Min(options->batch_size, Max(room / share, 1)));
	RUN(on_leased, NULL, lease_sql, options->subscription, max_events, lease_duration);
}

static void
on_waited(PGresult *result)
{
	may_have_work = true;

	/* wait() may be right only in that there could be work; do not spin on that. */
	if (!result_is_true(result))
		empty_looks = 0;
	if (empty_looks <= 2)
		look_at = 0;
}

static void
on_polled(PGresult *result)
{
	may_have_work = result_is_true(result);
	if (!may_have_work)
		back_off_from_looking();
}

static void
on_drain_checked(PGresult *result)
{
	is_drained = result_is_true(result);
	drain_was_checked = true;
}

/*
 * Events under another worker's lease come back if that worker is dead, so a
 * drain outlasts those too. Leases are counted on both sides of the look for
 * work, since a worker may release or lease in between.
 */
static void
check_drained(void)
{
	RUN(on_drain_checked, NULL,
		"SELECT outbox.open_leases($1) = 0 AND NOT outbox.wait($1, '0')"
		" AND outbox.open_leases($1) = 0",
		options->subscription);
}

static void
look_for_work(void)
{
	if (!is_due(dispatch_paused_until()))
		return;

	if (may_have_work)
	{
		if (is_due(look_at))
			lease();
	}
	else if (held.first != NULL)
	{
		/* Waiting would keep acks off the connection, and an empty lease is dear to plan. */
		if (is_due(look_at))
			RUN(on_polled, NULL, "SELECT outbox.wait($1, '0')", options->subscription);
	}
	else if (options->drain && !drain_was_checked &&
			 (!options->maintain || maintain_has_run_since(last_delivery_at)))
		check_drained();
	else
		RUN(on_waited, NULL, "SELECT outbox.wait($1, $2)", options->subscription,
			options->drain ? "50 ms" : "1 s");
}

static void
destroy_finished_deliveries(void)
{
	Delivery *next;

	for (Delivery *delivery = held.first; delivery != NULL; delivery = next)
	{
		next = delivery->next;
		if (delivery->is_finished && delivery->in_flight == 0)
			delivery_destroy(delivery);
	}
}

static void
send_next_statement(void)
{
	for (Delivery *delivery = held.first; delivery != NULL; delivery = delivery->next)
	{
		if (tend_delivery(delivery))
			return;
	}
	if (stop_is_requested() || is_drained)
		return;
	if (subscription_state == SUBSCRIPTION_FOUND)
		look_for_work();
	else
		find_subscription();
}

void
source_act(void)
{
	destroy_finished_deliveries();
	if (session_is_idle(&session))
		send_next_statement();
	session_watch(&session);
}

static void
handle_error(PGresult *result)
{
	bool is_starting = handler == on_subscription_found && options->topics != NULL;

	if (is_starting && result_is(result, "42704") && subscription_state == SUBSCRIPTION_UNKNOWN)
		subscription_state = SUBSCRIPTION_MISSING;
	else if (is_starting && (result_is(result, "42710") || result_is(result, "23505")))
		subscription_state = SUBSCRIPTION_FOUND; /* another relay was quicker */
	else if (subject != NULL && (result_is(result, "OB005") || result_is(result, "42704") ||
								 (handler == on_extended && result_is(result, "OB006"))))
	{
		log_warning("lost the lease of delivery %s: its events may be sent twice", subject->id);
		on_finished(result);
	}
	else
	{
		stop_with_error(EXIT_DATABASE, "--subscription \"%s\": %s", options->subscription,
						result_message(result));
		if (subject != NULL)
			on_finished(result);
	}
}

void
source_collect(void)
{
	PGresult *result = session_collect(&session);

	if (result == NULL)
		return;
	if (PQresultStatus(result) == PGRES_TUPLES_OK)
		handler(result);
	else
		handle_error(result);

	/* A new delivery keeps its rows. */
	if (subject == NULL || subject->rows != result)
		PQclear(result);
}

bool
source_holds_events(void)
{
	return held.first != NULL || (session.is_busy && handler == on_leased);
}

bool
source_is_drained(void)
{
	return is_drained;
}
