/*
 * subscribe.h
 *	  Creating and resetting subscriptions from inside the extension.
 */
#ifndef OUTBOX_SUBSCRIBE_H
#define OUTBOX_SUBSCRIBE_H

/* Creates one of the extension's own, unless it is there. */
extern void subscribe_internal(const text *name, const text *topic_pattern);

/* Gives every subscription new lanes at the beginning of the log, and nothing leased, parked or delayed. */
extern void subscriptions_reset(void);

#endif
