/*
 * dispatch.h
 *	  Hands a route's leased events to its sink.
 */
#ifndef RELAY_DISPATCH_H
#define RELAY_DISPATCH_H

#include "relay/route.h"

/*
 * Queues a new delivery's events. While the route is stalled that takes their
 * history: then it only sets needs_history, and is to be called again with it.
 */
extern void dispatch_accept(Delivery *delivery);

/* Sends what may go now, and lets the sink say what it waits for. */
extern void dispatch_send(Route *route);

#endif
