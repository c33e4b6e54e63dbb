/*
 * take.h
 *	  Taking the next batch from a subscription.
 */
#ifndef OUTBOX_TAKE_H
#define OUTBOX_TAKE_H

#include "utils/tuplestore.h"
#include "utils/uuid.h"

typedef struct TakeRequest
{
	const text *subscription;
	bool internal; /* it is one of the extension's own */
	int max_events;
	int64 lease;		/* microseconds; 0 consumes the batch in this transaction */
	bool for_statement; /* the calling statement works on the batch, so under that statement's snapshot */

	/* Gets a row of type outbox.message for each event. */
	Tuplestorestate *messages;
	TupleDesc message_type;
} TakeRequest;

/*
 * Takes what is due and free in one lane, and keeps that lane's lock.  False if no
 * lane has such work, or if it ran out of time while passing other events.  The caller has checked the capability.
 */
extern bool take_batch(const TakeRequest *request, pg_uuid_t *delivery_id);

#endif
