/*
 * former_lanes.c
 *	  The cursors that a subscription had before its number of lanes changed.
 */
#include "postgres.h"

#include "core/sql.h"
#include "delivery/columns.h"
#include "delivery/former_lanes.h"

enum
{
	FORMER_SUBSCRIPTION,
	FORMER_GENERATION,
	FORMER_NUMBER,
	FORMER_LANES,
	FORMER_HIGH_WATER,
	FORMER_PENDING
};

/* Read through the store, since it must be read under the same snapshot as the lane. */
static TableDef former_table = {"former_lane", "int4 int8 int4 int4 int8 _int8", {"former_lane_pkey"}};

typedef struct Generation
{
	int32 nlanes;
	Cursor cursors[FLEXIBLE_ARRAY_MEMBER];
} Generation;

void
former_lanes_add(const LaneSet *lanes, int64 generation)
{
	const Subscription *subscription = lanes->subscription;

	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		const Cursor *cursor = &lanes->lanes[number]->cursor;

		sql_run("INSERT INTO outbox.former_lane VALUES ($1, $2, $3, $4, $5, $6)",
				SQL_INT4(subscription->id), SQL_INT8(generation), SQL_INT4(number), SQL_INT4(subscription->nlanes),
				SQL_INT8(cursor->high_water),
				sql_pointer_arg(INT8ARRAYOID, DatumGetPointer(cursor_encode_pending(cursor))));
	}
}

void
former_lanes_clear(int32 subscription)
{
	sql_run_latest("DELETE FROM outbox.former_lane WHERE subscription = $1", SQL_INT4(subscription));
	discarded_clear(subscription);
}

static List *
load_generations(int32 subscription, Snapshot snapshot)
{
	List *generations = NIL;
	Generation *generation = NULL;
	ScanKeyData key;
	Store store;
	StoreScan scan;

	store_key_int4(&key, 0, BTEqualStrategyNumber, subscription);
	store_open(&store, &former_table, AccessShareLock);
	store_scan_begin(&scan, &store, 0, snapshot, &key, 1);
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		int32 number = DatumGetInt32(scan.values[FORMER_NUMBER]);

		if (number == 0)
		{
			int32 nlanes = DatumGetInt32(scan.values[FORMER_LANES]);

			generation = palloc0(offsetof(Generation, cursors) + sizeof(Cursor) * nlanes);
			generation->nlanes = nlanes;
			generations = lappend(generations, generation);
		}
		if (generation == NULL || number < 0 || number >= generation->nlanes)
			ereport(ERROR,
					(errcode(ERRCODE_DATA_CORRUPTED),
					 errmsg("table outbox.former_lane has a row for lane %d, which did not exist", number)));
		generation->cursors[number] = cursor_decode(scan.values[FORMER_HIGH_WATER],
													column_or(&scan, FORMER_PENDING, 0));
	}
	store_scan_end(&scan);
	store_close(&store);
	return generations;
}

bool
former_lanes_had_read(const Lane *lane, const EventRow *event)
{
	Subscription *subscription = unconstify(Subscription *, lane->subscription);
	ListCell *cell;

	if (!subscription->has_former_lanes_loaded)
		subscription->former_lanes = load_generations(subscription->id, lane->snapshot);
	subscription->has_former_lanes_loaded = true;
	foreach(cell, subscription->former_lanes)
	{
		const Generation *generation = lfirst(cell);
		const Cursor *cursor = &generation->cursors[event_key_hash(event) % generation->nlanes];

		if (!cursor_covers(cursor, event_position(event), event_leader(event)))
			return true;
	}
	return false;
}
