/*
 * discarded.c
 *	  Events that an operator gave up before a lane's cursor had reached them.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "core/sql.h"
#include "delivery/discarded.h"

#define DISCARDED_POSITION 1

/* Read through the store, since it must be read under the same snapshot as the lane. */
static TableDef discarded_table = {"discarded", "int4 int8", {"discarded_pkey"}};

struct Discarded
{
	int64 *positions; /* in rising order */
	int count;
	int capacity;
};

void
discarded_add(Lane *lane, int64 position)
{
	sql_run("INSERT INTO outbox.discarded VALUES ($1, $2)", SQL_INT4(lane->subscription->id), SQL_INT8(position));
	lane->former_through = Max(lane->former_through, position);
	lane->discarded = NULL;
	lane->changed = true;
}

static struct Discarded *
load(const Lane *lane)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(unconstify(Lane *, lane)));
	struct Discarded *list = palloc0(sizeof(struct Discarded));
	ScanKeyData keys[2];
	Store store;
	StoreScan scan;

	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int8(&keys[1], 1, BTGreaterStrategyNumber, lane_read_through(lane));
	store_open(&store, &discarded_table, AccessShareLock);
	store_scan_begin(&scan, &store, 0, lane->snapshot, keys, lengthof(keys));
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		list->positions = array_make_room(list->positions, list->count, &list->capacity, sizeof(int64));
		list->positions[list->count++] = DatumGetInt64(scan.values[DISCARDED_POSITION]);
	}
	store_scan_end(&scan);
	store_close(&store);
	MemoryContextSwitchTo(caller);
	return list;
}

static int
compare_positions(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

bool
discarded_has(const Lane *lane, int64 position)
{
	const struct Discarded *list = lane->discarded;

	if (list == NULL)
		list = unconstify(Lane *, lane)->discarded = load(lane);
	return list->count > 0 &&
		   bsearch(&position, list->positions, list->count, sizeof(int64), compare_positions) != NULL;
}

void
discarded_prune(int32 subscription)
{
	sql_run_latest("DELETE FROM outbox.discarded d WHERE subscription = $1"
				   " AND NOT EXISTS (SELECT FROM outbox.event e WHERE e.position = d.position)",
				   SQL_INT4(subscription));
}

void
discarded_clear(int32 subscription)
{
	sql_run_latest("DELETE FROM outbox.discarded WHERE subscription = $1", SQL_INT4(subscription));
}
