/*
 * lease_limit.c
 *	  Keeping a subscription within its max_leases.
 *
 * With one lane, the lane's lock makes the count exact.  With several, a transaction in another lane may have opened
 * leases that no snapshot shows yet.  So a transaction shares lock number n for the n-th lease that it opens, and the
 * holders of those locks are counted too.  Lock number 0 lets one backend count at a time, and is never kept.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/lock.h"
#include "core/testing.h"
#include "delivery/lease.h"
#include "delivery/lease_limit.h"
#include "utils/snapmgr.h"

/* They count down from the top of the lanes' numbers. */
static uint64
permit_lock(const Subscription *subscription, int32 n)
{
	return (uint64) subscription->id << 32 | (PG_UINT32_MAX - (uint32) n);
}

static int
count_leases(const Subscription *subscription)
{
	Snapshot snapshot;
	int count = 0;
	int holders = 1;

	/* Before the snapshot, so that a lease that commits meanwhile is counted twice and not missed. */
	for (int32 n = 1; holders > 0; n++)
	{
		holders = lock_count_conflicts(LOCK_SPACE_LANE, permit_lock(subscription, n), ExclusiveLock);
		count += TEST_DISABLED("permits") ? 0 : holders;
	}
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	count += leases_count_open(subscription, snapshot);
	UnregisterSnapshot(snapshot);
	return count;
}

bool
lease_permit_request(LeasePermit *permit, const Lane *lane, int open)
{
	const Subscription *subscription = lane->subscription;
	int32 n = 1;

	if (permit->granted || subscription->max_leases == 0)
		return true;
	if (subscription->nlanes == 1)
		return open < subscription->max_leases;

	lock_acquire(LOCK_SPACE_LANE, permit_lock(subscription, 0), ExclusiveLock);
	permit->granted = count_leases(subscription) < subscription->max_leases;
	if (permit->granted)
	{
		while (n < subscription->max_leases && lock_is_mine(LOCK_SPACE_LANE, permit_lock(subscription, n), ShareLock))
			n++;
		permit->lock = permit_lock(subscription, n);
		lock_acquire(LOCK_SPACE_LANE, permit->lock, ShareLock);
	}
	lock_release(LOCK_SPACE_LANE, permit_lock(subscription, 0), ExclusiveLock);
	return permit->granted;
}

void
lease_permit_return(const LeasePermit *permit)
{
	if (permit->lock != 0)
		lock_release(LOCK_SPACE_LANE, permit->lock, ShareLock);
}
