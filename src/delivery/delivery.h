/*
 * delivery.h
 *	  Finding a delivery, leased or consumed, and answering for its events.
 */
#ifndef OUTBOX_DELIVERY_H
#define OUTBOX_DELIVERY_H

#include "delivery/hand_back.h"

typedef struct Delivery
{
	const pg_uuid_t *id;
	const Subscription *subscription;
	bool is_lease;
	bool finished;
	Lease *lease; /* locked; NULL unless it is a lease that is still stored */

	/* Its items are those from first up to, but not including, end.  A finished one may have none. */
	Batch *batch;
	int first;
	int end;
} Delivery;

/* The subscription of a delivery, or 42704.  With "check", the current user must be one that may consume from it. */
extern Subscription *delivery_subscription(const pg_uuid_t *id, bool check);

/*
 * Finds a delivery and locks it, waiting if need be.  Raises 42704 or OB005.  Given the name of a SQL function, it
 * checks that the current user may call that.  "by_id" says that events will be looked up by their ids.
 */
extern Delivery delivery_open(const pg_uuid_t *id, const char *function, bool by_id);

/* Marks the selected items, which are open, as done. */
extern void delivery_ack(Delivery *delivery, const Selection *selection);

/* Calls hand_back(), which adds to the selection, and stores the outcome. */
extern void delivery_hand_back(Delivery *delivery, Selection *selection, HandBack how);

/* As much of a failure's message as is kept. */
extern const text *clip_error(const char *message, int length);

#endif
