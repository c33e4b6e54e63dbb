/*
 * source.h
 *	  A route's side of its subscription: which statement it runs next.
 */
#ifndef RELAY_SOURCE_H
#define RELAY_SOURCE_H

#include "relay/route.h"
#include "relay/session.h"

/* Whether the route, which has no statement running, wants one. If not, its waiter runs when it may. */
extern bool source_has_statement(Route *route);

/* Sends that statement on an idle session. False if the route no longer wants one. */
extern bool source_send(Route *route, Session *session);

/* Takes the result of the route's statement; NULL says that it was lost. */
extern void source_receive(Route *route, const PGresult *result);

/* Whether the route would lease if it knew that there is work. */
extern bool source_awaits_work(const Route *route);

/* Frees the deliveries that nobody has any use for. */
extern void source_tidy(Route *route);

#endif
