/*
 * outgoing.h
 *	  A batch while it is being filled, and its rows of type outbox.message.
 */
#ifndef OUTBOX_OUTGOING_H
#define OUTBOX_OUTGOING_H

#include "delivery/batch.h"
#include "events/log.h"

typedef struct Outgoing
{
	/* Set these, and zero the rest. */
	int max_events;
	Tuplestorestate *messages; /* NULL to make no rows */
	TupleDesc message_type;
	const pg_uuid_t *delivery_id; /* NULL if nothing is taken */

	/* Set this before the first event, if events may come out of order. */
	bool sorts;

	Batch batch;
	bool full;
	int32 batch_limit; /* not 0 if its events were in an expired lease; such events keep to themselves */
	Size bytes;
	HeapTuple *rows;
	int row_capacity;
} Outgoing;

/* Adds the event, unless the batch is full or cannot have an event with that batch_limit. */
extern bool outgoing_add(Outgoing *outgoing, const EventRow *event, BatchItem item, int32 batch_limit);

/* Puts the batch in publish order, except that no event goes ahead of an earlier one of its key. */
extern void outgoing_finish(Outgoing *outgoing);

#endif
