/*
 * hand_back.h
 *	  Returning events from a worker to their lanes.
 *
 * A batch comes from one lane, but after a change of lanes its keys may belong to several.  These calls add the lanes
 * that they need to a set, which the caller saves.
 */
#ifndef OUTBOX_HAND_BACK_H
#define OUTBOX_HAND_BACK_H

#include "delivery/lease.h"

#define AFTER_BACKOFF (-1)

/* Why and how events come back.  All zeroes is a plain release. */
typedef struct HandBack
{
	bool failed;			 /* counts an attempt */
	bool by_id;				 /* the worker chose them, so they take their turn with the retries */
	bool spared;			 /* but makes no dead letter */
	TimestampTz given_up_at; /* if not 0, they are dead letters that failed at this time */
	const text *error;		 /* NULL in a release keeps the error that an event has */
	int64 delay;			 /* microseconds, or AFTER_BACKOFF */
	int32 batch_limit;		 /* the largest batch that they may come in next; 0 for any */
} HandBack;

/*
 * Parks the selected items, which are open, and the open items that follow them in their keys.  It adds those to the
 * selection, and sorts that.  It waits for the lanes' locks.
 */
extern void hand_back(LaneSet *lanes, Batch *batch, Selection *selection, const HandBack *how);

/*
 * Hands back the events of a lease whose time is up, and returns the lease as it then is.  Some stay open if it is very
 * large, or if their lanes are locked.  NULL, with nothing done, if it has changed since it was seen, or is locked.
 */
extern Lease *lease_expire(LaneSet *lanes, const Lease *seen);

/* Ends a lease at no attempt, for a command that has excluded the workers. */
extern void lease_void(LaneSet *lanes, const pg_uuid_t *id);

/* Did one of those two take events from it? */
extern bool lease_was_lost(const pg_uuid_t *delivery_id);

/* A maintenance task.  It also removes the finished leases that were kept. */
extern bool purge_lost_leases(void);

#endif
