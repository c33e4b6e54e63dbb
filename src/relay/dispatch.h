/*
 * dispatch.h
 *	  Hands leased events to the sink, and records what it says of them.
 */
#ifndef RELAY_DISPATCH_H
#define RELAY_DISPATCH_H

#include "relay/delivery.h"
#include "relay/options.h"

extern void dispatch_open(const Options *options);

/* Closes the sink, and takes back what it held. May be called again. */
extern void dispatch_close(void);

/* Queues a new delivery's events. */
extern void dispatch_accept(Delivery *delivery);

/* Before and after a sleep. */
extern void dispatch_send(void);
extern void dispatch_collect(void);

/* The end of the pause after an outage; nothing is leased until then. */
extern int64_t dispatch_paused_until(void);

extern int64_t dispatch_confirmed_count(void);

#endif
