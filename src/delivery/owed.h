/*
 * owed.h
 *	  Whether any subscription is still owed an event.
 */
#ifndef OUTBOX_OWED_H
#define OUTBOX_OWED_H

#include "events/log.h"
#include "utils/snapshot.h"

typedef struct OwedEvents OwedEvents;

/*
 * Reads every subscription's state under one registered MVCC snapshot, into the current memory context.  The answers
 * stay true only while the caller holds the retention lock, which keeps out what could make an event owed again.
 */
extern OwedEvents *owed_load(Snapshot snapshot);

/* Is the event unread, leased, waiting, delayed, retrying or dead anywhere?  Ask in rising order of position. */
extern bool owed_by_any(OwedEvents *owed, const EventRow *event);

#endif
