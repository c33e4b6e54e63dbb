/*
 * lock_probe.h
 *	  Asking who holds a lock, and waiting for one with a time limit.
 */
#ifndef OUTBOX_LOCK_PROBE_H
#define OUTBOX_LOCK_PROBE_H

#include "core/lock.h"

/* Waits its turn for at most that long, and says whether it got the lock. */
extern bool lock_acquire_within(LockSpace space, uint64 id, LOCKMODE mode, int milliseconds);

/* How many other transactions hold the lock in a mode that conflicts with this one. */
extern int lock_count_conflicts(LockSpace space, uint64 id, LOCKMODE mode);

/* Does this transaction hold the lock in exactly that mode? */
extern bool lock_is_mine(LockSpace space, uint64 id, LOCKMODE mode);

#endif
