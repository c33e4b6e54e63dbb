/*
 * maintain.c
 *	  --maintain: calls outbox.maintain() on a connection of its own.
 *
 * Given a duration, the procedure acts on replies and timers as they fall due,
 * so back-to-back calls need no polling here. A call outlives the relay by at
 * most that duration. A drain runs single rounds instead, to end promptly.
 */
#include "postgres_fe.h"

#include "relay/maintain.h"

#include "relay/loop.h"
#include "relay/session.h"
#include "relay/stop.h"

#define CALL_DURATION "2 s"

/* Keeps calls that return at once from spinning. */
#define MIN_CALL_INTERVAL_MS 100

static Session session;
static const char *duration;
static int64_t started_at;
static int64_t last_finished_call_started_at;

void
maintain_open(const Options *options)
{
	session_init(&session, options->database);
	duration = options->drain ? "0" : CALL_DURATION;
}

void
maintain_close(void)
{
	session_close(&session);
}

void
maintain_act(void)
{
	if (session_is_idle(&session) && !stop_is_requested())
	{
		if (now_ms() < started_at + MIN_CALL_INTERVAL_MS)
			waiter_wake_at(loop_waiter(), started_at + MIN_CALL_INTERVAL_MS);
		else
		{
			started_at = now_ms();
			session_send(&session, "CALL outbox.maintain($1)", 1, &duration);
		}
	}
	session_watch(&session);
}

void
maintain_collect(void)
{
	PGresult *result = session_collect(&session);

	if (result == NULL)
		return;
	if (PQresultStatus(result) != PGRES_FATAL_ERROR)
		last_finished_call_started_at = started_at;
	else
		stop_with_error(EXIT_DATABASE, "--maintain: %s", result_message(result));
	PQclear(result);
}

bool
maintain_has_run_since(int64_t time_ms)
{
	return last_finished_call_started_at > time_ms;
}
