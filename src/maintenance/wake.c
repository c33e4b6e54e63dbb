/*
 * wake.c
 *	  Waking maintenance when a transaction that leaves work for it commits.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/sql.h"
#include "maintenance/background.h"
#include "maintenance/wake.h"
#include "utils/memutils.h"

/* Every call counts as routine work.  A backend reports that no more often than this, to stay off a shared lock. */
#define ROUTINE_INTERVAL_MS 1000

/* A prepared transaction is looked for again after a quarter of its age, within these bounds. */
#define SHORTEST_WATCH_MS 20
#define LONGEST_WATCH_MS 2000

/* The prepared transactions of this database at the last look, and when to look again. */
static char *prepared_ids = NULL;
static TimestampTz look_again_at = DT_NOEND;

static bool
is_urgent(const TimestampTz *due)
{
	for (int kind = WORK_ROUTINE + 1; kind < WORK_KINDS; kind++)
	{
		if (due[kind] != DT_NOEND)
			return true;
	}
	return false;
}

static void
post_wakeups(TimestampTz *due, bool prepared)
{
	static TimestampTz reported_at[2];
	bool wrote = TransactionIdIsValid(GetTopTransactionIdIfAny());

	/* A call that only reads leaves nothing to purge.  It only makes sure that the launcher knows the database. */
	if (!wrote)
		due[WORK_ROUTINE] = DT_NOEND;

	if (!is_urgent(due))
	{
		TimestampTz now = GetCurrentStatementStartTimestamp();

		if (now >= reported_at[wrote] && !TimestampDifferenceExceeds(reported_at[wrote], now, ROUTINE_INTERVAL_MS))
			return;
		reported_at[wrote] = now;
	}
	else if (prepared)
		due[WORK_PREPARED] = DUE_NOW;

	if (!RecoveryInProgress() && mailboxes_post(due, worker_enabled && max_workers > 0))
		background_start_launcher();
}

/* By the time of XACT_EVENT_COMMIT other backends see the transaction's rows, and its locks are about to go. */
static void
transaction_ended(XactEvent event, void *arg)
{
	if (!transaction_wakeups.any)
		return;
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		post_wakeups(transaction_wakeups.due, event == XACT_EVENT_PREPARE);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT)
		transaction_wakeups.any = false;
}

void
wake_init(void)
{
	RegisterXactCallback(transaction_ended, NULL);
}

/* COMMIT PREPARED runs no callback, and may come from a backend without this library.  So this task polls. */
static bool
watch_prepared(void)
{
	SqlResult *found = sql_run("SELECT string_agg(transaction::text, ' ' ORDER BY gid), max(prepared)"
							   " FROM pg_prepared_xacts WHERE database = current_database()");
	const char *ids = sql_cstring(found, 0, 0);
	TimestampTz now = GetCurrentTimestamp();
	long pause = TimestampDifferenceMilliseconds(sql_time(found, 0, 1), now) / 4;

	if (prepared_ids != NULL)
	{
		if (ids == NULL || strcmp(ids, prepared_ids) != 0)
		{
			for (int kind = WORK_ROUTINE + 1; kind < WORK_PREPARED; kind++)
				task_wake(kind, DUE_NOW);
		}
		pfree(prepared_ids);
		prepared_ids = NULL;
	}
	look_again_at = DT_NOEND;
	if (ids != NULL)
	{
		prepared_ids = MemoryContextStrdup(TopMemoryContext, ids);
		look_again_at = TimestampTzPlusMilliseconds(now, Min(Max(pause, SHORTEST_WATCH_MS), LONGEST_WATCH_MS));
	}
	return false;
}

static TimestampTz
next_look(void)
{
	return look_again_at;
}

const MaintenanceTask prepared_tasks[] = {
	{.name = "prepared transactions",
	 .run = watch_prepared,
	 .period_ms = SHORTEST_WATCH_MS,
	 .kind = WORK_PREPARED,
	 .next_due = next_look},
	{.name = NULL},
};
