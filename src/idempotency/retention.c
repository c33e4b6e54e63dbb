/*
 * retention.c
 *	  How long a scope remembers, and what it may have forgotten.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/testing.h"
#include "idempotency/purge.h"
#include "idempotency/retention.h"
#include "utils/inval.h"

#define LONGEST_CLOCK_SKEW USECS_PER_HOUR

/* Within LOCK_SPACE_RETENTION; the event log uses other ids. */
#define KEYS_LOCK UINT64CONST(0x6b657973)

enum
{
	HORIZON_SCOPE,
	HORIZON_ISSUED_AT,
	HORIZON_COLUMNS
};

static TableDef horizon_table = {"horizon", "text timestamptz", {"horizon_pkey"}};

bool
retention_begin_purge(void)
{
	if (!lock_try(LOCK_SPACE_RETENTION, KEYS_LOCK, ExclusiveLock))
		return false;
	/* A change that committed just now sent its invalidation before it let the lock go. */
	AcceptInvalidationMessages();
	return true;
}

TimestampTz
check_issued_at(TimestampTz issued_at, const char *name)
{
	if (TIMESTAMP_NOT_FINITE(issued_at))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be a finite time", name),
				 errhint("Give the time at which the request was first made.")));
	if (issued_at > GetCurrentTimestamp() + LONGEST_CLOCK_SKEW)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s is more than an hour in the future", name),
				 errhint("Check the sender's clock and time zone.")));
	return issued_at;
}

TimestampTz
arg_issued_at(FunctionCallInfo fcinfo, int n, const char *name)
{
	return PG_ARGISNULL(n) ? UNDATED : check_issued_at(PG_GETARG_TIMESTAMPTZ(n), name);
}

void
horizon_check(const text *scope, const text *key, TimestampTz issued_at)
{
	Store horizons;
	StoreScan scan;
	ScanKeyData scan_key;
	bool too_old;

	if (issued_at == UNDATED || TEST_DISABLED("horizon"))
		return;
	store_open(&horizons, &horizon_table, AccessShareLock);
	store_key_text(&scan_key, 0, scope);
	store_scan_begin(&scan, &horizons, 0, NULL, &scan_key, 1);
	too_old = store_scan_next(&scan, ForwardScanDirection) &&
			  issued_at <= DatumGetTimestampTz(scan.values[HORIZON_ISSUED_AT]);
	store_scan_end(&scan);
	store_close(&horizons);

	if (too_old)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PURGED),
				 errmsg("key %s is older than the retention window of scope %s", quoted(key), quoted(scope)),
				 errdetail("Keys issued as late as this one have been purged, so it may be a repeat."),
				 errhint("Find out whether it took effect before sending it as a new request. outbox.set_retention() keeps keys longer.")));
}

void
horizon_raise(const text *scope, TimestampTz issued_at)
{
	if (issued_at != UNDATED)
		sql_run_latest("INSERT INTO outbox.horizon AS h VALUES ($1, $2) "
					   "ON CONFLICT (scope) DO UPDATE SET issued_at = $2 WHERE h.issued_at < $2",
					   SQL_TEXT(scope), SQL_TIME(issued_at));
}

/* Waits for a purge that is under way, holds off the next, and gives the scope's retention so far. */
static int64
begin_change(const text *scope, const char *function)
{
	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	lock_acquire(LOCK_SPACE_RETENTION, KEYS_LOCK, ExclusiveLock);
	AcceptInvalidationMessages();
	return retention_of(scope);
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
	int64 before = begin_change(scope, "set_retention");
	Interval stored = {.day = (int32) (keep / USECS_PER_DAY), .time = keep % USECS_PER_DAY};

	sql_run_latest("INSERT INTO outbox.retention AS r VALUES ($1, $2) "
				   "ON CONFLICT (scope) DO UPDATE SET keep = $2 WHERE r.keep <> $2",
				   SQL_TEXT(scope), sql_pointer_arg(INTERVALOID, &stored));
	end_change(scope, before);

	/* Grants take patterns.  Whoever expects that here would have keys purged early. */
	if (VARSIZE_ANY_EXHDR(scope) > 1 && memchr(VARDATA_ANY(scope), '*', VARSIZE_ANY_EXHDR(scope)) != NULL)
		ereport(WARNING,
				(errmsg("scope %s is taken as a name, not as a pattern", quoted(scope)),
				 errhint("Set the retention of each scope, or of '*' for all that have none of their own.")));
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
