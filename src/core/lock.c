/*
 * lock.c
 *	  Locks on things that are not rows.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/transaction.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/resowner.h"

static LOCKTAG
tag_for(LockSpace space, uint64 id)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (id >> 32), (uint32) id, space);
	return tag;
}

uint64
lock_id(const text *name, const text *key)
{
	uint64 id = hash_bytes_extended((const unsigned char *) TEXT_BYTES(name), 0);

	return key == NULL ? id : hash_bytes_extended((const unsigned char *) TEXT_BYTES(key), id);
}

void
lock_acquire(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	(void) LockAcquire(&tag, mode, false, false);
}

void
lock_acquire_for_session(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	(void) LockAcquire(&tag, mode, true, false);
}

bool
lock_try_for_session(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	return LockAcquire(&tag, mode, true, true) != LOCKACQUIRE_NOT_AVAIL;
}

void
lock_release_for_session(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	(void) LockRelease(&tag, mode, true);
}

bool
lock_try(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	return LockAcquire(&tag, mode, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

typedef struct TimedLock
{
	LOCKTAG tag;
	LOCKMODE mode;
	int milliseconds;
} TimedLock;

static void
acquire_or_time_out(void *arg)
{
	const TimedLock *lock = arg;

	(void) set_config_option("lock_timeout", psprintf("%d", lock->milliseconds), PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
	(void) LockAcquire(&lock->tag, lock->mode, false, false);

	/* The timer can go off just as the lock is granted, and its error must not come after the subtransaction. */
	CHECK_FOR_INTERRUPTS();
}

bool
lock_acquire_within(LockSpace space, uint64 id, LOCKMODE mode, int milliseconds)
{
	TimedLock lock = {tag_for(space, id), mode, milliseconds};
	ResourceOwner caller = CurrentResourceOwner;
	ErrorData *error = try_in_subtransaction(acquire_or_time_out, &lock);

	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
		error->sqlerrcode != ERRCODE_T_R_DEADLOCK_DETECTED)
		ReThrowError(error);
	if (error != NULL)
		return false;

	/* The subtransaction left the lock to its parent.  The caller must own it, to be able to release it. */
	(void) LockAcquire(&lock.tag, mode, false, false);
	CurrentResourceOwner = CurTransactionResourceOwner;
	(void) LockRelease(&lock.tag, mode, false);
	CurrentResourceOwner = caller;
	return true;
}

int
lock_count_conflicts(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);
	int nholders;

	pfree(GetLockConflicts(&tag, mode, &nholders));
	return nholders;
}

bool
lock_is_mine(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);
	LockAcquireResult result = LockAcquire(&tag, mode, false, true);

	/* LockHeldByMe() has changed its arguments in minor releases. */
	if (result != LOCKACQUIRE_NOT_AVAIL)
		(void) LockRelease(&tag, mode, false);
	return result != LOCKACQUIRE_NOT_AVAIL && result != LOCKACQUIRE_OK;
}

void
lock_release(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	(void) LockRelease(&tag, mode, false);
}
