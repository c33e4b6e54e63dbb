/*
 * parked.c
 *	  The queues of events that wait for longer than a lease.
 *
 * Deleted rows stay in the indexes for as long as an old snapshot lives, so the searches that run for every batch
 * start where the live rows do.
 */
#include "postgres.h"

#include "core/names.h"
#include "core/sql.h"
#include "delivery/columns.h"
#include "delivery/packed.h"
#include "delivery/parked.h"
#include "utils/snapmgr.h"

enum
{
	PARKED_POSITION,
	PARKED_SUBSCRIPTION,
	PARKED_LANE,
	PARKED_PLACE,
	PARKED_NOT_BEFORE,
	PARKED_DUE_AT,
	PARKED_KEY_HASH,
	PARKED_ATTEMPTS,
	PARKED_BATCH_LIMIT,
	PARKED_FAILED_AT,
	PARKED_HELD_KEY,
	PARKED_ERROR,
	PARKED_FIRST_FAILED_AT,
	PARKED_RUN
};

enum
{
	BY_POSITION,
	BY_KEY,
	BY_TIME
};

static TableDef parked_table = {
	"parked",
	"int8 int4 int4 int8 timestamptz timestamptz int4 int4 int4 timestamptz text text timestamptz bytea",
	{"parked_pkey", "parked_by_key", "parked_by_time"}};

static const text *
copy_text(const StoreScan *scan, int column)
{
	return scan->nulls[column] ? NULL : DatumGetTextPCopy(scan->values[column]);
}

static void
decode(const StoreScan *scan, Parked *row, bool with_error)
{
	*row = (Parked){
		.key_hash = DatumGetUInt32(scan->values[PARKED_KEY_HASH]),
		.held_key = copy_text(scan, PARKED_HELD_KEY),
		.not_before = DatumGetTimestampTz(scan->values[PARKED_NOT_BEFORE]),
		.attempts = DatumGetInt32(scan->values[PARKED_ATTEMPTS]),
		.batch_limit = DatumGetInt32(scan->values[PARKED_BATCH_LIMIT]),
		.failure.error = with_error ? copy_text(scan, PARKED_ERROR) : NULL,
		.failure.failed_at = column_int8(scan, PARKED_FAILED_AT, 0),
		.tid = scan->tuple->t_self,
		.place = DatumGetInt64(scan->values[PARKED_PLACE]),
		.has_due_at = !scan->nulls[PARKED_DUE_AT],
	};
	row->failure.first_failed_at = column_int8(scan, PARKED_FIRST_FAILED_AT, row->failure.failed_at);
	row->positions = unpack_numbers(column_or(scan, PARKED_RUN, 0), 1, &row->count);
	if (row->count == 0)
	{
		row->positions = palloc(sizeof(int64));
		row->positions[row->count++] = DatumGetInt64(scan->values[PARKED_POSITION]);
	}
}

/* The first row that the keys select.  The last of a queue is only looked at, so it comes without its error. */
static bool
probe(int index, Snapshot snapshot, ScanKey keys, int nkeys, ScanDirection direction, Parked *row)
{
	Store store;
	StoreScan scan;
	bool found;

	store_open(&store, &parked_table, AccessShareLock);
	store_scan_begin(&scan, &store, index, snapshot, keys, nkeys);
	found = store_scan_next(&scan, direction);
	if (found)
		decode(&scan, row, direction == ForwardScanDirection);
	store_scan_end(&scan);
	store_close(&store);
	return found;
}

static void
count_held(Lane *lane, const Parked *row, int change)
{
	if (row->held_key == NULL)
		return;
	if (lane->held == NULL)
		lane->held = palloc0(sizeof(int32) * HELD_BUCKETS);
	lane->held[held_bucket(row->key_hash)] += change;
}

static void
mark_due(Lane *lane, const Parked *row)
{
	if (row->has_due_at && row->not_before != DEAD)
		due_mark_lower(&lane->next_parked, row->not_before, row->positions[0]);
}

/* Inserts the row, or updates it if it has a tid. */
static void
write_row(Lane *lane, Parked *row)
{
	NewRow stored = {0};
	Store store;

	if (lane_is_dry_run(lane))
		return;
	stored.values[PARKED_POSITION] = Int64GetDatum(row->positions[0]);
	stored.values[PARKED_SUBSCRIPTION] = Int32GetDatum(lane->subscription->id);
	stored.values[PARKED_LANE] = Int32GetDatum(lane->number);
	stored.values[PARKED_PLACE] = Int64GetDatum(row->place);
	stored.values[PARKED_NOT_BEFORE] = stored.values[PARKED_DUE_AT] = TimestampTzGetDatum(row->not_before);
	stored.nulls[PARKED_DUE_AT] = !row->has_due_at && row->not_before != DEAD;
	stored.values[PARKED_KEY_HASH] = Int32GetDatum((int32) row->key_hash);
	stored.values[PARKED_ATTEMPTS] = Int32GetDatum(row->attempts);
	stored.values[PARKED_BATCH_LIMIT] = Int32GetDatum(row->batch_limit);
	column_set(&stored, PARKED_HELD_KEY, PointerGetDatum(row->held_key));
	column_set(&stored, PARKED_ERROR, PointerGetDatum(row->failure.error));
	column_set_int8(&stored, PARKED_FAILED_AT, row->failure.failed_at, 0);
	column_set_int8(&stored, PARKED_FIRST_FAILED_AT, row->failure.first_failed_at, 0);
	column_set(&stored, PARKED_RUN, pack_numbers(row->positions, row->count > 1 ? row->count : 0, 1));

	store_open(&store, &parked_table, RowExclusiveLock);
	if (ItemPointerIsValid(&row->tid))
		row->tid = store_update(&store, &row->tid, stored.values, stored.nulls);
	else
	{
		row->tid = store_insert(&store, stored.values, stored.nulls);
		count_held(lane, row, 1);
	}
	store_close(&store);
	mark_due(lane, row);
	lane->changed = true;
}

static void
delete_row(Parked *row)
{
	Store store;

	store_open(&store, &parked_table, RowExclusiveLock);
	store_delete(&store, &row->tid);
	store_close(&store);
	ItemPointerSetInvalid(&row->tid);
}

static bool
find_last(const Lane *lane, const text *key, uint32 key_hash, Parked *last)
{
	ScanKeyData keys[2];

	if (!parked_may_hold(lane, key_hash))
		return false;
	store_key_text(&keys[0], 0, key);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->subscription->id);
	return probe(BY_KEY, lane->snapshot, keys, lengthof(keys), BackwardScanDirection, last);
}

static bool
find_after(const Lane *lane, const text *key, uint32 key_hash, int64 place, Parked *next)
{
	ScanKeyData keys[3];

	if (!parked_may_hold(lane, key_hash))
		return false;
	store_key_text(&keys[0], 0, key);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int8(&keys[2], 2, BTGreaterStrategyNumber, place);
	return probe(BY_KEY, lane->snapshot, keys, lengthof(keys), ForwardScanDirection, next);
}

/* Tries the lane's list first: a search from the front of a busy key's queue would pass all its deleted rows. */
static bool
find_head(const Lane *lane, const text *key, uint32 key_hash, Parked *head)
{
	for (int i = 0; parked_may_hold(lane, key_hash) && i < lane->heads.count; i++)
	{
		if (lane->heads.items[i].key_hash == key_hash &&
			parked_get(lane->subscription->id, lane->heads.items[i].position, lane->snapshot, head) &&
			head->held_key != NULL && text_equal(head->held_key, key))
			return true;
	}
	return find_after(lane, key, key_hash, PG_INT64_MIN, head);
}

/* False if the lane's list does not have the row. */
static bool
unlist_head(Lane *lane, const Parked *row)
{
	EventRefs *heads = &lane->heads;

	for (int i = 0; i < heads->count; i++)
	{
		if (heads->items[i].position != row->positions[0])
			continue;
		memmove(&heads->items[i], &heads->items[i + 1], sizeof(EventRef) * (--heads->count - i));
		return true;
	}
	return false;
}

/* Says whether the row is the head of a queue, and takes it off the lane's list. */
static bool
depose(Lane *lane, const Parked *row)
{
	Parked head;

	if (row->held_key == NULL)
		return false;
	if (row->not_before != DEAD)
		return row->has_due_at || unlist_head(lane, row);
	return find_head(lane, row->held_key, row->key_hash, &head) && head.positions[0] == row->positions[0];
}

bool
parked_holds_key(const Lane *lane, const text *key, uint32 key_hash)
{
	Parked last;

	return find_last(lane, key, key_hash, &last);
}

bool
parked_get(int32 subscription, int64 position, Snapshot snapshot, Parked *row)
{
	ScanKeyData keys[2];

	store_key_int8(&keys[0], 0, BTEqualStrategyNumber, position);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, subscription);
	return probe(BY_POSITION, snapshot, keys, lengthof(keys), ForwardScanDirection, row);
}

bool
parked_first_due(Lane *lane, Parked *row)
{
	TimestampTz was_due = lane->next_parked.at;
	Store store;
	StoreScan scan;
	bool found;

	if (was_due == DT_NOEND)
		return false;
	store_open(&store, &parked_table, AccessShareLock);
	found = lane_scan_due(lane, lane->next_parked, &scan, &store, BY_TIME);
	if (found)
		decode(&scan, row, true);
	store_scan_end(&scan);
	store_close(&store);
	lane->next_parked = found ? (DueMark){row->not_before, row->positions[0]} : (DueMark){DT_NOEND};
	lane->changed |= lane->next_parked.at != was_due;
	return found;
}

bool
parked_next_in_queue(const Lane *lane, const Parked *row, Parked *next)
{
	return row->held_key != NULL && find_after(lane, row->held_key, row->key_hash, row->place, next);
}

void
parked_walk(const Lane *lane, void (*visit)(const Parked *row, void *arg), void *arg)
{
	ScanKeyData keys[2];
	Store store;
	StoreScan scan;

	store_key_int4(&keys[0], 0, BTEqualStrategyNumber, lane->subscription->id);
	store_key_int4(&keys[1], 1, BTEqualStrategyNumber, lane->number);
	store_open(&store, &parked_table, AccessShareLock);
	store_scan_begin(&scan, &store, BY_TIME, lane->snapshot, keys, lengthof(keys));
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		Parked row;

		decode(&scan, &row, false);
		visit(&row, arg);
		pfree(row.positions);
		if (row.held_key != NULL)
			pfree(unconstify(text *, row.held_key));
	}
	store_scan_end(&scan);
	store_close(&store);
}

void
parked_add_loose(Lane *lane, Parked *row)
{
	ItemPointerSetInvalid(&row->tid);
	row->held_key = NULL;
	row->has_due_at = true;
	write_row(lane, row);
}

void
parked_list_head(Lane *lane, Parked *row)
{
	if (row->has_due_at || !ItemPointerIsValid(&row->tid))
	{
		row->has_due_at = false;
		write_row(lane, row);
	}
	event_refs_append(&lane->heads, row->positions[0], row->key_hash);
}

void
parked_time_head(Lane *lane, Parked *row)
{
	TimestampTz now = GetCurrentTimestamp();

	/* Not earlier than now, so that the search by time never has to go back over the rows that it took. */
	row->not_before = Max(row->not_before, now);
	row->has_due_at = true;
	write_row(lane, row);
}

void
parked_make_head(Lane *lane, Parked *row)
{
	if (parked_is_plain(row, GetCurrentTimestamp()) && lane->heads.count < MAX_LISTED_HEADS)
		parked_list_head(lane, row);
	else if (row->not_before != DEAD || !ItemPointerIsValid(&row->tid))
		parked_time_head(lane, row);
}

void
parked_append(Lane *lane, Parked *row, const text *key)
{
	TimestampTz now = GetCurrentTimestamp();
	Parked last;

	if (lane_is_dry_run(lane))
		return;
	row->held_key = key;
	row->has_due_at = false;
	if (!find_last(lane, key, row->key_hash, &last))
	{
		row->place = row->positions[0];
		parked_make_head(lane, row);
	}
	else if (parked_is_plain(row, now) && parked_is_plain(&last, now) && last.count + row->count <= MAX_RUN / 4)
	{
		/* Events that arrive one at a time share a row too. */
		last.positions = repalloc(last.positions, sizeof(int64) * (last.count + row->count));
		memcpy(last.positions + last.count, row->positions, sizeof(int64) * row->count);
		last.count += row->count;
		write_row(lane, &last);
	}
	else
	{
		row->place = last.place + last.count;
		write_row(lane, row);
	}
}

void
parked_prepend(Lane *lane, Parked *rows, int count, const text *key)
{
	int64 place = rows[count - 1].positions[0] + rows[count - 1].count;
	Parked head;

	if (find_head(lane, key, rows[0].key_hash, &head))
	{
		place = head.place;
		if (head.not_before != DEAD && !unlist_head(lane, &head))
		{
			head.has_due_at = false;
			write_row(lane, &head);
		}
	}
	for (int i = count - 1; i >= 0; i--)
	{
		place -= rows[i].count;
		rows[i].place = place;
		rows[i].held_key = key;
		if (i > 0)
			write_row(lane, &rows[i]);
		else if (parked_is_plain(&rows[i], GetCurrentTimestamp()))
			parked_make_head(lane, &rows[i]);
		else
		{
			/* With its own time, so that events which failed together come again in order of position. */
			rows[i].has_due_at = true;
			write_row(lane, &rows[i]);
		}
	}
}

void
parked_delete(Lane *lane, Parked *row)
{
	if (lane_is_dry_run(lane))
		return;
	delete_row(row);
	count_held(lane, row, -1);
	lane->changed = true;
}

void
parked_keep_while_leased(Lane *lane, Parked *row)
{
	Parked kept = *row;

	if (lane_is_dry_run(lane))
		return;
	count_held(lane, row, -1);
	kept.held_key = NULL;
	kept.has_due_at = false;
	write_row(lane, &kept);
}

bool
parked_try_delete_kept(Parked *row)
{
	Store store;
	bool deleted;

	store_open(&store, &parked_table, RowExclusiveLock);
	deleted = store_try_delete(&store, &row->tid);
	store_close(&store);
	return deleted;
}

Failure
parked_end_lease(int32 subscription, int64 position)
{
	Parked row;

	if (!parked_get(subscription, position, SnapshotSelf, &row))
		return (Failure){0};

	/* An erasure may be deleting it too, and a statement waits for the outcome of that. */
	if (!parked_try_delete_kept(&row))
		sql_run_latest("DELETE FROM outbox.parked WHERE position = $1 AND subscription = $2", SQL_INT8(position),
					   SQL_INT4(subscription));
	return row.failure;
}

void
parked_remove(Lane *lane, Parked *row)
{
	bool was_head = depose(lane, row);
	Parked next;

	parked_delete(lane, row);
	if (was_head && parked_next_in_queue(lane, row, &next))
		parked_make_head(lane, &next);
}

void
parked_revise(Lane *lane, Parked *row, const Parked *before)
{
	row->has_due_at = depose(lane, before) || row->held_key == NULL;
	write_row(lane, row);
}

static void
count_row(const Parked *row, void *lane)
{
	count_held(lane, row, 1);
	mark_due(lane, row);
}

void
parked_recount(Lane *lane)
{
	lane->held = NULL;
	lane->next_parked = (DueMark){DT_NOEND};
	parked_walk(lane, count_row, lane);
}
