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

#define CALL_DURATION "2 s"

/* Keeps calls that return at once from spinning. */
#define MIN_CALL_INTERVAL_MS 100
#define TRANSIENT_PAUSE_MS 1000
#define ERROR_PAUSE_MS 60000

const char *
maintainer_run(Maintainer *maintainer)
{
	Session *session = &maintainer->session;
	const char *duration = maintainer->drains ? "0" : CALL_DURATION;
	const char *error = NULL;
	PGresult *result;

	session_poll(session);
	result = session_collect(session);
	if (result != NULL && PQresultStatus(result) != PGRES_FATAL_ERROR)
		maintainer->maintained_since = maintainer->started_at;
	else if (result != NULL && result_is_transient(result))
		maintainer->next_call_at = now_ms() + TRANSIENT_PAUSE_MS;
	else if (result != NULL)
	{
		error = result_message(result);
		maintainer->next_call_at = now_ms() + ERROR_PAUSE_MS;
	}
	PQclear(result);

	if (session_is_idle(session) && waiter_is_due(session->connection.waiter, maintainer->next_call_at))
	{
		maintainer->started_at = now_ms();
		maintainer->next_call_at = maintainer->started_at + MIN_CALL_INTERVAL_MS;
		session_send(session, "CALL outbox.maintain($1)", 1, &duration);
	}
	session_watch(session);
	return error;
}
