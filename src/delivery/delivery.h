/*
 * delivery.h
 *	  Finding a delivery, leased or consumed, in order to change it.
 */
#ifndef OUTBOX_DELIVERY_H
#define OUTBOX_DELIVERY_H

#include "delivery/hand_back.h"

typedef struct Delivery
{
	const pg_uuid_t *id;
	bool is_lease;
	bool finished;
	Lane *lane; /* NULL for a consumed delivery that is finished */

	/* Its items are those from first up to, but not including, end.  A finished one may have none. */
	Batch *batch;
	int first;
	int end;
} Delivery;

/*
 * Locks the delivery's lane, waiting if need be.  Raises 42704 or OB005.  Given
 * the name of a SQL function, it checks that the current user may call that.
 */
extern Delivery delivery_open(const pg_uuid_t *id, const char *function);

/* Saves the lane, or else lets its lock go. */
extern void delivery_close(Delivery *delivery, bool changed);

/* As much of a failure's message as is kept. */
extern const text *clip_error(const char *message, int length);

#endif
