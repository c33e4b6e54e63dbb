/*
 * turn.h
 *	  Taking turns to write the row of a name, without filling the lock table.
 *
 * A writer holds the name's lock only until its row is in.  From then on the
 * row does the lock's work: the next writer finds it with a dirty snapshot,
 * lets the lock go, and waits for the transaction that wrote it.
 */
#ifndef OUTBOX_TURN_H
#define OUTBOX_TURN_H

#include "access/transam.h"
#include "core/lock.h"
#include "utils/resowner.h"
#include "utils/snapshot.h"

/* The lock belongs to the subtransaction, so a later statement can give it up.  False only without "wait". */
extern bool key_lock_acquire(LockSpace space, uint64 id, bool wait);
extern void key_lock_release_as(ResourceOwner owner, LockSpace space, uint64 id);

#define key_lock_release(space, id) key_lock_release_as(CurTransactionResourceOwner, space, id)

/* The other transaction that is inserting or deleting the row that this dirty snapshot just showed, if any. */
static inline TransactionId
row_writer(const SnapshotData *dirty)
{
	return TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
}

/* Waits for that transaction to end.  False only without "wait". */
extern bool await_writer(TransactionId writer, bool wait);

#endif
