/*
 * statement.h
 *	  One kind of statement that a route runs.
 *
 * A route has one statement running at most. Whenever it gets a session, the
 * next one is chosen afresh from its state, and that state changes only when a
 * result arrives. So a statement that is lost is simply chosen again.
 */
#ifndef RELAY_STATEMENT_H
#define RELAY_STATEMENT_H

#include "relay/route.h"
#include "relay/session.h"

/* The delivery that the statement is about, if any, is route->subject. */
typedef struct Statement
{
	void (*send)(Route *route, Session *session);
	void (*succeeded)(Route *route, const PGresult *result);

	/* Sees every error first, and returns whether that settles it. May be NULL. */
	bool (*failed)(Route *route, const PGresult *error);
} Statement;

#define SEND(session, sql, ...) \
	do \
	{ \
		const char *const values[] = {__VA_ARGS__}; \
		session_send(session, sql, lengthof(values), values); \
	} while (0)

#endif
