/*
 * lane.h
 *	  The state of one lane of a subscription.
 *
 * The lane's lock covers its row and its rows in outbox.parked and outbox.delayed.  It does not cover its leases.
 * Whoever takes it shares the subscription's lock first.
 */
#ifndef OUTBOX_LANE_H
#define OUTBOX_LANE_H

#include "delivery/subscription.h"
#include "utils/uuid.h"

#define HELD_BUCKETS 128

typedef struct EventRef
{
	int64 position;
	int64 key_hash;
} EventRef;

typedef struct EventRefs
{
	EventRef *items;
	int count;
	int capacity;
} EventRefs;

/* A place in an index on (due_at, position).  No live row comes before it, so a search starts past the dead ones. */
typedef struct DueMark
{
	TimestampTz at; /* DT_NOEND if there are no rows */
	int64 position;
} DueMark;

/* Release 0.1.0 kept a lane's one lease in its row.  lease.c moves it out. */
typedef struct InlineLease
{
	pg_uuid_t id;
	TimestampTz until;
	int32 batch_limit;
	int64 *positions;
	int count;
	int32 *marks; /* attempts * ITEM_STATES + state; NULL if all are 0 */
	int nmarks;
} InlineLease;

typedef struct Lane
{
	const Subscription *subscription;
	int32 number;
	int64 revision;
	ItemPointerData tid;
	Snapshot snapshot;		/* that it was read under */
	TransactionId writer;	/* of this revision; frozen if it is visible to all */
	Snapshot work_snapshot; /* if set, an answer to a lease counts only once this shows it */
	bool is_foreign;		/* a restore brought it here from another subscription */
	bool changed;			/* it must be saved */

	Cursor cursor;
	int64 former_through;	 /* up to here, former cursors and discarded events apply too; 0 for none */
	TimestampTz last_active; /* DT_NOBEGIN for never */
	int64 retry_debt;		 /* fresh events that must be handed out before retries come first again */

	/* Events that the cursor passed because their key was in a lease, in the order of passing. */
	EventRefs waiting;

	/* Kept by parked.c, so that a read rarely has to search that table. */
	EventRefs heads; /* the first rows of the queues that wait for nothing but their key */
	DueMark next_parked;
	int32 *held; /* HELD_BUCKETS counts of rows in queues; NULL if all are zero */

	/* Loaded by discarded.c when it needs them. */
	struct Discarded *discarded;

	/* Kept by delayed.c. */
	DueMark next_delayed;

	/* The leases that may hold keys of this lane, by delivery_id_shorten().  Some have ended since. */
	int64 *leases;
	int nleases;
	int lease_capacity;
	InlineLease *inline_lease; /* or NULL */
} Lane;

/* Changes to a lane that was read without its lock stay in memory.  That is how peek and wait try a read out. */
#define lane_is_dry_run(lane) ((lane)->snapshot->snapshot_type != SNAPSHOT_SELF)

#define lane_of_hash(subscription, key_hash) ((int32) ((uint32) (key_hash) % (uint32) (subscription)->nlanes))

/* The lanes of one subscription that a call has locked.  It changes them in memory, and saves them at its end. */
typedef struct LaneSet
{
	const Subscription *subscription;
	Lane **lanes; /* by number; NULL for one that it has not locked */
} LaneSet;

extern void event_refs_append(EventRefs *refs, int64 position, uint32 key_hash);

/* Moves the mark back to a new row, if that comes before it. */
extern void due_mark_lower(DueMark *mark, TimestampTz at, int64 position);

/*
 * Starts a scan of an index on (subscription, lane, due_at, position), and finds the lane's first row at or after the
 * mark whose time is not infinity.  The caller ends the scan.
 */
extern bool lane_scan_due(const Lane *lane, DueMark mark, StoreScan *scan, Store *store, int index);

/*
 * The lane's lock, for a call that takes events.  A consumer keeps it while it works, and so takes it in a mode of its
 * own.  This waits up to that long for any holder but a consumer, since those are about to commit.
 */
extern bool lane_try_lock(int32 subscription, int32 number, bool consumes, int patience_ms);
extern void lane_unlock(int32 subscription, int32 number, bool consumes);
extern bool lane_has_other_consumer(int32 subscription, int32 number);

/* Under the lock, use SnapshotSelf.  Raises 42704 if the subscription has gone. */
extern Lane *lane_read(const Subscription *subscription, int32 number, Snapshot snapshot);

/* Has another transaction changed the lane since that snapshot was taken? */
extern bool lane_is_newer_than(const Lane *lane, Snapshot snapshot);

/* Raises 55000 for a lane that is foreign. */
extern void lane_require_own(const Lane *lane);

/* Raises 55000 if the lane was never saved since it was made, and a restore may have meant another to be there. */
extern void lane_require_not_displaced(const Lane *lane);

/* The highest position at or below which the cursor has nothing left to read. */
extern int64 lane_read_through(const Lane *lane);

/* A lane that is not stored yet.  Its first revision follows the one given, which is 0 for a new subscription. */
extern Lane *lane_make(const Subscription *subscription, int32 number, Cursor cursor, int64 revision);

extern void lane_add_lease(Lane *lane, int64 short_id);

/* Writes the next revision. */
extern void lane_save(Lane *lane);
extern void lane_delete(Lane *lane);

extern LaneSet lane_set_empty(const Subscription *subscription);

/* Every lane, for a command that has excluded the workers. */
extern LaneSet lane_set_all(const Subscription *subscription);

/* Locks and reads the lane unless the set has it.  Without "wait", NULL if it is busy. */
extern Lane *lane_set_get(LaneSet *set, int32 number, bool wait);

/* Saves those that have changed. */
extern void lane_set_save(const LaneSet *set);

#endif
