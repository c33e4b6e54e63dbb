/*
 * answer.c
 *	  The statements about a lease that the route holds: extend, reply, ack, nack, release.
 */
#include "postgres_fe.h"

#include "relay/answer.h"

#include "relay/dispatch.h"
#include "relay/lease_row.h"
#include "relay/outcome.h"

/* A batch that takes longer is acked in parts, which frees their keys, and makes a crash repeat less. */
#define ACK_INTERVAL_MS 100

/* Failures are told sooner, since the time that the database gives them decides what a retry costs. */
#define REPORT_INTERVAL_MS 10

#define MAX_REPLY_STATEMENT_BYTES (1024 * 1024)

/*
 * An answer waits for a transaction that has changed its subscription, and a few
 * such waits would take all the connections. So among several routes it gives up
 * soon, and the route tries again after a pause. The setting ends with the statement.
 */
#define SEND_ANSWER(session, sql, ...) \
	SEND(session, route_count() > 1 ? sql " FROM set_config('lock_timeout', '250ms', true)" : sql, __VA_ARGS__)

/* The more routes there are, the less of the connections each may take. */
static int64_t
after_interval(int interval_ms)
{
	return now_ms() + interval_ms + 2 * (int64_t) route_count();
}

/* Counted from when the statement was sent, so it errs on the early side. */
static void
renew(Delivery *delivery, int64_t sent_at)
{
	int lease_ms = delivery->route->settings.lease_ms;

	delivery->expires_at = sent_at + lease_ms;
	delivery->extend_at = sent_at + lease_ms / 3;
}

void
answer_begin(Delivery *delivery, int64_t leased_at)
{
	renew(delivery, leased_at);
	delivery->ack_at = after_interval(ACK_INTERVAL_MS);
}

void
answer_finish(Delivery *delivery)
{
	Route *route = delivery->route;

	delivery->is_finished = true;
	delivery_stop_sending(delivery);
	route->last_delivery_at = now_ms();

	/* Its keys are free again. */
	route->may_have_work = true;
	route->drain_check_at = 0;
	if (!route->leased_only_deferred)
		route->look_at = 0;
}

static bool
lease_was_lost(Route *route, const PGresult *error)
{
	if (!result_is(error, "OB005") && !result_is(error, "OB006") && !result_is(error, "42704"))
		return false;
	log_warning("lost the lease of delivery %s: its events may be sent twice", route->subject->id);
	answer_finish(route->subject);
	return true;
}

/* extend */

static void
send_extend(Route *route, Session *session)
{
	char duration[32];

	(void) snprintf(duration, sizeof(duration), "%d ms", route->settings.lease_ms);
	SEND_ANSWER(session, "SELECT outbox.extend($1, $2)", route->subject->id, duration);
}

static void
on_extended(Route *route, const PGresult *result)
{
	renew(route->subject, route->statement_sent_at);
}

static const Statement extend = {send_extend, on_extended, lease_was_lost};

/* When each event last failed. An age does not depend on the two machines' clocks agreeing. */

static void
send_read_history(Route *route, Session *session)
{
	SEND(session,
		 "SELECT id, (extract(epoch FROM clock_timestamp() - failed_at) * 1e6)::bigint FROM outbox.lease_errors($1)",
		 route->subject->id);
}

static void
on_history(Route *route, const PGresult *result)
{
	Delivery *delivery = route->subject;
	int64_t now = now_us();

	for (int row = 0; row < PQntuples(result); row++)
	{
		int64_t failed_at = now - result_integer(result, row, 1);
		char id[UUID_TEXT_SIZE];

		result_uuid(result, row, 0, id);
		delivery_note_failure(delivery, id, Max(failed_at, 1));
	}
	delivery->needs_history = false;
	delivery->has_history = true;
	outcome_judge_doubts(delivery);
	dispatch_accept(delivery);
}

static const Statement read_history = {send_read_history, on_history, lease_was_lost};

/* Replies are stored before their commands are acked. A repeated reply changes nothing. */

static void
send_replies(Route *route, Session *session)
{
	Delivery *delivery = route->subject;
	StringInfoData commands = {0};
	StringInfoData verdicts = {0};
	StringInfoData results = {0};

	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		bool has_room =
			delivery->replies_singly ? commands.len == 0 : commands.len + results.len < MAX_REPLY_STATEMENT_BYTES;

		leased->is_chosen = leased->state == EVENT_REPLYING && !leased->is_answered && has_room;
		if (!leased->is_chosen)
			continue;
		text_append_array_element(&commands, leased->event.body);
		text_append_array_element(&verdicts, leased->reply_is_ok ? "t" : "f");
		text_append_array_element(&results, leased->reason);
	}
	SEND(session,
		 "SELECT count(outbox.reply(command, ok, result))"
		 " FROM unnest($1::jsonb[], $2::boolean[], $3::jsonb[]) reply(command, ok, result)",
		 commands.data, verdicts.data, results.data);
	free(commands.data);
	free(verdicts.data);
	free(results.data);
}

/* With an error, the chosen events are refused. */
static void
end_replies(Delivery *delivery, const PGresult *error)
{
	for (LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		if (!leased->is_chosen)
			continue;
		free(leased->reason);
		leased->reason =
			error ? make_reason("the response cannot be stored as a reply: %s", result_message(error)) : NULL;
		if (error != NULL)
			outcome_refuse(leased, RETRY_WITH_BACKOFF);
		else
			delivery_set_state(leased, EVENT_CONFIRMED);
	}
}

static void
on_replied(Route *route, const PGresult *result)
{
	end_replies(route->subject, NULL);
}

/* One body that is not JSON fails the statement. Which one shows when each is sent alone. */
static bool
on_reply_error(Route *route, const PGresult *error)
{
	if (!result_is(error, "22") && !result_is(error, "54"))
		return false;
	if (route->subject->replies_singly)
		end_replies(route->subject, error);
	route->subject->replies_singly = true;
	return true;
}

static const Statement store_replies = {send_replies, on_replied, on_reply_error};

/* Answering some of the events */

static void
on_answered(Route *route, const PGresult *result)
{
	Delivery *delivery = route->subject;

	delivery_mark_answered(delivery);
	delivery->ack_at = after_interval(ACK_INTERVAL_MS);
	if (delivery->answered == delivery->count)
		answer_finish(delivery);
}

static void
on_reported(Route *route, const PGresult *result)
{
	int64_t ack_at = route->subject->ack_at;

	on_answered(route, result);
	route->subject->ack_at = ack_at;
	route->subject->report_at = after_interval(REPORT_INTERVAL_MS);
}

/*
 * A failover can take back a nack that had succeeded, and keep the lease. An ack
 * of the rest, or of a twin's id, would then cover the failed event too. So each
 * ack first releases these ids, which does nothing unless they are open again.
 * The result is NULL if there are none.
 */
static char *
reported_ids(const Delivery *delivery)
{
	StringInfoData ids = {0};

	for (const LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		if (leased->was_reported)
			text_append_array_element(&ids, leased->event.id);
	}
	return ids.data;
}

static void
send_ack(Route *route, Session *session)
{
	const Delivery *delivery = route->subject;
	char *reported = reported_ids(delivery);
	StringInfoData ids = {0};

	for (const LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		if (leased->is_chosen)
			text_append_array_element(&ids, leased->event.id);
	}
	if (reported == NULL)
		SEND_ANSWER(session, "SELECT outbox.ack($1, $2)", delivery->id, ids.data);
	else
		SEND_ANSWER(session, "SELECT (SELECT outbox.ack($1, $2) FROM outbox.release($1, $3))", delivery->id, ids.data,
					reported);
	free(reported);
	free(ids.data);
}

static void
send_failures(Route *route, Session *session)
{
	const Delivery *delivery = route->subject;
	StringInfoData ids = {0};
	StringInfoData costs = {0};
	StringInfoData reasons = {0};
	StringInfoData delays = {0};

	for (const LeasedEvent *leased = delivery->events; leased < delivery->events + delivery->count; leased++)
	{
		char delay[32];

		if (!leased->is_chosen)
			continue;

		/* Rounding up lets many events share a call. */
		(void) snprintf(delay, sizeof(delay), "%d ms", (leased->retry_in_ms + 49) / 50 * 50);
		text_append_array_element(&ids, leased->event.id);
		text_append_array_element(&costs, leased->state == EVENT_REFUSED ? "t" : "f");
		text_append_array_element(&reasons, leased->reason);
		text_append_array_element(&delays, leased->retry_in_ms == RETRY_WITH_BACKOFF ? NULL : delay);
	}
	SEND_ANSWER(session,
				"SELECT (SELECT sum(cardinality(CASE WHEN costs_attempt THEN outbox.nack($1, ids, reason, retry_in)"
				"  ELSE outbox.release($1, ids, reason, retry_in) END))"
				" FROM (SELECT array_agg(id) ids, costs_attempt, reason, retry_in"
				"  FROM unnest($2::uuid[], $3::boolean[], $4::text[], $5::interval[])"
				"  f(id, costs_attempt, reason, retry_in) GROUP BY 2, 3, 4) failures)",
				delivery->id, ids.data, costs.data, reasons.data, delays.data);
	free(ids.data);
	free(costs.data);
	free(reasons.data);
	free(delays.data);
}

static const Statement ack_some = {send_ack, on_answered, lease_was_lost};
static const Statement report_failures = {send_failures, on_reported, lease_was_lost};

/* Answering all that is left */

static void
on_finished(Route *route, const PGresult *result)
{
	answer_finish(route->subject);
}

static void
send_ack_rest(Route *route, Session *session)
{
	const Delivery *delivery = route->subject;
	char *reported = reported_ids(delivery);

	if (reported == NULL)
		SEND_ANSWER(session, "SELECT outbox.ack($1)", delivery->id);
	else
		SEND_ANSWER(session, "SELECT (SELECT outbox.ack($1) FROM outbox.release($1, $2))", delivery->id, reported);
	free(reported);
}

static void
send_release_rest(Route *route, Session *session)
{
	SEND_ANSWER(session, "SELECT outbox.release($1)", route->subject->id);
}

static const Statement ack_rest = {send_ack_rest, on_finished, lease_was_lost};
static const Statement release_rest = {send_release_rest, on_finished, lease_was_lost};

/* Choosing */

const Statement *
answer_choose_urgent(Delivery *delivery)
{
	if (delivery->is_finished)
		return NULL;
	if (waiter_is_due(delivery->route->waiter, delivery->extend_at))
		return &extend;
	return delivery->needs_history ? &read_history : NULL;
}

static const Statement *
choose_for_settled(Delivery *delivery)
{
	if (delivery->open[EVENT_CONFIRMED] == delivery->count - delivery->answered)
		return &ack_rest;
	if (delivery_choose_acks(delivery) > 0)
		return &ack_some;
	return delivery_choose_failures(delivery) > 0 ? &report_failures : &release_rest;
}

const Statement *
answer_choose(Delivery *delivery)
{
	Waiter *waiter = delivery->route->waiter;
	const int *open = delivery->open;

	if (delivery->is_finished)
		return NULL;
	if (open[EVENT_REPLYING] > 0)
		return &store_replies;
	if (delivery_is_settled(delivery))
		return choose_for_settled(delivery);

	if (open[EVENT_CONFIRMED] > 0 && waiter_is_due(waiter, delivery->ack_at))
	{
		if (delivery_choose_acks(delivery) > 0)
			return &ack_some;
		delivery->ack_at = after_interval(ACK_INTERVAL_MS);
	}
	if (open[EVENT_REFUSED] + open[EVENT_SET_ASIDE] + open[EVENT_RETURNED] > 0 &&
		waiter_is_due(waiter, delivery->report_at))
	{
		if (delivery_choose_failures(delivery) > 0)
			return &report_failures;
		delivery->report_at = after_interval(REPORT_INTERVAL_MS);
	}
	return NULL;
}
