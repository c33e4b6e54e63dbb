/*
 * source.h
 *	  The relay's side of a subscription: lease, extend, ack, nack, release.
 */
#ifndef RELAY_SOURCE_H
#define RELAY_SOURCE_H

#include "relay/options.h"

extern void source_open(const Options *relay_options);
extern void source_close(void);

/* Before and after a sleep. */
extern void source_act(void);
extern void source_collect(void);

/* Whether the relay holds a lease, or has asked for one. */
extern bool source_holds_events(void);

/* With --drain: whether nothing is left to do. */
extern bool source_is_drained(void);

#endif
