/*
 * worker.c
 *	  The background worker that maintains one database.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/lock.h"
#include "core/sql.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "maintenance/maintain.h"
#include "maintenance/worker.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/rls.h"

/* Between stretches of work it reports statistics and looks whether it should leave. */
#define STRETCH_MS 100

/* Asked to leave, it may go on this long with a backlog. */
#define OVERTIME_MS 1000

/* A parallel pg_restore has no connection for a moment between the schema and the data. */
#define RESTORE_GAP_MS 500

PGDLLEXPORT void outbox_worker_main(Datum slot_number);

static uint64
restore_lock_id(void)
{
	return lock_id(cstring_to_text("restore"), NULL);
}

static void
announce_at_commit(XactEvent event, void *arg)
{
	bool *pending = arg;

	if (event == XACT_EVENT_COMMIT && *pending)
		pg_atomic_fetch_add_u32(&worker_state->installations, 1);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		*pending = false;
}

/* The install script calls this. */
PG_FUNCTION_INFO_V1(outbox_announce);
Datum
outbox_announce(PG_FUNCTION_ARGS)
{
	static bool registered = false;
	static bool pending = false;

	if (worker_state == NULL)
		PG_RETURN_VOID();
	if (!registered)
		RegisterXactCallback(announce_at_commit, &pending);
	registered = pending = true;

	/* Every script of pg_dump's turns row_security off, and hardly anything else does. */
	if (!row_security)
		lock_acquire_for_session(LOCK_SPACE_MAINTENANCE, restore_lock_id(), ShareLock);
	PG_RETURN_VOID();
}

static bool
restore_is_connected(void)
{
	bool connected;

	StartTransactionCommand();
	connected = !lock_try(LOCK_SPACE_MAINTENANCE, restore_lock_id(), ExclusiveLock) ||
				sql_run("SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pg_restore'")->count > 0;
	CommitTransactionCommand();
	return connected;
}

/*
 * Half-loaded tables must not be purged or have their timers fired.  A dump
 * carries no heartbeat, so a database that has one is past its restore.
 */
static bool
restore_is_running(void)
{
	int64 deadline = monotonic_ms() + RESTORE_GAP_MS;
	bool was_maintained;

	StartTransactionCommand();
	was_maintained = sql_run("SELECT FROM outbox.maintenance_heartbeat")->count > 0;
	CommitTransactionCommand();
	if (was_maintained || TEST_DISABLED("restore_guard"))
		return false;

	while (!restore_is_connected())
	{
		if (monotonic_ms() >= deadline)
			return false;
		pause_for(STRETCH_MS);
	}
	return true;
}

static Oid
find_extension(void)
{
	Oid extension;

	StartTransactionCommand();
	extension = extension_oid();
	CommitTransactionCommand();
	return extension;
}

/* Returns whether work was left. */
static bool
work_a_stretch(Schedule *schedule)
{
	bool more;

	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, "CALL outbox.maintain()");
	StartTransactionCommand();
	procedure_begin(NULL, "maintain");
	more = schedule_run_for(schedule, STRETCH_MS);
	procedure_end();
	CommitTransactionCommand();

	/* Nothing else would tell autovacuum of the rows that were purged. */
	pgstat_report_stat(false);
	return more;
}

static WorkerOutcome
maintain_database(WorkerSlot *slot)
{
	Oid extension = find_extension();
	Schedule *schedule;
	int64 wanted_at = monotonic_ms();

	if (!OidIsValid(extension) || !worker_enabled || DefaultXactReadOnly)
		return WORKER_NOT_NEEDED;
	if (restore_is_running())
		return WORKER_TOO_EARLY;

	MemoryContextSwitchTo(TopMemoryContext);
	schedule = schedule_create();
	while (find_extension() == extension)
	{
		bool more = work_a_stretch(schedule);

		if (pg_atomic_read_u32(&slot->leave) == 0)
			wanted_at = monotonic_ms();
		else if (!more || monotonic_ms() - wanted_at >= OVERTIME_MS)
			break;
	}
	return WORKER_LEFT;
}

/* An error ends the process, and the launcher starts another. */
void
outbox_worker_main(Datum slot_number)
{
	WorkerSlot *slot = &worker_state->slots[DatumGetInt32(slot_number)];

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(slot->database, InvalidOid, 0);
	pgstat_report_appname(MyBgworkerEntry->bgw_type);
	slot->outcome = maintain_database(slot);
}
