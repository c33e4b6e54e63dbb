/*
 * consumed.h
 *	  The batches that this transaction has consumed.
 *
 * Their lanes already count them as done, so all that is kept is what a nack
 * would need.  It follows subtransactions, and ends with the transaction.
 */
#ifndef OUTBOX_CONSUMED_H
#define OUTBOX_CONSUMED_H

#include "delivery/batch.h"

typedef struct Consumed
{
	pg_uuid_t delivery_id;

	/* All that the transaction took from the lane, since a key's order runs across deliveries. */
	Batch *batch;

	/* This delivery's items: from first up to, but not including, end. */
	int first;
	int end;
} Consumed;

/* Remembers a copy of the batch. */
extern void consumed_add(int32 subscription, int32 number, const pg_uuid_t *delivery_id, const Batch *batch);

/* False unless this transaction consumed that delivery. */
extern bool consumed_find(const pg_uuid_t *delivery_id, Consumed *consumed);

/* After a seek, a change of lanes or a lease, what was consumed from the lane can no longer be handed back in order. */
extern void consumed_void(int32 subscription, int32 number);
extern bool consumed_is_void(const Consumed *consumed);

#endif
