/*
 * horizon.c
 *	  What the log remembers of the events that were purged from it.
 */
#include "postgres.h"

#include "core/sql.h"
#include "core/store.h"
#include "events/horizon.h"

#define HORIZON_POSITION 1
#define HORIZON_STORED_AT 5

/* Read through the store, since a connection's first publish needs it. */
static TableDef horizon_table = {"event_horizon", "bool int8 _int8 int8 int8 timestamptz", {"event_horizon_pkey"}};

LogHorizon
horizon_read(void)
{
	LogHorizon horizon = {.stored_at = DT_NOBEGIN};
	Store store;
	StoreScan scan;

	store_open(&store, &horizon_table, AccessShareLock);
	store_scan_begin(&scan, &store, 0, NULL, NULL, 0);
	if (store_scan_next(&scan, ForwardScanDirection))
		horizon = (LogHorizon){DatumGetInt64(scan.values[HORIZON_POSITION]),
							   DatumGetTimestampTz(scan.values[HORIZON_STORED_AT])};
	store_scan_end(&scan);
	store_close(&store);
	return horizon;
}

void
log_horizon_raise(const LogHorizon *horizon)
{
	sql_run("INSERT INTO outbox.event_horizon AS known (singleton, high_water, stored_at) VALUES (true, $1, $2)"
			" ON CONFLICT (singleton) DO UPDATE"
			" SET high_water = greatest(known.high_water, $1), stored_at = greatest(known.stored_at, $2)",
			SQL_INT8(horizon->position), SQL_TIME(horizon->stored_at));
}
