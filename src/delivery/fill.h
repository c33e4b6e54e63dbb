/*
 * fill.h
 *	  Choosing the events of one batch from one lane.
 */
#ifndef OUTBOX_FILL_H
#define OUTBOX_FILL_H

#include "delivery/lane.h"
#include "delivery/outgoing.h"

/* Once a read has skipped this many index entries in a lane, saving its cursor is worth a write. */
#define WORTH_SAVING 1024

typedef struct Fill
{
	/* Set these, and zero the rest. */
	Lane *lane;
	const List *leases; /* whose keys are busy */
	Outgoing *outgoing;
	Snapshot snapshot; /* MVCC, and active or registered */
	LogExtent extent;
	bool for_lease;		  /* otherwise the events are worked on under that snapshot */
	bool committed_only;  /* leave this transaction's own events */
	TimestampTz deadline; /* DT_NOEND for none */
	int64 bound;		  /* on the index entries examined, and on the events passed */

	int64 examined;		/* entries of the log's index */
	int64 passed;		/* events that were stored because they cannot be delivered yet */
	bool stopped_early; /* at the deadline or the bound */
	int64 met_changing; /* how often it had to leave an event that is being amended, withdrawn or erased */
} Fill;

/*
 * Adds to the outgoing batch what is due and free in the lane, and moves the lane past it.  The caller saves the lane
 * if the batch has events or the lane has changed.
 */
extern void fill_batch(Fill *fill);

/* After a dry run: would a real read have returned events, or passed so many that it should be made? */
static inline bool
fill_found_work(const Fill *fill)
{
	return fill->outgoing->batch.count > 0 || fill->stopped_early ||
		   (fill->passed > 0 && fill->examined + fill->passed >= WORTH_SAVING);
}

#endif
