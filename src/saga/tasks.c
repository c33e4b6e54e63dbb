/*
 * tasks.c
 *	  The sagas' share of maintenance, and their purging.
 */
#include "postgres.h"

#include "core/names.h"
#include "core/sql.h"
#include "idempotency/retention.h"
#include "saga/barrier.h"
#include "saga/runner.h"
#include "saga/tasks.h"

#define LOOK_PERIOD_MS 20
#define PURGE_PERIOD_MS 10000
#define PURGE_BATCH 500

#define RETENTION_PREFIX RESERVED_PREFIX "saga."

/* The distinct values of an index's first column, at one probe each. */
#define SELECT_DISTINCT(column, table) \
	"WITH RECURSIVE found (value) AS (SELECT min(" column ") FROM " table \
	" UNION ALL SELECT (SELECT min(" column ") FROM " table " WHERE " column " > value) FROM found WHERE value IS NOT NULL)" \
	" SELECT value FROM found WHERE value IS NOT NULL"

/* Nothing writes a finished saga, so this needs no saga's lock. */
static int
purge_sagas_named(const text *name, int limit)
{
	int64 retention = retention_of(cstring_to_text(psprintf(RETENTION_PREFIX "%s", text_to_cstring(name))));

	return (int) sql_run("WITH old (ids) AS (SELECT ARRAY(SELECT id FROM outbox.saga"
						 "  WHERE name = $1 AND finished_at <= $2 ORDER BY finished_at LIMIT $3)),"
						 " steps AS (DELETE FROM outbox.saga_step WHERE saga_id = ANY ((SELECT ids FROM old)::uuid[]))"
						 " DELETE FROM outbox.saga WHERE id = ANY ((SELECT ids FROM old)::uuid[])",
						 SQL_TEXT(name), SQL_TIME(GetCurrentTimestamp() - retention), SQL_INT4(limit))
		->count;
}

static int
purge_scope(const text *scope, int limit)
{
	return saga_barrier_purge(scope, GetCurrentTimestamp() - retention_of(scope), limit);
}

/* Shares one batch among the names that the query gives.  True if it was used up. */
static bool
purge_each(const char *query, int (*purge)(const text *name, int limit))
{
	SqlResult *names = sql_run(query);
	int left = PURGE_BATCH;

	if (names->count == 0 || !retention_begin_purge())
		return false;
	for (uint64 i = 0; i < names->count && left > 0; i++)
		left -= purge(sql_text(names, i, 0), left);
	return left == 0;
}

static bool
purge_sagas(void)
{
	return purge_each(SELECT_DISTINCT("name", "outbox.saga_definition"), purge_sagas_named);
}

static bool
purge_barriers(void)
{
	return purge_each(SELECT_DISTINCT("scope", "outbox.saga_barrier"), purge_scope);
}

/* Replies come before timers, so that a command that was answered is not sent again. */
const MaintenanceTask saga_tasks[] = {
	{.name = "saga replies", .run = sagas_apply_replies, .period_ms = LOOK_PERIOD_MS},
	{.name = "sagas due", .run = sagas_run_due, .period_ms = LOOK_PERIOD_MS, .commits = true},
	{.name = "saga purge", .run = purge_sagas, .period_ms = PURGE_PERIOD_MS},
	{.name = "saga barrier purge", .run = purge_barriers, .period_ms = PURGE_PERIOD_MS},
	{.name = NULL},
};
