/*
 * turn.c
 *	  Taking turns to write the row of a name, without filling the lock table.
 */
#include "postgres.h"

#include "core/compat.h"
#include "core/testing.h"
#include "core/key_lock.h"
#include "storage/lmgr.h"

bool
key_lock_acquire(LockSpace space, uint64 id, bool wait)
{
	ResourceOwner caller = CurrentResourceOwner;
	bool taken = true;

	if (TEST_DISABLED("turns"))
		return true;
	CurrentResourceOwner = CurTransactionResourceOwner;
	if (wait)
		lock_acquire(space, id, ExclusiveLock);
	else
		taken = lock_try(space, id, ExclusiveLock);
	CurrentResourceOwner = caller;
	return taken;
}

void
key_lock_release_as(ResourceOwner owner, LockSpace space, uint64 id)
{
	ResourceOwner caller = CurrentResourceOwner;

	if (TEST_DISABLED("turns"))
		return;
	CurrentResourceOwner = owner;
	lock_release(space, id, ExclusiveLock);
	CurrentResourceOwner = caller;
}

bool
await_writer(TransactionId writer, bool wait)
{
	if (!wait)
		return compat_transaction_has_ended(writer);
	XactLockTableWait(writer, NULL, NULL, XLTW_None);
	return true;
}
