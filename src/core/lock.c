/*
 * lock.c
 *	  Locks on things that are not rows.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "core/lock.h"
#include "core/names.h"
#include "storage/lock.h"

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

bool
lock_is_held_by_others(LockSpace space, uint64 id)
{
	LOCKTAG tag = tag_for(space, id);
	int nholders;

	pfree(GetLockConflicts(&tag, ExclusiveLock, &nholders));
	return nholders > 0;
}

void
lock_release(LockSpace space, uint64 id, LOCKMODE mode)
{
	LOCKTAG tag = tag_for(space, id);

	(void) LockRelease(&tag, mode, false);
}
