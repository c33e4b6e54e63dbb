/*
 * tasks.c
 *	  The sagas' share of maintenance, and their purging.
 */
#include "postgres.h"

#include "commands/purge.h"
#include "core/names.h"
#include "core/sql.h"
#include "saga/barrier.h"
#include "saga/runner.h"
#include "saga/tasks.h"

#define LOOK_PERIOD_MS 20
#define PURGE_PERIOD_MS 10000

/* Nothing writes a finished saga, so this needs no saga's lock. */
static int
purge_sagas_named(const text *name, TimestampTz cutoff, int limit)
{
	return (int) sql_run("WITH old (ids) AS (SELECT ARRAY(SELECT id FROM outbox.saga"
						 "  WHERE name = $1 AND finished_at <= $2 ORDER BY finished_at LIMIT $3)),"
						 " steps AS (DELETE FROM outbox.saga_step WHERE saga_id = ANY ((SELECT ids FROM old)::uuid[]))"
						 " DELETE FROM outbox.saga WHERE id = ANY ((SELECT ids FROM old)::uuid[])",
						 SQL_TEXT(name), SQL_TIME(cutoff), SQL_INT4(limit))
		->count;
}

static bool
purge_sagas(void)
{
	static ScopePurge purge = {
		.name = "saga purge",
		.next_scope = "SELECT min(name) FROM outbox.saga_definition WHERE name > $1",
		.retention_prefix = RESERVED_PREFIX "saga.",
		.purge = purge_sagas_named,
	};

	return purge_by_scope(&purge);
}

/* Replies come before timers, so that a command that was answered is not sent again. */
const MaintenanceTask saga_tasks[] = {
	{.name = "saga replies", .run = sagas_apply_replies, .period_ms = LOOK_PERIOD_MS},
	{.name = "sagas due", .run = sagas_run_due, .period_ms = LOOK_PERIOD_MS, .commits = true},
	{.name = "saga purge", .run = purge_sagas, .period_ms = PURGE_PERIOD_MS},
	{.name = "saga barrier purge", .run = saga_barrier_purge, .period_ms = PURGE_PERIOD_MS},
	{.name = NULL},
};
