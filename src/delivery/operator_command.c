/*
 * operator_command.c
 *	  What the calls that change a whole subscription share.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/lock.h"
#include "core/sql.h"
#include "core/testing.h"
#include "delivery/operator_command.h"

void
operator_command_begin(const text *subscription, const char *function)
{
	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	lock_acquire(LOCK_SPACE_SUBSCRIPTION, lock_id(subscription, NULL), ExclusiveLock);
}

void
exclude_workers(const text *subscription)
{
	if (!TEST_DISABLED("exclude_workers"))
		lock_acquire(LOCK_SPACE_SUBSCRIPTION, lock_id(subscription, NULL), AccessExclusiveLock);
}

void
alert_waiters(const Subscription *subscription)
{
	sql_run_latest("UPDATE outbox.subscription SET paused = paused WHERE id = $1", SQL_INT4(subscription->id));
}

void
hold_off_purging(void)
{
	if (!TEST_DISABLED("retention_lock"))
		lock_acquire(LOCK_SPACE_RETENTION, 0, RowShareLock);
}

bool
is_holding_off_purging(void)
{
	return lock_is_mine(LOCK_SPACE_RETENTION, 0, RowShareLock);
}

/* This mode conflicts with that of purging and with that of await_rewinds(), but not with itself. */
void
rewind_begin(void)
{
	if (!TEST_DISABLED("retention_lock"))
		lock_acquire(LOCK_SPACE_RETENTION, 0, RowExclusiveLock);
}

void
await_rewinds(void)
{
	lock_acquire(LOCK_SPACE_RETENTION, 0, ShareLock);
	lock_release(LOCK_SPACE_RETENTION, 0, ShareLock);
}
