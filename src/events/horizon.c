/*
 * horizon.c
 *	  How far the log has been purged.
 */
#include "postgres.h"

#include "core/sql.h"
#include "core/store.h"
#include "events/horizon.h"

enum
{
	HORIZON_SINGLETON,
	HORIZON_HIGH_WATER,
	HORIZON_PENDING,
	HORIZON_KEPT_FROM,
	HORIZON_REVISIT_FROM,
	HORIZON_STORED_AT,
	HORIZON_COLUMNS
};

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
	{
		horizon.cursor = cursor_decode(scan.values[HORIZON_HIGH_WATER],
									   scan.nulls[HORIZON_PENDING] ? (Datum) 0 : scan.values[HORIZON_PENDING]);
		horizon.kept_from = scan.nulls[HORIZON_KEPT_FROM] ? 0 : DatumGetInt64(scan.values[HORIZON_KEPT_FROM]);
		horizon.revisit_from = scan.nulls[HORIZON_REVISIT_FROM] ? 0 : DatumGetInt64(scan.values[HORIZON_REVISIT_FROM]);
		horizon.stored_at = DatumGetTimestampTz(scan.values[HORIZON_STORED_AT]);
	}
	store_scan_end(&scan);
	store_close(&store);
	return horizon;
}

void
horizon_write(const LogHorizon *horizon)
{
	sql_run("INSERT INTO outbox.event_horizon VALUES (true, $1, $2, nullif($3, 0), nullif($4, 0), $5)"
			" ON CONFLICT (singleton) DO UPDATE SET high_water = $1, pending = $2, kept_from = nullif($3, 0),"
			" revisit_from = nullif($4, 0), stored_at = $5",
			SQL_INT8(horizon->cursor.high_water),
			sql_pointer_arg(INT8ARRAYOID, DatumGetPointer(cursor_encode_pending(&horizon->cursor))),
			SQL_INT8(horizon->kept_from), SQL_INT8(horizon->revisit_from), SQL_TIME(horizon->stored_at));
}
