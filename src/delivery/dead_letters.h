/*
 * dead_letters.h
 *	  Operator commands for dead letters.
 */
#ifndef OUTBOX_DEAD_LETTERS_H
#define OUTBOX_DEAD_LETTERS_H

#include "delivery/subscription.h"

/* Lets the keys go on that dead letters hold.  The caller has excluded the workers. */
extern void free_dead_keys(const Subscription *subscription);

#endif
