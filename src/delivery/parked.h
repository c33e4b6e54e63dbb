/*
 * parked.h
 *	  The queues of events that wait for longer than a lease: failed, handed back, dead, or held behind those.
 *
 * The parked rows of one key form a queue, and the key is held for as long as it has one.  A row is one event, or a
 * run of events that have no history.  Only the head of a queue can be taken.  A head is found in one of two ways: by
 * its due_at, or through the lane's list of heads if it waits for nothing but its key.
 *
 * A row stands outside any queue if its event has no key, or died in a subscription that goes on without it.  The row
 * of a failed event stays while the event is leased, outside any queue and never due, to keep the error.
 *
 * Those that write need the lane's lock, or do nothing in a dry run.  They change the Lane, which the caller saves.
 */
#ifndef OUTBOX_PARKED_H
#define OUTBOX_PARKED_H

#include "delivery/batch.h"
#include "delivery/lane.h"
#include "utils/timestamp.h"

/* The not_before of a dead letter. */
#define DEAD DT_NOEND

/* The most events in one row. */
#define MAX_RUN 256

/* A head that is free to be taken gets a due_at once the lane's list is this long. */
#define MAX_LISTED_HEADS 256

typedef struct Parked
{
	int64 *positions;
	int count;
	uint32 key_hash;
	const text *held_key;
	TimestampTz not_before;
	int32 attempts;
	int32 batch_limit; /* after an expired lease, the largest batch that it may be in; 0 for any */
	Failure failure;

	/* Set by this module. */
	ItemPointerData tid;
	int64 place;	 /* in its queue, which counts events */
	bool has_due_at; /* meaningless for a dead letter */
} Parked;

#define parked_is_retry(row) ((row)->attempts > 0 || (row)->failure.failed_at != 0)
#define parked_comes_again(row) ((row)->attempts > 0 || (row)->failure.first_failed_at != 0)
#define parked_is_leased(row) ((row)->held_key == NULL && !(row)->has_due_at)

/* May it be a run, or part of one? */
static inline bool
parked_is_plain(const Parked *row, TimestampTz now)
{
	return !parked_comes_again(row) && row->batch_limit == 0 && row->not_before <= now;
}

/* By the hash's high bits, since the keys of one lane have much the same low ones. */
#define held_bucket(key_hash) ((uint32) (key_hash) / (PG_UINT32_MAX / HELD_BUCKETS + 1))

/* If this is false, the key has no queue. */
static inline bool
parked_may_hold(const Lane *lane, uint32 key_hash)
{
	return lane->held != NULL && lane->held[held_bucket(key_hash)] > 0;
}

/* Has the key a queue? */
extern bool parked_holds_key(const Lane *lane, const text *key, uint32 key_hash);

/* The row that begins with that event.  It needs no lock for the row of an event in a lease that the caller has. */
extern bool parked_get(int32 subscription, int64 position, Snapshot snapshot, Parked *row);

/* The row with the earliest due_at.  It makes lane->next_parked exact. */
extern bool parked_first_due(Lane *lane, Parked *row);

/* The row that follows this one, which may have been deleted, in its queue. */
extern bool parked_next_in_queue(const Lane *lane, const Parked *row, Parked *next);

/* Calls "visit" for each of the lane's rows.  It must change none, and the row lasts only for the call. */
extern void parked_walk(const Lane *lane, void (*visit)(const Parked *row, void *arg), void *arg);

/* Parks one event outside any queue. */
extern void parked_add_loose(Lane *lane, Parked *row);

/* Puts a row, which is not stored, at the end of a key's queue, or starts one with it. */
extern void parked_append(Lane *lane, Parked *row, const text *key);

/* Puts rows, in this order, at the front of a key's queue. */
extern void parked_prepend(Lane *lane, Parked *rows, int count, const text *key);

/* Makes a row the head of its queue, now that nothing is before it.  It stores the row if that was deleted. */
extern void parked_make_head(Lane *lane, Parked *row);

/* Gives a head a due_at, to make room on the lane's list.  The caller takes it off that. */
extern void parked_time_head(Lane *lane, Parked *row);

/* Moves a head that is due to the lane's list, because its key is in a lease. */
extern void parked_list_head(Lane *lane, Parked *row);

/* These two leave the queue without a head, if the row was that. */
extern void parked_delete(Lane *lane, Parked *row);
extern void parked_keep_while_leased(Lane *lane, Parked *row);

/* Deletes the row that was kept for a leased event, unless another transaction is doing so.  It needs no lock. */
extern bool parked_try_delete_kept(Parked *row);

/* Deletes that row in any case, and returns what it knew.  It needs the lease's lock alone. */
extern Failure parked_end_lease(int32 subscription, int64 position);

/* Deletes a row anywhere in a queue.  If it was the head, the next takes over. */
extern void parked_remove(Lane *lane, Parked *row);

/* Stores a change to a row's times, attempts or failure, and keeps its place. */
extern void parked_revise(Lane *lane, Parked *row, const Parked *before);

/* Computes the lane's marks and counts afresh from the table, after rows were moved between lanes. */
extern void parked_recount(Lane *lane);

#endif
