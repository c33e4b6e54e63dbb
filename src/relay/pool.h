/*
 * pool.h
 *	  The few connections that all routes of one database share.
 */
#ifndef RELAY_POOL_H
#define RELAY_POOL_H

#include "relay/route.h"

typedef struct Pool Pool;

typedef struct PoolOptions
{
	bool maintains;
	bool drains;
	Waiter *observer; /* is woken when pool_failure() or pool_is_maintained() may have changed */

	/* The relay has no other database, so it had better end than wait for one that is set up wrongly. */
	bool is_essential;
} PoolOptions;

/* The pool for this database; a new one begins to connect. Each call needs a pool_release(). */
extern Pool *pool_acquire(const char *conninfo, const PoolOptions *options);
extern void pool_release(Pool *pool);

/* A route that leaves loses the statement that it has running. */
extern void pool_add_route(Pool *pool, Route *route);
extern void pool_remove_route(Route *route);

/* Sends the route's next statement, now or when a connection is free, or has the route watched for work. */
extern void pool_serve(Route *route);

/* For an essential pool: why it cannot go on, or NULL. */
extern const char *pool_failure(const Pool *pool);

/* Whether a round of --maintain has finished. */
extern bool pool_is_maintained(const Pool *pool);

/* Whether every database has answered within the last few seconds. */
extern bool pools_are_answering(void);

#endif
