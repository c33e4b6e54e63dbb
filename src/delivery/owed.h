/*
 * owed.h
 *	  Whether any subscription is still owed an event.
 */
#ifndef OUTBOX_OWED_H
#define OUTBOX_OWED_H

#include "delivery/subscribers.h"

typedef struct OwedEvents OwedEvents;

/*
 * "subscribers" are all subscriptions, read under a snapshot that is still registered.  The answers stay true only
 * while the caller holds the retention lock, which keeps out what could make an event owed again.
 */
extern OwedEvents *owed_create(Subscribers *subscribers);

/* Is the event unread, leased, waiting, delayed, retrying or dead anywhere?  Ask in rising order of position. */
extern bool owed_by_any(OwedEvents *owed, const EventRow *event);

#endif
