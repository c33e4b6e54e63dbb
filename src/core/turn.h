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
extern bool turn_take(LockSpace space, uint64 id, bool wait);
extern void turn_give_up_as(ResourceOwner owner, LockSpace space, uint64 id);

#define turn_give_up(space, id) turn_give_up_as(CurTransactionResourceOwner, space, id)

/* The other transaction that is inserting or deleting the row that this dirty snapshot just showed, if any. */
static inline TransactionId
turn_writer(const SnapshotData *dirty)
{
	return TransactionIdIsValid(dirty->xmin) ? dirty->xmin : dirty->xmax;
}

/* Waits for that transaction to end.  False only without "wait". */
extern bool turn_await(TransactionId writer, bool wait);

#endif
