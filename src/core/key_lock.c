/*
 * key_lock.c
 *	  Letting one transaction at a time write the row of a key.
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

	if (TEST_DISABLED("key_locks"))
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

	if (TEST_DISABLED("key_locks"))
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

bool
key_lock_and_read(LockSpace space, uint64 id, KeyProbe probe, void *arg, bool wait)
{
	while (key_lock_acquire(space, id, wait))
	{
		TransactionId writer = probe(arg);

		if (!TransactionIdIsValid(writer))
			return true;

		/* The writer may want this lock again before it ends. */
		key_lock_release(space, id);
		if (!await_writer(writer, wait))
			break;
	}
	return false;
}
