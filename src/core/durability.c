/*
 * durability.c
 *	  Making sure that what a backend has seen cannot be taken back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog_internal.h"
#include "core/compat.h"
#include "core/durability.h"
#include "core/testing.h"
#include "pgstat.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"
#include "utils/guc.h"

#define QUICK_POLLS 20
#define QUICK_POLL_US 100
#define LONGEST_POLL_MS 20

void
durability_flush_row(HeapTupleHeader row)
{
	static TransactionId last_flushed = InvalidTransactionId;
	TransactionId xid = HeapTupleHeaderGetRawXmin(row);

	/* The hint is set only once the commit is on disk. */
	if (HeapTupleHeaderXminCommitted(row) || xid == last_flushed || TransactionIdIsCurrentTransactionId(xid) ||
		TEST_DISABLED("flush"))
		return;
	XLogFlush(TransactionIdGetCommitLSN(xid));
	last_flushed = xid;
}

static bool
standbys_have(XLogRecPtr lsn)
{
	bool confirmed;

	if (max_wal_senders == 0 || !compat_sync_standbys_defined())
		return true;
	LWLockAcquire(SyncRepLock, LW_SHARED);
	confirmed = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH] >= lsn;
	LWLockRelease(SyncRepLock);
	return confirmed;
}

/*
 * SyncRepWaitForLSN() would not do: it follows this session's
 * synchronous_commit, and turns a cancel into a warning.
 */
void
durability_await_standbys(void)
{
	XLogRecPtr lsn = compat_flush_lsn();

	if (TEST_DISABLED("standbys"))
		return;
	for (long polls = 0; !standbys_have(lsn); polls++)
	{
		if (polls < QUICK_POLLS)
			pg_usleep(QUICK_POLL_US);
		else
		{
			(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
							 Min(polls - QUICK_POLLS + 1, LONGEST_POLL_MS), WAIT_EVENT_SYNC_REP);
			ResetLatch(MyLatch);
		}
		CHECK_FOR_INTERRUPTS();
	}
}

void
durability_barrier(void)
{
	XLogRecPtr lsn = GetXLogInsertRecPtr();

	/* At the start of a page that points past the header, where nothing is written yet. */
	if (XLogSegmentOffset(lsn, wal_segment_size) == SizeOfXLogLongPHD)
		lsn -= SizeOfXLogLongPHD;
	else if (lsn % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		lsn -= SizeOfXLogShortPHD;
	if (!TEST_DISABLED("flush"))
		XLogFlush(lsn);
	durability_await_standbys();
}

void
durability_commit_synchronously(void)
{
	if (synchronous_commit <= SYNCHRONOUS_COMMIT_LOCAL_FLUSH)
		(void) set_config_option("synchronous_commit", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0,
								 false);
}
