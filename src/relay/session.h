/*
 * session.h
 *	  A connection to a route's database that runs one statement at a time, and
 *	  comes back by itself when it is lost.
 *
 * Each statement is unnamed and a transaction of its own, so a pooler may give
 * every one of them to another backend. A statement can get lost with its
 * connection: the caller then finds the session no longer busy, with no result.
 */
#ifndef RELAY_SESSION_H
#define RELAY_SESSION_H

#include "relay/connection.h"

/* What the sessions on one database share. */
typedef struct Database
{
	char *conninfo;
	bool was_reached;
	int64_t failure_logged_at; /* 0 while it works */

	/* If this is set, a first connection that fails is not tried again, and leaves its message in "refusal". */
	bool must_be_reachable;
	char *refusal;
} Database;

typedef struct Session
{
	Database *database;
	Connection connection;
	bool is_busy;
	PGresult *result;
	int failures;	   /* in a row */
	int64_t resume_at; /* the end of the pause after a failure */
} Session;

/* The session gets a waiter of its own, which calls run(). It first connects in session_watch(). */
extern void session_init(Session *session, Database *database, void (*run)(void *owner), void *owner);
extern void session_destroy(Session *session);

/* Drops the connection, and any statement with it. */
extern void session_reconnect(Session *session, const char *reason);

extern bool session_is_idle(const Session *session);

/* Parameters are text, and results binary. With "by_row", each row is a result of its own. */
extern void session_send(Session *session, const char *sql, int count, const char *const *values, bool by_row);

/* Says what to wait for. Call it at the end of run(), and after sending from anywhere else. */
extern void session_watch(Session *session);

/* At the start of run(): reads what has come. */
extern void session_poll(Session *session);

/*
 * The next result, for the caller to clear, or NULL. Rows of a statement that
 * was sent "by_row" count only if it then ends well. An error that is
 * result_is_transient() has been logged, and the caller may try again after a pause.
 */
extern PGresult *session_collect(Session *session);

#endif
