/*
 * watcher.h
 *	  One connection that waits for work on behalf of all the routes of a database.
 */
#ifndef RELAY_WATCHER_H
#define RELAY_WATCHER_H

#include "relay/route.h"
#include "relay/session.h"

/* Times are now_ms(). */
typedef struct Watcher
{
	Session session;
	int64_t start_at;  /* unless every route is ready to be watched before then */
	int64_t resume_at; /* after an error */
	int64_t answered_at;
	int64_t deadline; /* of the statement that is running */
	int silences;	  /* deadlines missed in a row */
} Watcher;

/*
 * The body of its session's run(). It sets may_have_work on the routes, which
 * are linked by next_in_pool, and wakes them. Returns false if the server has
 * stopped answering, and every connection to it is best dropped.
 */
extern bool watcher_run(Watcher *watcher, Route *routes);

/* A route has begun to await work, and is not being watched. */
extern void watcher_notify(Watcher *watcher);

#endif
