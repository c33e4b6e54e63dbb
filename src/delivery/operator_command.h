/*
 * operator_command.h
 *	  What the calls that change a whole subscription share.
 *
 * They lock in this order: the subscription's name, retention, then leases and lanes.
 */
#ifndef OUTBOX_OPERATOR_COMMAND_H
#define OUTBOX_OPERATOR_COMMAND_H

#include "delivery/subscription.h"

/* Checks that the user is an admin who may write, and waits for other commands on that subscription. */
extern void operator_command_begin(const text *subscription, const char *function);

/* Waits for the transactions that have taken or answered its events, and keeps others out until this one ends. */
extern void exclude_workers(const text *subscription);

/* Tells those who wait on the subscription to look at all its lanes again.  Any update of its row does that. */
extern void alert_waiters(const Subscription *subscription);

/* Keeps purging out until this transaction, which makes events needed again, has ended. */
extern void hold_off_purging(void);

/* Has this transaction called that?  One that has erased events has. */
extern bool is_holding_off_purging(void);

/* Keeps purging out too.  It is for a seek, a new subscription or new topics, which can make finished events owed. */
extern void rewind_begin(void);

/* Waits for the other transactions that have called rewind_begin(), and keeps no lock. */
extern void await_rewinds(void);

#endif
