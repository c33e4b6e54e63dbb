/*
 * parked.c
 *	  Events that a lane's cursor has passed, and that are still owed.
 *
 * Deleted rows stay in the indexes for as long as an old snapshot lives, so
 * the searches that run for every batch start where the live rows do.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "delivery/parked.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

enum
{
	PARKED_POSITION,
	PARKED_SUBSCRIPTION,
	PARKED_LANE,
	PARKED_TURN,
	PARKED_NOT_BEFORE,
	PARKED_DUE_AT,
	PARKED_KEY_HASH,
	PARKED_ATTEMPTS,
	PARKED_CROWD,
	PARKED_FAILED_AT,
	PARKED_HELD_KEY,
	PARKED_ERROR,
	PARKED_COLUMNS
};

enum
{
	BY_POSITION,
	BY_KEY,
	BY_TIME
};

static TableDef parked_table = {
	"parked",
	"int8 int4 int4 int8 timestamptz timestamptz int4 int4 int4 timestamptz text text",
	{"parked_pkey", "parked_by_key", "parked_by_time"}};

/* By the high bits, since the keys of one lane have much the same low ones. */
#define bucket_of(key_hash) ((key_hash) / (PG_UINT32_MAX / HELD_BUCKETS + 1))

static const text *
copy_text(const StoreScan *scan, int column)
{
	return scan->nulls[column] ? NULL : DatumGetTextPCopy(scan->values[column]);
}

/* The first row that the keys select.  Its texts are left out unless "whole" is set. */
static bool
probe(int index, Snapshot snapshot, ScanKey keys, int nkeys, ScanDirection direction, Parked *event, bool whole)
{
	Store store;
	StoreScan scan;
	bool found;

	store_open(&store, &parked_table, AccessShareLock);
	store_scan_begin(&scan, &store, index, snapshot, keys, nkeys);
	found = store_scan_next(&scan, direction);
	if (found)
		*event = (Parked){
			.position = DatumGetInt64(scan.values[PARKED_POSITION]),
			.key_hash = DatumGetUInt32(scan.values[PARKED_KEY_HASH]),
			.held_key = whole ? copy_text(&scan, PARKED_HELD_KEY) : NULL,
			.not_before = DatumGetTimestampTz(scan.values[PARKED_NOT_BEFORE]),
			.attempts = DatumGetInt32(scan.values[PARKED_ATTEMPTS]),
			.crowd = DatumGetInt32(scan.values[PARKED_CROWD]),
			.error = whole ? copy_text(&scan, PARKED_ERROR) : NULL,
			.failed_at = scan.nulls[PARKED_FAILED_AT] ? 0 : DatumGetTimestampTz(scan.values[PARKED_FAILED_AT]),
			.tid = scan.tuple->t_self,
			.turn = DatumGetInt64(scan.values[PARKED_TURN]),
			.waits_turn = scan.nulls[PARKED_DUE_AT],
		};
	store_scan_end(&scan);
	store_close(&store);
	return found;
}

/* Inserts the event, or updates it if it has a tid. */
static void
write_row(Lane *lane, Parked *event)
{
	Datum values[PARKED_COLUMNS];
	bool nulls[PARKED_COLUMNS] = {0};
	Store store;

	values[PARKED_POSITION] = Int64GetDatum(event->position);
	values[PARKED_SUBSCRIPTION] = Int32GetDatum(lane->subscription->id);
	values[PARKED_LANE] = Int32GetDatum(lane->number);
	values[PARKED_TURN] = Int64GetDatum(event->turn);
	values[PARKED_NOT_BEFORE] = values[PARKED_DUE_AT] = TimestampTzGetDatum(event->not_before);
	nulls[PARKED_DUE_AT] = event->waits_turn && event->not_before != DEAD;
	values[PARKED_KEY_HASH] = Int32GetDatum((int32) event->key_hash);
	values[PARKED_ATTEMPTS] = Int32GetDatum(event->attempts);
	values[PARKED_CROWD] = Int32GetDatum(event->crowd);
	values[PARKED_FAILED_AT] = TimestampTzGetDatum(event->failed_at);
	nulls[PARKED_FAILED_AT] = event->attempts == 0;
	values[PARKED_HELD_KEY] = PointerGetDatum(event->held_key);
	nulls[PARKED_HELD_KEY] = event->held_key == NULL;
	values[PARKED_ERROR] = PointerGetDatum(event->error);
	nulls[PARKED_ERROR] = event->error == NULL;

	store_open(&store, &parked_table, RowExclusiveLock);
	if (ItemPointerIsValid(&event->tid))
		event->tid = store_update(&store, &event->tid, values, nulls);
	else
		event->tid = store_insert(&store, values, nulls);
	store_close(&store);

	if (!event->waits_turn && (event->not_before < lane->next_due ||
							   (event->not_before == lane->next_due && event->position < lane->next_due_position)))
	{
		lane->next_due = event->not_before;
		lane->next_due_position = event->position;
	}
}

static void
insert_row(Lane *lane, Parked *event, const text *held_key, int64 turn, bool waits_turn)
{
	ItemPointerSetInvalid(&event->tid);
	event->held_key = held_key;
	event->turn = turn;
	event->waits_turn = waits_turn;
	write_row(lane, event);
	if (held_key == NULL)
		return;
	if (lane->held == NULL)
		lane->held = palloc0(sizeof(int32) * HELD_BUCKETS);
	lane->held[bucket_of(event->key_hash)]++;
}

static bool
may_be_held(const Lane *lane, uint32 key_hash)
{
	return lane->held != NULL && lane->held[bucket_of(key_hash)] > 0;
}

/* The last in a key's queue, without its texts. */
static bool
find_last(const Lane *lane, const text *key, uint32 key_hash, Snapshot snapshot, Parked *last)
{
	ScanKeyData keys[2];

	if (!may_be_held(lane, key_hash))
		return false;
	store_key_text(&keys[0], 0, key);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->subscription->id);
	return probe(BY_KEY, snapshot, keys, lengthof(keys), BackwardScanDirection, last, false);
}

/* The first in a key's queue that comes after that turn. */
static bool
find_after(const Lane *lane, const text *key, uint32 key_hash, int64 turn, Parked *next)
{
	ScanKeyData keys[3];

	if (!may_be_held(lane, key_hash))
		return false;
	store_key_text(&keys[0], 0, key);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int8(&keys[2], 2, BTGreaterStrategyNumber, turn);
	return probe(BY_KEY, SnapshotSelf, keys, lengthof(keys), ForwardScanDirection, next, true);
}

static bool
leads_queue(const Lane *lane, const Parked *event)
{
	Parked first;

	/* The row of a dead letter does not say. */
	if (event->not_before != DEAD)
		return !event->waits_turn;
	return find_after(lane, event->held_key, event->key_hash, PG_INT64_MIN, &first) && first.position == event->position;
}

bool
parked_holds_key(const Lane *lane, const text *key, uint32 key_hash, Snapshot snapshot)
{
	Parked last;

	return find_last(lane, key, key_hash, snapshot, &last);
}

void
parked_add_loose(Lane *lane, Parked *event)
{
	insert_row(lane, event, NULL, 0, false);
}

bool
parked_join_queue(Lane *lane, Parked *event, const text *key)
{
	Parked last;

	if (!find_last(lane, key, event->key_hash, SnapshotSelf, &last))
		return false;
	insert_row(lane, event, key, last.turn + 1, true);
	return true;
}

void
parked_lead_queue(Lane *lane, Parked *events, int count, const text *key)
{
	int64 turn = events[0].position;
	Parked first;

	if (find_after(lane, key, events[0].key_hash, PG_INT64_MIN, &first))
	{
		turn = first.turn - count;
		first.waits_turn = true;
		write_row(lane, &first);
	}
	for (int i = 0; i < count; i++)
		insert_row(lane, &events[i], key, turn + i, i > 0);
}

static void
key_lane(ScanKey keys, const Lane *lane)
{
	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->number);
}

bool
parked_first(Lane *lane, Parked *event)
{
	ScanKeyData keys[4];
	bool found;

	if (lane->next_due == DT_NOEND)
		return false;
	key_lane(keys, lane);
	store_key_time(&keys[2], 2, BTEqualStrategyNumber, lane->next_due);
	store_key_int8(&keys[3], 3, BTGreaterEqualStrategyNumber, lane->next_due_position);
	found = probe(BY_TIME, SnapshotSelf, keys, lengthof(keys), ForwardScanDirection, event, true);
	if (!found)
	{
		store_key_time(&keys[2], 2, BTGreaterStrategyNumber, lane->next_due);
		store_key_time(&keys[3], 2, BTLessStrategyNumber, DEAD);
		found = probe(BY_TIME, SnapshotSelf, keys, lengthof(keys), ForwardScanDirection, event, true);
	}
	lane->next_due = found ? event->not_before : DT_NOEND;
	lane->next_due_position = found ? event->position : 0;
	return found;
}

bool
parked_get(const Lane *lane, int64 position, Parked *event)
{
	ScanKeyData keys[2];

	store_key_int8(&keys[0], 0, BTEqualStrategyNumber, position);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->subscription->id);
	return probe(BY_POSITION, SnapshotSelf, keys, lengthof(keys), ForwardScanDirection, event, true);
}

void
parked_remove(Lane *lane, Parked *event)
{
	bool led = event->held_key != NULL && leads_queue(lane, event);
	Store store;
	Parked next;

	store_open(&store, &parked_table, RowExclusiveLock);
	store_delete(&store, &event->tid);
	store_close(&store);
	if (event->held_key != NULL && lane->held != NULL)
		lane->held[bucket_of(event->key_hash)]--;

	if (led && find_after(lane, event->held_key, event->key_hash, event->turn, &next) && next.waits_turn)
	{
		/* So that the search by time never has to go back over the rows just taken. */
		if (event->not_before <= GetCurrentTimestamp())
			next.not_before = Max(next.not_before, event->not_before);
		next.waits_turn = false;
		write_row(lane, &next);
	}
}

void
parked_revive(Lane *lane, Parked *event, TimestampTz now)
{
	event->waits_turn = event->held_key != NULL && !leads_queue(lane, event);
	event->not_before = now;
	event->attempts = event->crowd = 0;
	event->error = NULL;
	write_row(lane, event);
}

static int
compare_descending(const void *a, const void *b)
{
	return (*(const int64 *) a < *(const int64 *) b) - (*(const int64 *) a > *(const int64 *) b);
}

int64 *
parked_positions(const Lane *lane, bool only_dead, int *count)
{
	int64 *positions = NULL;
	int capacity = 0;
	ScanKeyData keys[3];
	Store store;
	StoreScan scan;

	key_lane(keys, lane);
	store_key_time(&keys[2], 2, BTEqualStrategyNumber, DEAD);
	store_open(&store, &parked_table, AccessShareLock);
	store_scan_begin(&scan, &store, BY_TIME, SnapshotSelf, keys, only_dead ? 3 : 2);
	for (*count = 0; store_scan_next(&scan, ForwardScanDirection); (*count)++)
	{
		positions = array_make_room(positions, *count, &capacity, sizeof(int64));
		positions[*count] = DatumGetInt64(scan.values[PARKED_POSITION]);
	}
	store_scan_end(&scan);
	store_close(&store);
	if (*count > 1)
		qsort(positions, *count, sizeof(int64), compare_descending);
	return positions;
}

int64
parked_anywhere(int64 position, Snapshot snapshot)
{
	ScanKeyData key;
	Parked event;

	store_key_int8(&key, 0, BTGreaterEqualStrategyNumber, position);
	return probe(BY_POSITION, snapshot, &key, 1, ForwardScanDirection, &event, false) ? event.position : PG_INT64_MAX;
}
