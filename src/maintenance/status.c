/*
 * status.c
 *	  What maintenance records about itself, for outbox.health.
 *
 * It is kept in tables so that a standby shows it too.  Each statement writes
 * only when it has something new to say.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/sql.h"
#include "maintenance/background.h"
#include "maintenance/obstacle.h"
#include "maintenance/status.h"

/* The record that maintenance runs is renewed no more often than this. */
#define HEARTBEAT_MS 60000
#define HEARTBEAT_PERIOD_MS 10000

/* A missing standby must not stop maintenance over a row that nobody acts on. */
static void
commit_locally(void)
{
	(void) set_config_option("synchronous_commit", "local", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL,
							 true, 0, false);
}

static bool
record_heartbeat(void)
{
	commit_locally();
	sql_run("INSERT INTO outbox.maintenance_heartbeat (at, in_use) SELECT $1, EXISTS (SELECT FROM outbox.saga)"
			"  OR EXISTS (SELECT FROM outbox.global_transaction) OR EXISTS (SELECT FROM outbox.idempotency_key)"
			" WHERE NOT EXISTS (SELECT FROM outbox.maintenance_heartbeat WHERE at > $1 - $2 AND at < $1 + $2)"
			" ON CONFLICT (only_row) DO UPDATE SET at = excluded.at, in_use = excluded.in_use",
			SQL_TIME(GetCurrentTimestamp()), SQL_DURATION(HEARTBEAT_MS * INT64CONST(1000)));
	return false;
}

const MaintenanceTask status_tasks[] = {
	{.name = "heartbeat", .run = record_heartbeat, .period_ms = HEARTBEAT_PERIOD_MS},
	{.name = NULL},
};

bool
status_has_failure(const char *task)
{
	return sql_run("SELECT FROM outbox.maintenance_failure WHERE step = $1", SQL_CSTRING(task))->count > 0;
}

void
status_record_failure(const char *task, const ErrorData *error)
{
	commit_locally();
	sql_run("INSERT INTO outbox.maintenance_failure (step, since, sqlstate, message)"
			" SELECT $1, clock_timestamp(), $2, $3 WHERE NOT EXISTS"
			"  (SELECT FROM outbox.maintenance_failure WHERE step = $1 AND sqlstate = $2 AND message = $3)"
			" ON CONFLICT (step) DO UPDATE SET sqlstate = excluded.sqlstate, message = excluded.message",
			SQL_CSTRING(task), SQL_CSTRING(unpack_sql_state(error->sqlerrcode)), SQL_CSTRING(error->message));
}

void
status_clear_failure(const char *task)
{
	commit_locally();
	sql_run("DELETE FROM outbox.maintenance_failure WHERE step = $1", SQL_CSTRING(task));
}

PG_FUNCTION_INFO_V1(outbox_worker_shortage);
Datum
outbox_worker_shortage(PG_FUNCTION_ARGS)
{
	const char *shortage = worker_shortage();

	access_require(CAP_MONITOR, NULL);
	if (shortage == NULL && restore_holds_off_worker())
		shortage = "a session that has restored a dump is still connected";
	if (shortage == NULL || !worker_enabled || max_workers == 0)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(shortage));
}
