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

/* Takes over a message of a COPY, which is from malloc() and has a NUL after its length. */
typedef void TakeRow(void *argument, char *row, int length);

typedef struct Session
{
	Database *database;
	Connection connection;
	bool meets_locks; /* a lock timeout is the caller's to log, and no failure of the database */
	bool is_busy;
	PGresult *result;
	TakeRow *take_row;
	void *take_row_argument;
	int failures;	   /* in a row */
	int64_t resume_at; /* the end of the pause after a failure */
} Session;

/* The session gets a waiter of its own, which calls run(). It first connects in session_watch(). */
extern void session_init(Session *session, Database *database, void (*run)(void *owner), void *owner);
extern void session_destroy(Session *session);

/* Drops the connection, and any statement with it. */
extern void session_reconnect(Session *session, const char *reason);

extern bool session_is_idle(const Session *session);

/* Parameters are text, and results binary. */
extern void session_send(Session *session, const char *sql, int count, const char *const *values);

/* Sends a COPY TO STDOUT.  session_collect() passes each row on, but rows count only if the statement ends well. */
extern void session_send_copy(Session *session, const char *sql, TakeRow *take_row, void *argument);

/* Says what to wait for. Call it at the end of run(), and after sending from anywhere else. */
extern void session_watch(Session *session);

/* At the start of run(): reads what has come. */
extern void session_poll(Session *session);

/*
 * The statement's result once it has ended, for the caller to clear, or NULL. An error
 * that is result_is_transient() has been logged, and the caller may try again after a pause.
 */
extern PGresult *session_collect(Session *session);

#endif
