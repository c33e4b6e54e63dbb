/*
 * finished.c
 *	  Purging the global transactions that have finished.
 */
#include "postgres.h"

#include "commands/finished.h"
#include "core/retention.h"

#define RETENTION_SCOPE "outbox.global"
#define PURGE_TASK "global purge"

SqlResult *
global_find_finished(const Protocol *protocol, const char *query, TimestampTz as_of)
{
	return sql_run(query, SQL_TIME(as_of - retention_of(cstring_to_text(RETENTION_SCOPE))),
				   SQL_CSTRING(protocol->name), SQL_CSTRING(PURGE_TASK));
}

static int
delete_transaction(const SqlResult *finished, uint64 row, void *arg)
{
	return (int) sql_run("WITH old AS (SELECT id FROM outbox.global_transaction WHERE id = $1 FOR UPDATE SKIP LOCKED),"
						 " branches AS (DELETE FROM outbox.global_branch WHERE global_id = (TABLE old))"
						 " DELETE FROM outbox.global_transaction WHERE id = (TABLE old)",
						 SQL_UUID(sql_uuid(finished, row, 1)))
		->count;
}

bool
global_delete_finished(const SqlResult *finished)
{
	return run_each_alone(PURGE_TASK, finished, delete_transaction, NULL) > 0;
}
