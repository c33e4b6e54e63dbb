/*
 * lane.h
 *	  The state of one lane of a subscription.
 *
 * The lane's lock covers its row and its parked events.
 */
#ifndef OUTBOX_LANE_H
#define OUTBOX_LANE_H

#include "delivery/batch.h"
#include "delivery/subscription.h"

#define HELD_BUCKETS 128

typedef struct Lane
{
	const Subscription *subscription;
	int32 number;
	int64 revision;
	ItemPointerData tid;
	bool is_recent; /* above READ COMMITTED: changed since the transaction's snapshot */

	Cursor cursor;
	TimestampTz last_active; /* DT_NOBEGIN for never */

	/* Kept by parked.c, so that a read rarely has to look at that table. */
	TimestampTz next_due; /* DT_NOEND for nothing */
	int64 next_due_position;
	int32 *held; /* HELD_BUCKETS counts; NULL if all are zero */

	/* The lease.  A finished one stays until the next if it has items ITEM_BEHIND. */
	TimestampTz lease_until; /* DT_NOBEGIN unless it is open */
	pg_uuid_t delivery_id;
	int32 crowd;
	Batch leased;
} Lane;

#define lane_is_leased(lane) ((lane)->lease_until != DT_NOBEGIN)

extern bool lane_try_lock(int32 subscription, int32 number);
extern void lane_unlock(int32 subscription, int32 number);
extern bool lane_is_locked_by_others(int32 subscription, int32 number);

/* Under the lock, use SnapshotSelf.  Raises 42704 if the subscription has gone. */
extern Lane *lane_read(const Subscription *subscription, int32 number, Snapshot snapshot);

/* Waits for the lock and reads the lane.  Raises 40001 if it is recent. */
extern Lane *lane_acquire(const Subscription *subscription, int32 number);

/* A change of topics or on_dead takes every lane's lock, so only a reading under that is sure of them. */
extern void lane_refresh_settings(Lane *lane);

extern void lane_create(const Subscription *subscription, int32 number, Cursor cursor);

/* Writes the next revision.  A lease with nothing open is finished by this. */
extern void lane_save(Lane *lane);
extern void lane_delete(Lane *lane);

extern void lane_clear_lease(Lane *lane);

#endif
