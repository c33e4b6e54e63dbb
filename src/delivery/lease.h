/*
 * lease.h
 *	  The stored form of a lease.
 *
 * A row of outbox.lease lists the events, and a lock on that row keeps the lease to one transaction at a time.  The
 * answers given so far are in outbox.lease_progress, so that acking one event writes little however long the list is.
 * Neither needs the lane's lock: a reader that misses an ack only takes a key for busy a little longer.
 */
#ifndef OUTBOX_LEASE_H
#define OUTBOX_LEASE_H

#include "delivery/batch.h"
#include "delivery/lane.h"

typedef struct Lease
{
	pg_uuid_t id;
	TimestampTz until;
	int32 batch_limit; /* the size that an earlier expiry narrowed it to, or 0 */
	bool rows_hidden;  /* the query that took it did not return all of its rows */
	bool is_locked;	   /* another transaction was answering it when it was read */
	Batch batch;

	ItemPointerData tid;
	struct LeasePart *parts;
} Lease;

/* One that is finished is left for maintenance if it has items ITEM_BEHIND, so that acking those can be refused. */
#define lease_is_open(lease) batch_has(&(lease)->batch, ITEM_OPEN)

/* Stores a new lease, and lists it in the lane. */
extern void lease_create(Lane *lane, Lease *lease);

/* Reads a lease without locking it, under an MVCC snapshot.  NULL if there is none. */
extern Lease *lease_read(const pg_uuid_t *id, Snapshot snapshot);

/*
 * Locks and reads a lease.  NULL if there is none, or without "wait" if another transaction has it.  With "remember",
 * this backend keeps the batch and its description, so that a worker that acks one event at a time reads each once.
 */
extern Lease *lease_lock(const pg_uuid_t *id, bool wait, bool remember);

/* These need the lock.  Saving stores the items' states, or removes a lease of which nothing need be known any more. */
extern void lease_save(Lease *lease);
extern void lease_remove(Lease *lease);
extern void lease_extend(Lease *lease, TimestampTz until);

/* Makes ack without ids fail for this lease, which the current transaction has taken. */
extern void lease_mark_rows_hidden(const pg_uuid_t *delivery_id);

/* Moves a lease of release 0.1.0, if the lane has one, from its row to outbox.lease.  It needs the lane's lock. */
extern void lease_move_out_of_lane(Lane *lane);

/* The lane's open leases.  It drops the others from the lane's list. */
extern List *leases_of_lane(Lane *lane);

/* The same for several lanes of a subscription, each lease once.  Those that are NULL are left out. */
extern List *leases_of_lanes(Lane *const *lanes, int nlanes);

/* How many leases of the subscription have open events, under an MVCC snapshot. */
extern int leases_count_open(const Subscription *subscription, Snapshot snapshot);

#endif
