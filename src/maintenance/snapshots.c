/*
 * snapshots.c
 *	  Finding the transaction that holds vacuum back.
 *
 * This is not in the view itself because pg_stat_activity hides other roles'
 * times from a role that has only the monitor capability.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/sql.h"
#include "maintenance/snapshots.h"

#define DEFAULT_WARNING_MS (60 * 60 * 1000)

static int warning_ms = DEFAULT_WARNING_MS;

void
snapshots_define_settings(void)
{
	DefineCustomIntVariable("outbox.old_snapshot_warning",
							"Age at which outbox.health reports a transaction that holds vacuum back.",
							NULL, &warning_ms, DEFAULT_WARNING_MS, 0, INT_MAX,
							PGC_USERSET, GUC_UNIT_MS, NULL, NULL, NULL);
}

/* A snapshot counts only in this database; a transaction id enters the snapshots of every database. */
PG_FUNCTION_INFO_V1(outbox_old_snapshot);
Datum
outbox_old_snapshot(PG_FUNCTION_ARGS)
{
	SqlResult *oldest;

	access_require(CAP_MONITOR, NULL);
	oldest = sql_run("SELECT holder || ' has been open since ' || since FROM ("
					 " SELECT 'the transaction of process ' || pid, xact_start FROM pg_stat_activity"
					 "  WHERE (backend_xid IS NOT NULL OR (backend_xmin IS NOT NULL AND datname = current_database()))"
					 "  AND backend_type <> 'autovacuum worker' AND pid <> pg_backend_pid()"
					 " UNION ALL SELECT 'prepared transaction ' || quote_literal(gid), prepared FROM pg_prepared_xacts"
					 ") AS held (holder, since) WHERE since <= clock_timestamp() - $1 ORDER BY since LIMIT 1",
					 SQL_DURATION(warning_ms * INT64CONST(1000)));
	if (oldest->count == 0)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(sql_text(oldest, 0, 0));
}
