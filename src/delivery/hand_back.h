/*
 * hand_back.h
 *	  Returning events from a worker to their lane.
 *
 * The caller holds the lane's lock, and saves the lane afterwards.
 */
#ifndef OUTBOX_HAND_BACK_H
#define OUTBOX_HAND_BACK_H

#include "delivery/lane.h"

#define AFTER_BACKOFF (-1)

/* Why and how events come back.  All zeroes is a release. */
typedef struct HandBack
{
	bool failed;	   /* counts an attempt */
	bool spared;	   /* but makes no dead letter */
	const text *error; /* may be NULL */
	int64 delay;	   /* microseconds, or AFTER_BACKOFF */
	int32 crowd;	   /* the largest batch that they may come in next; 0 for any */
} HandBack;

/*
 * Parks the selected items, which are open, and the open items that follow
 * them in their keys.  It adds those to the selection, and sorts that.
 */
extern void hand_back(Lane *lane, Batch *batch, Selection *selection, const HandBack *how);

/* These end the lane's lease against its worker's will. */
extern void lease_expire(Lane *lane, bool others_wait);
extern void lease_void(Lane *lane);

extern bool lease_was_lost(const pg_uuid_t *delivery_id);

/* A maintenance step. */
extern bool purge_lost_leases(void);

#endif
