/*
 * obstacle.c
 *	  The states of a database in which maintenance must leave it alone.
 *
 * Half-loaded tables must not be purged or have their timers fired.  A restore
 * gives itself away in two ways.  A session that restores the extension or its
 * data takes a lock, and keeps it until it disconnects; obstacle.sql says how a
 * dump of data comes to do that.  A parallel pg_restore creates the extension in
 * one session and loads it in others, and meanwhile is known by its
 * application_name.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "commands/trigger.h"
#include "core/access.h"
#include "core/lock.h"
#include "core/sql.h"
#include "core/task.h"
#include "core/test_database.h"
#include "core/testing.h"
#include "core/version.h"
#include "maintenance/obstacle.h"
#include "replication/logicalworker.h"
#include "utils/rls.h"

/* What takes a query to find out is believed for this long.  Neither a restore nor a subscription starts faster. */
#define TRUST_MS 50

static uint64
restore_lock_id(void)
{
	return lock_id(cstring_to_text("restore"), NULL);
}

/* This mode conflicts with the workers' ShareLock, and not with itself. */
static void
hold_off_worker(void)
{
	lock_acquire_for_session(LOCK_SPACE_MAINTENANCE, restore_lock_id(), RowExclusiveLock);
}

bool
restore_holds_off_worker(void)
{
	if (!lock_try(LOCK_SPACE_MAINTENANCE, restore_lock_id(), ShareLock))
		return true;
	lock_release(LOCK_SPACE_MAINTENANCE, restore_lock_id(), ShareLock);
	return false;
}

/* The install script calls this.  Of the settings with which every dump begins, such a script leaves only this one. */
PG_FUNCTION_INFO_V1(outbox_announce);
Datum
outbox_announce(PG_FUNCTION_ARGS)
{
	if (!row_security)
		hold_off_worker();
	task_wake(WORK_ROUTINE, DUE_NOW);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_hold_off_worker);
Datum
outbox_hold_off_worker(PG_FUNCTION_ARGS)
{
	/* A restore is welcome even while the extension waits for its update, which access_require() would refuse. */
	if (!access_has(CAP_ADMIN, NULL))
		access_require(CAP_ADMIN, NULL);
	hold_off_worker();

	/* A worker that is asleep must meet the lock and leave, for its successor will look for the restored work. */
	task_wake(WORK_GLOBAL, DUE_NOW);
	PG_RETURN_BOOL(true);
}

/* A row about the publisher's server would be wrong here, and could collide with this server's own. */
PG_FUNCTION_INFO_V1(outbox_skip_replicated_row);
Datum
outbox_skip_replicated_row(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._skip_replicated_row() must be called as a row trigger")));
	if (IsLogicalWorker())
		return PointerGetDatum(NULL);
	return PointerGetDatum(TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple : trigger->tg_trigtuple);
}

bool
extension_exists(void)
{
	return OidIsValid(get_extension_oid("outbox", true));
}

static bool
is_subscriber(void)
{
	return !TEST_DISABLED("subscriber_guard") && sql_run("SELECT FROM outbox._replicated_table LIMIT 1")->count > 0;
}

/* Where the extension was in use before, pg_restore may be bringing back something else, and sagas must not wait. */
static bool
pg_restore_is_loading(void)
{
	return sql_run("SELECT FROM pg_stat_get_activity(NULL) WHERE datid = $1 AND application_name = 'pg_restore'",
				   SQL_OID(MyDatabaseId))
				   ->count > 0 &&
		   sql_run("SELECT FROM outbox.maintenance_heartbeat WHERE in_use")->count == 0;
}

Obstacle
obstacle_find(bool for_worker)
{
	static TimestampTz clear_at = 0;
	bool guard_restore = for_worker && !TEST_DISABLED("restore_guard");
	TimestampTz now = GetCurrentTimestamp();

	if (!extension_is_updated())
		return extension_exists() ? OBSTACLE_NOT_UPDATED : OBSTACLE_NO_EXTENSION;
	if (for_worker && database_is_for_tests())
		return OBSTACLE_TESTING;
	if (guard_restore && !lock_try(LOCK_SPACE_MAINTENANCE, restore_lock_id(), ShareLock))
		return OBSTACLE_RESTORE;

	if (now >= clear_at && !TimestampDifferenceExceeds(clear_at, now, TRUST_MS))
		return OBSTACLE_NONE;
	if (is_subscriber())
		return OBSTACLE_SUBSCRIBER;
	if (guard_restore && pg_restore_is_loading())
		return OBSTACLE_RESTORE;
	clear_at = now;
	return OBSTACLE_NONE;
}
