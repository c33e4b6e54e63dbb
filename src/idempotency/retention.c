/*
 * retention.c
 *	  How long a scope remembers, and what it may have forgotten.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/errors.h"
#include "core/lock.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/testing.h"
#include "core/version.h"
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

List *
scopes_kept_for_good(void)
{
	SqlResult *found;
	List *scopes = NIL;

	if (!extension_is_updated())
		return NIL;
	found = sql_run_latest("SELECT scope FROM outbox._scope_kept_for_good");
	for (uint64 i = 0; i < found->count; i++)
		scopes = lappend(scopes, sql_text(found, i, 0));
	return scopes;
}

bool
scope_is_listed(const List *scopes, const text *scope)
{
	const ListCell *cell;

	foreach(cell, scopes)
	{
		if (text_equal(lfirst(cell), scope))
			return true;
	}
	return false;
}

bool
retention_begin_purge(void)
{
	if (!lock_try(LOCK_SPACE_RETENTION, KEYS_LOCK, ExclusiveLock))
		return false;
	/* A change that committed just now sent its invalidation before it let the lock go. */
	AcceptInvalidationMessages();
	return true;
}

void
retention_begin_change(void)
{
	lock_acquire(LOCK_SPACE_RETENTION, KEYS_LOCK, ExclusiveLock);
	AcceptInvalidationMessages();
}

void
retention_hold_off_purge(void)
{
	lock_acquire(LOCK_SPACE_RETENTION, KEYS_LOCK, ShareLock);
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
	return arg_is_given(fcinfo, n) ? check_issued_at(PG_GETARG_TIMESTAMPTZ(n), name) : UNDATED;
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
				 errhint("Find out whether it took effect before sending it as a new request. "
						 "outbox.set_retention() keeps keys longer.")));
}

void
horizon_raise(const text *scope, TimestampTz issued_at)
{
	if (issued_at != UNDATED)
		sql_run_latest("INSERT INTO outbox.horizon AS h VALUES ($1, $2) "
					   "ON CONFLICT (scope) DO UPDATE SET issued_at = $2 WHERE h.issued_at < $2",
					   SQL_TEXT(scope), SQL_TIME(issued_at));
}
