/*
 * orders.h
 *	  What the calls that change a whole subscription share.
 *
 * They lock in this order: the subscription's name, retention, then the lanes
 * by number.
 */
#ifndef OUTBOX_ORDERS_H
#define OUTBOX_ORDERS_H

#include "delivery/lane.h"

/* Checks that the user is an admin who may write, and takes the lock on the name. */
extern void order_begin(const text *subscription, const char *function);

/* Keeps purging out until this transaction, which makes events needed again, has ended. */
extern void hold_off_purging(void);

/* Lets the keys go on that the lane's dead letters hold.  The caller saves the lane. */
extern void free_dead_keys(Lane *lane);

#endif
