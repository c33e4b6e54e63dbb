/*
 * session.h
 *	  A connection to --database that runs one statement at a time, and comes
 *	  back by itself when it is lost.
 *
 * Each statement is unnamed and a transaction of its own, so a pooler may give
 * every one of them to another backend. A statement can get lost with its
 * connection: the caller then finds the session idle again, with no result.
 */
#ifndef RELAY_SESSION_H
#define RELAY_SESSION_H

#include "relay/connection.h"

typedef struct Session
{
	Connection connection;
	bool is_busy;
	PGresult *result;
	int failures;	   /* in a row */
	int64_t resume_at; /* the end of the pause after a failure */
} Session;

extern void session_init(Session *session, const char *conninfo);
extern void session_close(Session *session);
extern bool session_is_idle(const Session *session);

/* Parameters are text, and results binary. */
extern void session_send(Session *session, const char *sql, int count, const char *const *values);

/* Before a sleep. */
extern void session_watch(Session *session);

/*
 * After a sleep: the finished statement's result, for the caller to clear, or
 * NULL. Transient errors are dealt with here, and count as a lost statement.
 */
extern PGresult *session_collect(Session *session);

#endif
