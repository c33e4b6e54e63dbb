/*
 * watcher.c
 *	  One connection that waits for work on behalf of all the routes of a database.
 *
 * A running wait_any() cannot take on another subscription. So while a route is
 * busy, and will soon want to be watched, the waits are short.
 */
#include "postgres_fe.h"

#include "relay/watcher.h"

#include "core/backoff.h"
#include "relay/source.h"

#define LONG_WAIT_MS 1000
#define SHORT_WAIT_MS 20

/* Routes that were just woken get this long to lease, and to be in the next wait. */
#define GATHER_MS 3

/* A route that has not leased for this long is held up by its sink, and will not be back soon. */
#define BUSY_MS 100

#define ERROR_PAUSE_MS 100

/* It doubles each time, since a server that waits for a lock keeps a backend for each connection that is dropped. */
#define FIRST_SILENCE_MS 10000
#define LONGEST_SILENCE_MS 600000

/* With NULL, every route that was watched looks for itself, and so learns of an error that concerns it. */
static void
end_wait(Watcher *watcher, Route *routes, const PGresult *names)
{
	for (Route *route = routes; route != NULL; route = route->next_in_pool)
	{
		bool has_work = names == NULL;

		if (!route->is_watched)
			continue;
		route->is_watched = false;
		for (int i = 0; !has_work && i < PQntuples(names); i++)
			has_work = strcmp(PQgetvalue(names, i, 0), route->settings.subscription) == 0;
		if (has_work)
		{
			route->may_have_work = true;
			route->woken_at = now_ms();
			waiter_wake_at(route->waiter, 0);
		}
	}
	watcher->deadline = 0;
	watcher->start_at = now_ms() + GATHER_MS;
}

static void
collect(Watcher *watcher, Route *routes)
{
	PGresult *result;

	session_poll(&watcher->session);
	result = session_collect(&watcher->session);
	if (result != NULL && !(PQresultStatus(result) == PGRES_FATAL_ERROR && result_is_transient(result)))
	{
		watcher->answered_at = now_ms();
		watcher->silences = 0;
	}
	if (result != NULL && PQresultStatus(result) == PGRES_TUPLES_OK)
		end_wait(watcher, routes, result);
	else if (watcher->deadline != 0 && !watcher->session.is_busy)
	{
		end_wait(watcher, routes, NULL);
		watcher->resume_at = now_ms() + ERROR_PAUSE_MS;
	}
	PQclear(result);
}

/* With nothing to watch it still asks once a second, to know that the server answers. */
static void
start_wait(Watcher *watcher, Route *routes)
{
	Waiter *waiter = watcher->session.connection.waiter;
	int64_t now = now_ms();
	StringInfoData names = {0};
	int awaiting = 0;
	int busy = 0;
	int timeout_ms;

	for (const Route *route = routes; route != NULL; route = route->next_in_pool)
	{
		if (source_awaits_work(route))
			awaiting++;
		else if (!route_is_stopping(route) && route->pace.paused_until_ms <= now &&
				 (now - route->leased_at < BUSY_MS || now - route->woken_at < BUSY_MS))
			busy++;
	}
	if (!waiter_is_due(waiter, watcher->resume_at) ||
		(busy > 0 && awaiting > 0 && !waiter_is_due(waiter, watcher->start_at)) ||
		(awaiting == 0 && !waiter_is_due(waiter, watcher->answered_at + LONG_WAIT_MS)))
		return;

	for (Route *route = routes; route != NULL; route = route->next_in_pool)
	{
		route->is_watched = source_awaits_work(route);
		if (route->is_watched)
			text_append_array_element(&names, route->settings.subscription);
	}
	timeout_ms = busy > 0 ? SHORT_WAIT_MS : LONG_WAIT_MS;
	watcher->deadline = now + timeout_ms + backoff_delay(FIRST_SILENCE_MS, LONGEST_SILENCE_MS, watcher->silences + 1);
	if (awaiting == 0)
		session_send(&watcher->session, "SELECT '' WHERE false", 0, NULL);
	else
	{
		char timeout[32];
		const char *const values[] = {names.data, timeout};

		(void) snprintf(timeout, sizeof(timeout), "%d ms", timeout_ms);
		session_send(&watcher->session, "SELECT unnest(outbox.wait_any($1, $2))", lengthof(values), values);
	}
	free(names.data);
}

bool
watcher_run(Watcher *watcher, Route *routes)
{
	Session *session = &watcher->session;

	collect(watcher, routes);
	if (session_is_idle(session))
		start_wait(watcher, routes);
	if (session->is_busy && waiter_is_due(session->connection.waiter, watcher->deadline))
	{
		watcher->silences++;
		return false;
	}
	session_watch(session);
	return true;
}

void
watcher_notify(Watcher *watcher)
{
	if (session_is_idle(&watcher->session))
		waiter_wake_at(watcher->session.connection.waiter, 0);
}
