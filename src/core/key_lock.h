/*
 * key_lock.h
 *	  Letting one transaction at a time write the row of a key.
 *
 * A row lock cannot protect a row that does not exist yet, and a heavyweight
 * lock that is kept until commit would fill the lock table in a bulk load.  So
 * a writer holds the key's heavyweight lock only until its row is written.
 * From then on the uncommitted row keeps others out: the next writer finds it
 * with a dirty snapshot, releases the lock, and waits for that transaction.
 */
#ifndef OUTBOX_KEY_LOCK_H
#define OUTBOX_KEY_LOCK_H

#include "access/transam.h"
#include "core/lock.h"
#include "utils/resowner.h"
#include "utils/snapshot.h"

/*
 * Reads the key's rows with a dirty snapshot.  Returns the transaction that
 * must end before the answer can be trusted, or InvalidTransactionId.
 */
typedef TransactionId (*KeyProbe)(void *arg);

/*
 * Locks the key and calls probe(arg), again and again until the probe names no
 * transaction to wait for.  It returns true with the lock held.  Without
 * "wait", it returns false with no lock as soon as it would have to wait.
 */
extern bool key_lock_and_read(LockSpace space, uint64 id, KeyProbe probe, void *arg, bool wait);

/*
 * Takes the lock alone, and is false only without "wait".  The lock belongs to
 * the subtransaction, so a later statement can release it.
 */
extern bool key_lock_acquire(LockSpace space, uint64 id, bool wait);

/* Releases a lock that this resource owner has, or that the current subtransaction has. */
extern void key_lock_release_as(ResourceOwner owner, LockSpace space, uint64 id);

#define key_lock_release(space, id) key_lock_release_as(CurTransactionResourceOwner, space, id)

/* The other transaction that is inserting or deleting the row that this dirty snapshot just showed, if any. */
static inline TransactionId
row_writer(const SnapshotData *dirty)
{
	return TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
}

/* Waits for that transaction to end, and is false only without "wait".  The caller holds no key lock. */
extern bool await_writer(TransactionId writer, bool wait);

#endif
