/*
 * status.c
 *	  What maintenance records about itself, for outbox.health.
 *
 * It is kept in tables because without preloading there is no shared memory.
 * Each statement writes only when it has something new to say.
 */
#include "postgres.h"

#include "core/sql.h"
#include "maintenance/status.h"

/* A missing standby must not stop maintenance over a row that nobody acts on. */
static void
commit_locally(void)
{
	(void) set_config_option("synchronous_commit", "local", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static bool
record_heartbeat(void)
{
	commit_locally();
	sql_run("INSERT INTO outbox.maintenance_heartbeat (at) SELECT $1"
			" WHERE NOT EXISTS (SELECT FROM outbox.maintenance_heartbeat WHERE at > $1 - $2 AND at < $1 + $2)"
			" ON CONFLICT (only_row) DO UPDATE SET at = excluded.at",
			SQL_TIME(GetCurrentTimestamp()), SQL_DURATION(HEARTBEAT_MS * INT64CONST(1000)));
	return false;
}

const MaintenanceTask status_steps[] = {
	{.name = "heartbeat", .run = record_heartbeat, .period_ms = HEARTBEAT_MS / 4},
	{.name = NULL},
};

void
status_record_failure(const char *step, const ErrorData *error)
{
	commit_locally();
	sql_run("INSERT INTO outbox.maintenance_failure (step, since, sqlstate, message) SELECT $1, clock_timestamp(), $2, $3"
			" WHERE NOT EXISTS (SELECT FROM outbox.maintenance_failure WHERE step = $1 AND sqlstate = $2 AND message = $3)"
			" ON CONFLICT (step) DO UPDATE SET sqlstate = excluded.sqlstate, message = excluded.message",
			SQL_CSTRING(step), SQL_CSTRING(unpack_sql_state(error->sqlerrcode)), SQL_CSTRING(error->message));
}

void
status_clear_failure(const char *step)
{
	commit_locally();
	sql_run("DELETE FROM outbox.maintenance_failure WHERE step = $1", SQL_CSTRING(step));
}
