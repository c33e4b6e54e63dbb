/*
 * parked.h
 *	  Events that a lane's cursor has passed, and that are still owed.
 *
 * The parked events of one key form a queue, of which only the first can fall
 * due.  A key is held for as long as it has a queue.  An event stands outside
 * any queue if it has no key, if its deliver_at has not come, or if it died in
 * a subscription that goes on without it.  An event leaves the table while it
 * is with a worker.
 *
 * All but parked_holds_key() and parked_anywhere() need the lane's lock.
 * They change the Lane, which the caller then saves.
 */
#ifndef OUTBOX_PARKED_H
#define OUTBOX_PARKED_H

#include "delivery/lane.h"

/* The not_before of a dead letter. */
#define DEAD DT_NOEND

typedef struct Parked
{
	int64 position;
	uint32 key_hash;
	const text *held_key;
	TimestampTz not_before;
	int32 attempts;
	int32 crowd;		   /* 0 for any */
	const text *error;	   /* of the last attempt, or NULL */
	TimestampTz failed_at; /* if attempts > 0 */

	/* Set by this module. */
	ItemPointerData tid;
	int64 turn;
	bool waits_turn;
} Parked;

extern bool parked_holds_key(const Lane *lane, const text *key, uint32 key_hash, Snapshot snapshot);

/* Parks an event outside any queue. */
extern void parked_add_loose(Lane *lane, Parked *event);

/* Puts an event at the end of its key's queue.  False, with nothing done, if the key is not held. */
extern bool parked_join_queue(Lane *lane, Parked *event, const text *key);

/* Puts events, in this order, at the front of a key's queue. */
extern void parked_lead_queue(Lane *lane, Parked *events, int count, const text *key);

/* Finds the event that falls due first, and makes lane->next_due exact. */
extern bool parked_first(Lane *lane, Parked *event);

extern bool parked_get(const Lane *lane, int64 position, Parked *event);

/* If it led a queue, the next in line takes over. */
extern void parked_remove(Lane *lane, Parked *event);

/* Makes a dead letter a new event again, in the place that it has. */
extern void parked_revive(Lane *lane, Parked *event, TimestampTz now);

/* In descending order. */
extern int64 *parked_positions(const Lane *lane, bool only_dead, int *count);

/* The lowest position at or above this one that any subscription has parked, or PG_INT64_MAX. */
extern int64 parked_anywhere(int64 position, Snapshot snapshot);

#endif
