/*
 * set_retention.c
 *	  The SQL functions that change a scope's retention.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "idempotency/purge.h"
#include "idempotency/retention.h"

/* Waits for a purge that is under way, holds off the next, and gives the scope's retention so far. */
static int64
begin_change(const text *scope, const char *function)
{
	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	retention_begin_change();
	return scope_is_listed(scopes_kept_for_good(), scope) ? LONGEST_DURATION : retention_of(scope);
}

static void
end_change(const text *scope, int64 before)
{
	/* This makes the trigger's invalidation take effect here. */
	CommandCounterIncrement();
	if (retention_of(scope) < before)
		purge_sweep_soon();
}

PG_FUNCTION_INFO_V1(outbox_set_retention);
Datum
outbox_set_retention(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	int64 keep = arg_duration(fcinfo, 1, "keep");
	Interval stored = {.day = (int32) (keep / USECS_PER_DAY), .time = keep % USECS_PER_DAY};
	int64 before;

	/* Grants and event retentions take patterns.  Whoever expects that here would have keys purged early. */
	if (VARSIZE_ANY_EXHDR(scope) > 1 && memchr(VARDATA_ANY(scope), '*', VARSIZE_ANY_EXHDR(scope)) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("scope %s must be a name, not a pattern", quoted(scope)),
				 errhint("Set the retention of each scope, or of '*' for all that have none of their own.")));
	before = begin_change(scope, "set_retention");
	sql_run_latest("INSERT INTO outbox.retention AS r VALUES ($1, $2) "
				   "ON CONFLICT (scope) DO UPDATE SET keep = $2 WHERE r.keep <> $2",
				   SQL_TEXT(scope), sql_pointer_arg(INTERVALOID, &stored));
	end_change(scope, before);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_reset_retention);
Datum
outbox_reset_retention(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	int64 before = begin_change(scope, "reset_retention");

	sql_run_latest("DELETE FROM outbox.retention WHERE scope = $1", SQL_TEXT(scope));
	end_change(scope, before);
	PG_RETURN_VOID();
}
