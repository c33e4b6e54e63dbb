/*
 * early_unlock.c
 *	  Letting go of a lane before its lease's commit is on disk.
 *
 * PostgreSQL flushes a commit before it releases the locks, so the workers of one lane would each wait for a flush of
 * their own.  In the other order they share flushes.  The next worker may then see a lease that a crash can still take
 * back.  That is safe, since its own commit comes later in WAL and cannot reach the disk without the earlier one.
 *
 * A user's writes are never shown early, and neither is anything while there are synchronous standbys.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "core/compat.h"
#include "core/testing.h"
#include "delivery/early_unlock.h"
#include "executor/instrument.h"
#include "replication/walsender.h"
#include "utils/resowner.h"

static enum
{
	NOT_ALLOWED,
	ALLOWED,
	COMMITTING, /* with synchronous_commit off */
	FLUSH_OWED
} stage;

static int64 records_written; /* by this backend, when it was allowed */
static int session_synchronous_commit;

static void
flush_commit(void)
{
	stage = NOT_ALLOWED;
	if (!TEST_DISABLED("lease_flush"))
		XLogFlush(XactLastCommitEnd);
}

static void
transaction_ends(XactEvent event, void *arg)
{
	if (stage == ALLOWED && event == XACT_EVENT_PRE_COMMIT && pgWalUsage.wal_records == records_written &&
		synchronous_commit != SYNCHRONOUS_COMMIT_OFF && (max_wal_senders == 0 || !compat_sync_standbys_defined()))
	{
		session_synchronous_commit = synchronous_commit;
		synchronous_commit = SYNCHRONOUS_COMMIT_OFF;
		stage = COMMITTING;
		return;
	}
	if (stage == COMMITTING)
		synchronous_commit = session_synchronous_commit;
	stage = stage == COMMITTING && event == XACT_EVENT_COMMIT ? FLUSH_OWED : NOT_ALLOWED;

	/* Another library has written since, and its own callback may be about to act on that. */
	if (stage == FLUSH_OWED && pgWalUsage.wal_records > records_written + 1)
		flush_commit();
}

static void
resources_released(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void *arg)
{
	if (stage == FLUSH_OWED && phase == RESOURCE_RELEASE_AFTER_LOCKS)
		flush_commit();
}

void
early_unlock_allow(void)
{
	static bool listening = false;

	if (!listening)
	{
		RegisterXactCallback(transaction_ends, NULL);
		RegisterResourceReleaseCallback(resources_released, NULL);
		listening = true;
	}
	stage = ALLOWED;
	records_written = pgWalUsage.wal_records;
}
