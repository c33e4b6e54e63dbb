/*
 * pool.c
 *	  The few connections that all routes of one database share.
 *
 * One waits for work, and one runs --maintain. The others are workers, which
 * run the statements of whichever route is first in line. A further worker
 * connects only when a route has found all the others busy.
 */
#include "postgres_fe.h"

#include "relay/pool.h"

#include "relay/maintain.h"
#include "relay/source.h"
#include "relay/watcher.h"

#define MAX_CONNECTIONS 4
#define READY_MS 5000

typedef struct Worker
{
	Session session;
	Pool *pool;
	Route *route; /* whose statement it runs, or NULL */
} Worker;

struct Pool
{
	Pool *next;
	int users;
	PoolOptions options;
	Database database;
	char *failure;

	Route *routes;
	Route *first_in_line;
	Route *last_in_line;

	Worker workers[MAX_CONNECTIONS - 1];
	int worker_count;
	Watcher watcher;
	Maintainer maintainer;
};

static Pool *pools;

static void run_worker(void *argument);

static void
add_worker(Pool *pool)
{
	Worker *worker = &pool->workers[pool->worker_count++];

	worker->pool = pool;
	session_init(&worker->session, &pool->database, run_worker, worker);
	worker->session.meets_locks = true;
	session_watch(&worker->session);
}

/* Takes over the message. */
static void
fail(Pool *pool, char *message)
{
	if (!pool->options.is_essential)
		log_error("%s", message);
	if (pool->options.is_essential && pool->failure == NULL)
		pool->failure = message;
	else
		free(message);
	waiter_wake_at(pool->options.observer, 0);
}

/* Gives the idle worker the statement of the first route in line that still wants one. */
static void
serve_line(Worker *worker)
{
	Pool *pool = worker->pool;

	while (pool->first_in_line != NULL && worker->route == NULL && session_is_idle(&worker->session))
	{
		Route *route = pool->first_in_line;

		pool->first_in_line = route->next_in_line;
		route->is_in_line = false;
		if (source_send(route, &worker->session))
			worker->route = route;
		else
			waiter_wake_at(route->waiter, 0);
	}
	session_watch(&worker->session);
}

/* NULL says that the statement was lost. */
static void
pass_result(Worker *worker, const PGresult *result)
{
	Route *route = worker->route;
	const char *previous;

	if (route == NULL)
		return;
	previous = log_set_route(route->settings.name);
	source_receive(route, result);
	log_set_route(previous);
	worker->route = NULL;
	waiter_wake_at(route->waiter, 0);
}

static void
run_worker(void *argument)
{
	Worker *worker = argument;
	Pool *pool = worker->pool;
	bool was_reached = pool->database.was_reached;
	PGresult *result;

	session_poll(&worker->session);
	result = session_collect(&worker->session);
	if (!worker->session.is_busy)
		pass_result(worker, result);
	PQclear(result);
	serve_line(worker);

	if (pool->database.refusal != NULL)
		fail(pool, psprintf("could not connect to --database: %s", pool->database.refusal));

	/* The first worker connects alone, so that a role with a low connection limit can still work. */
	if (!was_reached && pool->database.was_reached)
	{
		session_watch(&pool->watcher.session);
		if (pool->options.maintains)
			session_watch(&pool->maintainer.session);
	}
}

static void
run_watcher(void *argument)
{
	static const char reason[] = "the server has stopped answering";
	Pool *pool = argument;

	if (watcher_run(&pool->watcher, pool->routes))
		return;
	session_reconnect(&pool->watcher.session, reason);
	for (int i = 0; i < pool->worker_count; i++)
		session_reconnect(&pool->workers[i].session, reason);
	if (pool->options.maintains)
		session_reconnect(&pool->maintainer.session, reason);
}

static void
run_maintainer(void *argument)
{
	Pool *pool = argument;
	int64_t before = pool->maintainer.maintained_since;
	const char *error = maintainer_run(&pool->maintainer);

	if (error != NULL)
		fail(pool, psprintf("--maintain: %s", error));
	if (!pool->options.drains || pool->maintainer.maintained_since == before)
		return;
	for (Route *route = pool->routes; route != NULL; route = route->next_in_pool)
	{
		route->maintained_since = pool->maintainer.maintained_since;
		waiter_wake_at(route->waiter, 0);
	}
	waiter_wake_at(pool->options.observer, 0);
}

Pool *
pool_acquire(const char *conninfo, const PoolOptions *options)
{
	Pool *pool = pools;

	while (pool != NULL && strcmp(pool->database.conninfo, conninfo) != 0)
		pool = pool->next;
	if (pool == NULL)
	{
		pool = pg_malloc0(sizeof(Pool));
		pool->next = pools;
		pools = pool;
		pool->options = *options;
		pool->database = (Database){.conninfo = pg_strdup(conninfo), .must_be_reachable = options->is_essential};
		pool->maintainer.drains = options->drains;
		session_init(&pool->watcher.session, &pool->database, run_watcher, pool);
		session_init(&pool->maintainer.session, &pool->database, run_maintainer, pool);
		add_worker(pool);
	}
	pool->users++;
	return pool;
}

void
pool_release(Pool *pool)
{
	Pool **link = &pools;

	if (--pool->users > 0)
		return;
	while (*link != pool)
		link = &(*link)->next;
	*link = pool->next;
	for (int i = 0; i < pool->worker_count; i++)
		session_destroy(&pool->workers[i].session);
	session_destroy(&pool->watcher.session);
	session_destroy(&pool->maintainer.session);
	free(pool->database.conninfo);
	free(pool->database.refusal);
	free(pool->failure);
	free(pool);
}

void
pool_add_route(Pool *pool, Route *route)
{
	route->pool = pool;
	route->next_in_pool = pool->routes;
	pool->routes = route;
	route->maintained_since = pool->options.maintains ? 0 : INT64_MAX;
}

void
pool_remove_route(Route *route)
{
	Pool *pool = route->pool;
	Route **link = &pool->routes;

	while (*link != route)
		link = &(*link)->next_in_pool;
	*link = route->next_in_pool;

	for (link = &pool->first_in_line; *link != NULL;)
	{
		if (*link == route)
			*link = route->next_in_line;
		else
		{
			pool->last_in_line = *link;
			link = &(*link)->next_in_line;
		}
	}
	for (int i = 0; i < pool->worker_count; i++)
	{
		if (pool->workers[i].route == route)
			pass_result(&pool->workers[i], NULL);
	}
}

static void
join_line(Pool *pool, Route *route)
{
	int max_workers = MAX_CONNECTIONS - 1 - pool->options.maintains;
	int busy = 0;

	route->is_in_line = true;
	route->next_in_line = NULL;
	if (pool->first_in_line == NULL)
		pool->first_in_line = route;
	else
		pool->last_in_line->next_in_line = route;
	pool->last_in_line = route;

	for (int i = 0; i < pool->worker_count && route->is_in_line; i++)
	{
		if (session_is_idle(&pool->workers[i].session))
			serve_line(&pool->workers[i]);
		busy += pool->workers[i].session.is_busy;
	}
	if (route->is_in_line && busy == pool->worker_count && busy < max_workers)
		add_worker(pool);
}

void
pool_serve(Route *route)
{
	if (route->statement == NULL && !route->is_in_line && source_has_statement(route))
		join_line(route->pool, route);
	if (!route->is_watched && source_awaits_work(route))
		watcher_notify(&route->pool->watcher);
}

const char *
pool_failure(const Pool *pool)
{
	return pool->failure;
}

bool
pool_is_maintained(const Pool *pool)
{
	return pool->maintainer.maintained_since != 0;
}

bool
pools_are_answering(void)
{
	for (const Pool *pool = pools; pool != NULL; pool = pool->next)
	{
		const Watcher *watcher = &pool->watcher;

		if (watcher->session.connection.pg == NULL || watcher->answered_at == 0 ||
			now_ms() - watcher->answered_at > READY_MS)
			return false;
	}
	return true;
}
