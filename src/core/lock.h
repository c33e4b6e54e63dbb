/*
 * lock.h
 *	  Locks on things that are not rows.
 *
 * They are advisory locks in spaces that pg_advisory_lock() cannot reach, so
 * they show in pg_locks, take part in deadlock detection, follow savepoints
 * and pass to a prepared transaction.  They last until the transaction ends.
 */
#ifndef OUTBOX_LOCK_H
#define OUTBOX_LOCK_H

#include "storage/lockdefs.h"

/* pg_locks.objsubid shows these numbers. */
typedef enum LockSpace
{
	LOCK_SPACE_RETENTION = 20224,
	LOCK_SPACE_SUBSCRIPTION,
	LOCK_SPACE_LANE,
	LOCK_SPACE_KEY,
	LOCK_SPACE_STREAM,
	LOCK_SPACE_BRANCH,
	LOCK_SPACE_SAGA,
	LOCK_SPACE_MAINTENANCE,
	LOCK_SPACE_VERSION
} LockSpace;

/* An id for a name, or for a name and a key.  Never store it: it depends on the platform. */
extern uint64 lock_id(const text *name, const text *key);

extern void lock_acquire(LockSpace space, uint64 id, LOCKMODE mode);
extern bool lock_try(LockSpace space, uint64 id, LOCKMODE mode);

/* Waits its turn for at most that long, and says whether it got the lock. */
extern bool lock_acquire_within(LockSpace space, uint64 id, LOCKMODE mode, int milliseconds);

/* How many other transactions hold the lock in a mode that conflicts with this one. */
extern int lock_count_conflicts(LockSpace space, uint64 id, LOCKMODE mode);

/* Does this transaction hold the lock in exactly that mode? */
extern bool lock_is_mine(LockSpace space, uint64 id, LOCKMODE mode);

/* These last until they are released or the session ends, through commits and errors. */
extern void lock_acquire_for_session(LockSpace space, uint64 id, LOCKMODE mode);
extern bool lock_try_for_session(LockSpace space, uint64 id, LOCKMODE mode);
extern void lock_release_for_session(LockSpace space, uint64 id, LOCKMODE mode);

/* Undoes one acquisition.  The current resource owner must be the one that took it. */
extern void lock_release(LockSpace space, uint64 id, LOCKMODE mode);

#endif
