/*
 * worker.c
 *	  The background workers that maintain one database.
 *
 * The main worker runs every task but the functions of sagas.  Those are users'
 * code, which may be slow or may end its process, so when some are due it starts
 * step workers for them.  Only if no process is free does it run them itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "core/compat.h"
#include "core/invalidation.h"
#include "core/test_database.h"
#include "core/transaction.h"
#include "core/version.h"
#include "maintenance/background.h"
#include "maintenance/schedule.h"
#include "maintenance/step_workers.h"
#include "pgstat.h"
#include "saga/tasks.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* A busy worker reports its statistics this often, and an idle one looks for changes to the extension. */
#define SLICE_MS 250

/* How long the main worker stays after the last commit that left work.  It covers a period of the purges. */
#define LINGER_MS 11000

/* When a database gets its next worker, for the purges and the heartbeat, if no call asks for one earlier. */
#define RETURN_MS 45000
#define RETURN_AFTER_RESTORE_MS 1000
#define RETURN_AFTER_OBSTACLE_MS 10000

PGDLLEXPORT void outbox_worker_main(Datum arg);
PGDLLEXPORT void outbox_step_worker_main(Datum arg);

/* Dropping the extension and marking the database for tests both invalidate this table. */
static Oid mark_table = InvalidOid;
static bool mark_table_invalidated = false;
static bool extension_changed = false;

static void
relation_changed(Oid relation)
{
	if (!OidIsValid(relation) || relation == mark_table)
		mark_table_invalidated = true;
}

static Oid
find_mark_table(void)
{
	return get_relname_relid("testing_mark", get_namespace_oid("outbox", true));
}

static void
watch_extension(void)
{
	StartTransactionCommand();
	mark_table = find_mark_table();
	watch_relations(relation_changed);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

/* Much DDL in any database of the server invalidates every table, and that is no reason to leave. */
static void
check_extension(void)
{
	StartTransactionCommand();
	mark_table_invalidated = false;
	extension_changed = find_mark_table() != mark_table || (extension_is_updated() && database_is_for_tests());
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

static void
run_rounds(Schedule *schedule)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SLICE_MS);

	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, "CALL outbox.maintain()");
	StartTransactionCommand();
	procedure_begin(NULL, "maintain");
	do
		mailbox_set_busy_since(schedule->options.mailbox, GetCurrentTimestamp());
	while (schedule_run_round(schedule) && !schedule->asked_to_leave && GetCurrentTimestamp() < deadline);
	mailbox_set_busy_since(schedule->options.mailbox, DT_NOEND);
	procedure_end();
	CommitTransactionCommand();
	pgstat_report_activity(STATE_IDLE, NULL);
}

/* Runs the tasks if any is due, and otherwise sleeps a little. */
static void
work_or_sleep(Schedule *schedule)
{
	TimestampTz next = schedule_next_round(schedule);
	TimestampTz now = GetCurrentTimestamp();

	if (next <= now)
		run_rounds(schedule);
	else
	{
		int longest = step_workers_exist() ? STALLED_MS : SLICE_MS;

		pause_for(TimestampDifferenceMilliseconds(now, Min(next, TimestampTzPlusMilliseconds(now, longest))));
		AcceptInvalidationMessages();
	}
	if (mark_table_invalidated && !extension_changed)
		check_extension();

	/* Nothing else would tell autovacuum of the rows that were purged. */
	pgstat_report_stat(false);
}

static bool
has_been_quiet(const Schedule *schedule, int milliseconds)
{
	return TimestampDifferenceExceeds(schedule->woken_at, GetCurrentTimestamp(), milliseconds);
}

static TimestampTz
time_to_return(const Schedule *schedule)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz next_work = schedule_next_work(schedule);

	if (extension_changed)
		return now;
	switch (schedule->obstacle)
	{
		case OBSTACLE_NO_EXTENSION:
		case OBSTACLE_TESTING:
			return DT_NOEND;
		case OBSTACLE_RESTORE:
			return TimestampTzPlusMilliseconds(now, RETURN_AFTER_RESTORE_MS);
		case OBSTACLE_SUBSCRIBER:
		case OBSTACLE_NOT_UPDATED:
			return TimestampTzPlusMilliseconds(now, RETURN_AFTER_OBSTACLE_MS);
		case OBSTACLE_NONE:
			break;
	}
	return Min(next_work, TimestampTzPlusMilliseconds(now, RETURN_MS));
}

/* Returns when the database next needs a worker. */
static TimestampTz
maintain_database(MailboxId mailbox)
{
	Schedule *schedule;

	watch_extension();
	schedule = schedule_create(
		(ScheduleOptions){.mailbox = mailbox, .for_worker = true, .delegate_functions = step_workers_start});
	for (;;)
	{
		bool must_leave;

		work_or_sleep(schedule);
		must_leave = schedule->asked_to_leave || extension_changed || schedule->obstacle != OBSTACLE_NONE;
		step_workers_tend(must_leave);

		/* Ending a step worker would cost its step an attempt, so this one stays for as long as that runs. */
		if (!step_workers_exist())
		{
			schedule_resume_functions(schedule);
			if (must_leave || (schedule_next_work(schedule) == DT_NOEND && has_been_quiet(schedule, LINGER_MS)))
				return time_to_return(schedule);
		}
		else if (schedule->obstacle != OBSTACLE_NONE)
			pause_for(SLICE_MS);
	}
}

/* An error ends the process, and the launcher starts another. */
void
outbox_worker_main(Datum arg)
{
	MailboxId mailbox = DatumGetUInt32(arg);

	background_connect(mailbox);
	before_shmem_exit(step_workers_terminate, (Datum) 0);
	mailbox_sign_off(mailbox, worker_enabled && !DefaultXactReadOnly ? maintain_database(mailbox) : DT_NOEND);
}

/* However the last of them ends, the main worker then looks whether functions are still due. */
void
outbox_step_worker_main(Datum arg)
{
	MailboxId mailbox = DatumGetUInt32(arg);
	Schedule *schedule;

	background_connect(mailbox);
	watch_extension();
	schedule = schedule_create((ScheduleOptions){.mailbox = mailbox, .for_worker = true, .functions_only = true});

	/* When a service that a saga's function needs is down, all the sagas of that name are slow together. */
	sagas_limit_calls((max_step_workers + 1) / 2);
	mailbox_put(mailbox, WORK_SAGA_FUNCTIONS, DUE_NOW);
	do
	{
		work_or_sleep(schedule);
		if (schedule->asked_to_leave || extension_changed || schedule->obstacle != OBSTACLE_NONE)
			return;
	} while (!has_been_quiet(schedule, STEP_LINGER_MS) ||
			 schedule_next_work(schedule) < TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STEP_LINGER_MS));
}
