/*
 * purge.c
 *	  Purging a table whose rows are kept for the retention of their scope.
 */
#include "postgres.h"

#include "commands/failure.h"
#include "commands/purge.h"
#include "core/retention.h"
#include "idempotency/retention.h"

#define ROWS_PER_BATCH 1000
#define SCOPES_PER_BATCH 50

static int
purge_scope(const SqlResult *scopes, uint64 row, void *arg)
{
	const ScopePurge *purge = arg;
	const char *prefix = purge->retention_prefix != NULL ? purge->retention_prefix : "";
	int64 retention = retention_of(cstring_to_text(psprintf("%s%s", prefix, sql_cstring(scopes, row, 0))));

	return purge->purge(sql_text(scopes, row, 0), GetCurrentTimestamp() - retention, ROWS_PER_BATCH);
}

static bool
end_pass(ScopePurge *purge)
{
	bool more = purge->needs_another_pass;

	purge->needs_another_pass = false;
	purge->last_scope[0] = '\0';
	return more;
}

bool
purge_by_scope(ScopePurge *purge)
{
	int deleted = 0;

	for (int i = 0; i < SCOPES_PER_BATCH && deleted < ROWS_PER_BATCH; i++)
	{
		SqlResult *next = sql_run(purge->next_scope, SQL_CSTRING(purge->last_scope));
		int count;

		if (sql_isnull(next, 0, 0))
			return end_pass(purge);
		if (i == 0 && !retention_begin_purge())
			return false;
		text_to_cstring_buffer(sql_text(next, 0, 0), purge->last_scope, sizeof(purge->last_scope));
		count = run_each_alone(purge->name, next, purge_scope, purge);
		purge->needs_another_pass |= count == ROWS_PER_BATCH;
		deleted += count;
	}
	return true;
}
