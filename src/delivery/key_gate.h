/*
 * key_gate.h
 *	  Deciding, during one read of a lane, whether an event's key is free, and storing the event if it is not.
 *
 * A key is busy while a lease has an open event with its hash.  Events of a busy key go on the lane's waiting list,
 * which costs a few bytes each, and every later read tries that list again before the log.  A key that collects many
 * moves to a parked queue, so that the list stays short.  Going by the hash is safe: a collision only makes an event
 * wait for a stranger's lease to end.  A queue goes by the key itself, since it may be held for good.
 */
#ifndef OUTBOX_KEY_GATE_H
#define OUTBOX_KEY_GATE_H

#include "delivery/lane.h"

typedef struct KeyGate
{
	Lane *lane;
	struct busy_hash *busy; /* NULL if no key is */
	HTAB *queues;			/* what this read knows of keys' queues, or NULL */
	MemoryContext memory;	/* of that table */
} KeyGate;

/* Starts with the keys that are open in these leases as busy.  End with key_gate_flush(). */
extern KeyGate key_gate_begin(Lane *lane, const List *leases);

extern bool key_gate_is_busy(const KeyGate *gate, uint32 key_hash);

/* Makes a key busy for the rest of this read. */
extern void key_gate_close(KeyGate *gate, uint32 key_hash);

/* Stores an event whose key is busy.  "event" may be NULL if the caller has not fetched it. */
extern void key_gate_defer(KeyGate *gate, EventRef ref, const EventRow *event);

/* Stores the event and returns true if its key is busy or has a queue. */
extern bool key_gate_stops(KeyGate *gate, const EventRow *event);

/* Says that the whole queue of a key has been taken, which in a dry run the table does not show. */
extern void key_gate_queue_taken(KeyGate *gate, const text *key, uint32 key_hash);

/* Writes the events that were added to queues. */
extern void key_gate_flush(KeyGate *gate);

#endif
