/*
 * dead_letters.h
 *	  A subscription's dead letters as a whole.
 */
#ifndef OUTBOX_DEAD_LETTERS_H
#define OUTBOX_DEAD_LETTERS_H

#include "core/sql.h"
#include "delivery/subscription.h"

/*
 * Their positions, last first, so that the front of a key's queue stays easy to find.  Only an operator command can end
 * a dead letter, so the lock on the subscription's name keeps the list true.
 */
extern SqlResult *dead_letters_of(const Subscription *subscription);

/* Lets the keys go on that dead letters hold.  The caller has excluded the workers. */
extern void free_dead_keys(const Subscription *subscription);

#endif
