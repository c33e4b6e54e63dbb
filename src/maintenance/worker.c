/*
 * worker.c
 *	  The background workers that maintain one database.
 *
 * The main worker runs every task but the functions of sagas.  Those are users'
 * code, which may be slow or may end its process, so when some are due it starts
 * a step worker for them.  Only if no process is free does it run them itself.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "core/compat.h"
#include "core/invalidation.h"
#include "core/transaction.h"
#include "maintenance/background.h"
#include "maintenance/schedule.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* A busy worker reports its statistics this often, and an idle one looks for changes to the extension. */
#define SLICE_MS 250

/* How long each stays after the last commit that left work.  The first covers a period of the purges. */
#define LINGER_MS 11000
#define STEP_LINGER_MS 5000

/* When a database gets its next worker, for the purges and the heartbeat, if no call asks for one earlier. */
#define RETURN_MS 45000
#define RETURN_AFTER_RESTORE_MS 1000
#define RETURN_AFTER_OBSTACLE_MS 10000

PGDLLEXPORT void outbox_worker_main(Datum mailbox);
PGDLLEXPORT void outbox_step_worker_main(Datum mailbox);

static ChildWorker step_worker;

/* Dropping the extension and marking the database for tests both invalidate this table. */
static Oid mark_table = InvalidOid;
static bool extension_changed = false;

static void
relation_changed(Oid relation)
{
	if (!OidIsValid(relation) || relation == mark_table)
		extension_changed = true;
}

static void
watch_extension(void)
{
	StartTransactionCommand();
	mark_table = get_relname_relid("testing_mark", get_namespace_oid("outbox", true));
	watch_relations(relation_changed);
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
	while (schedule_run_round(schedule) && !schedule->asked_to_leave && GetCurrentTimestamp() < deadline)
		;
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
		pause_for(TimestampDifferenceMilliseconds(now, Min(next, TimestampTzPlusMilliseconds(now, SLICE_MS))));
		AcceptInvalidationMessages();
	}

	/* Nothing else would tell autovacuum of the rows that were purged. */
	pgstat_report_stat(false);
}

static bool
has_been_quiet(const Schedule *schedule, int milliseconds)
{
	return TimestampDifferenceExceeds(schedule->woken_at, GetCurrentTimestamp(), milliseconds);
}

static bool
start_step_worker(void)
{
	if (step_worker.handle != NULL)
		return true;
	return child_start(&step_worker, STEP_WORKER, MyDatabaseId, MyProc->roleId);
}

static void
stop_step_worker(int code, Datum arg)
{
	if (step_worker.handle == NULL)
		return;
	TerminateBackgroundWorker(step_worker.handle);
	(void) mailbox_close(step_worker.mailbox);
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
	WorkerReport report;

	watch_extension();
	schedule = schedule_create(
		(ScheduleOptions){.mailbox = mailbox, .for_worker = true, .delegate_functions = start_step_worker});
	for (;;)
	{
		bool must_leave;

		work_or_sleep(schedule);
		if (child_has_ended(&step_worker, &report))
			schedule_resume_functions(schedule);
		must_leave = schedule->asked_to_leave || extension_changed || schedule->obstacle != OBSTACLE_NONE;

		/* Ending a step worker would cost its step an attempt, so this one stays for as long as that runs. */
		if (step_worker.handle == NULL)
		{
			if (must_leave || (schedule_next_work(schedule) == DT_NOEND && has_been_quiet(schedule, LINGER_MS)))
				return time_to_return(schedule);
		}
		else if (must_leave)
		{
			mailbox_ask_to_leave(step_worker.mailbox);
			if (schedule->obstacle != OBSTACLE_NONE)
				pause_for(SLICE_MS);
		}
	}
}

/* An error ends the process, and the launcher starts another. */
void
outbox_worker_main(Datum arg)
{
	MailboxId mailbox = DatumGetUInt32(arg);

	background_connect(mailbox);
	before_shmem_exit(stop_step_worker, (Datum) 0);
	mailbox_sign_off(mailbox, worker_enabled && !DefaultXactReadOnly ? maintain_database(mailbox) : DT_NOEND);
}

/* However it ends, the main worker then looks whether functions are still due. */
void
outbox_step_worker_main(Datum arg)
{
	MailboxId mailbox = DatumGetUInt32(arg);
	Schedule *schedule;

	background_connect(mailbox);
	watch_extension();
	schedule = schedule_create((ScheduleOptions){.mailbox = mailbox, .for_worker = true, .functions_only = true});
	mailbox_put(mailbox, WORK_SAGA_FUNCTIONS, DUE_NOW);
	do
	{
		work_or_sleep(schedule);
		if (schedule->asked_to_leave || extension_changed || schedule->obstacle != OBSTACLE_NONE)
			return;
	} while (!has_been_quiet(schedule, STEP_LINGER_MS) ||
			 schedule_next_work(schedule) < TimestampTzPlusMilliseconds(GetCurrentTimestamp(), STEP_LINGER_MS));
}
