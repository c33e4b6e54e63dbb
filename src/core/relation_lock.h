/*
 * relation_lock.h
 *	  Locking a relation that a transaction uses again and again.
 */
#ifndef OUTBOX_RELATION_LOCK_H
#define OUTBOX_RELATION_LOCK_H

#include "access/xact.h"
#include "core/compat.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"

/* What was last locked for one place in the code.  It starts zeroed. */
typedef struct RelationLock
{
	Oid relation;
	LOCKMODE mode;
	LocalTransactionId transaction;
	SubTransactionId subtransaction;
} RelationLock;

/* As LockRelationOid(), for a lock that is never released early.  A repeat in one subtransaction is almost free. */
static inline void
lock_relation_once(RelationLock *last, Oid relation, LOCKMODE mode)
{
	SubTransactionId subtransaction = GetCurrentSubTransactionId();
	ResourceOwner caller = CurrentResourceOwner;

	if (last->transaction == compat_local_xid() && last->subtransaction == subtransaction &&
		last->relation == relation && last->mode == mode)
		return;

	/* A cursor that owned the lock would lose it if it failed under a later savepoint. */
	CurrentResourceOwner = CurTransactionResourceOwner;
	LockRelationOid(relation, mode);
	CurrentResourceOwner = caller;
	*last = (RelationLock){relation, mode, compat_local_xid(), subtransaction};
}

#endif
