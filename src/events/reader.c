/*
 * reader.c
 *	  Moving a cursor through the log.
 *
 * A read sweeps upward over all that the cursor covers: its gaps, the groups
 * of transactions that have ended, and what lies above its high water.  Each
 * position is judged by the reader's one snapshot:
 *
 *	visible						return it
 *	there, but not visible		keep it pending, under its leader
 *	rolled back					drop it
 *	no index entry				drop it if it is settled, else keep it as a gap
 *
 * If A committed before B was published, A has the lower position and is
 * visible wherever B is, so B is never returned first.
 *
 * A leader only saves work: one probe shows that a whole group is still not
 * visible.  When the leader's row is gone, each row speaks for itself.
 */
#include "postgres.h"

#include "access/visibilitymap.h"
#include "access/xact.h"
#include "core/names.h"
#include "core/testing.h"
#include "events/reader.h"
#include "storage/bufmgr.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

/* Stepping over this many index entries costs about as much as a new descent. */
#define NEARBY 64

/* A transaction with more separate runs than this gets one range for the rest. */
#define MAX_RUNS 32

#define NOWHERE PG_INT64_MAX

typedef enum RowState
{
	ROW_VISIBLE,
	ROW_NOT_YET,
	ROW_GONE
} RowState;

/* What this read has learnt of one transaction. */
typedef struct LeaderGroup
{
	int64 leader; /* the hash key */
	bool not_yet;
	int nruns;
	int highest_run; /* in LogReader.kept */
} LeaderGroup;

struct LogReader
{
	ReadOptions options;
	int64 high_water;
	int64 swept; /* all that was to be swept up to here has been */
	int64 examined;

	/* To be swept, each in order of position.  The last gap is what lies above the high water. */
	PendingList gaps;
	PendingList ranges;
	int current_gap;
	int next_range;
	PendingList open_ranges;

	PendingList kept; /* for the next read */
	HTAB *groups;

	Store log;
	IndexScanDesc entries;
	const LogEntry *entry; /* NULL at the end of the index */
	bool positioned;

	bool skip_all_visible;
	Buffer map_buffer;
	Buffer buffer;
	HeapTupleData tuple;
	bool row_ready;
	EventRow row;
};

bool
filter_wants_topic(const LogFilter *filter, const text *topic)
{
	for (int i = 0; i < filter->npatterns; i++)
	{
		if (name_matches((const text *) DatumGetPointer(filter->patterns[i]), topic))
			return true;
	}
	return filter->patterns == NULL;
}

static inline bool
filter_wants(const LogFilter *filter, const LogEntry *entry)
{
	return (filter->nlanes <= 1 || entry->key_hash % filter->nlanes == filter->lane) &&
		   filter_wants_topic(filter, (const text *) entry->topic);
}

/* Moves to the first index entry at or above a position.  Only a new descent can go back. */
static inline void
move_to(LogReader *reader, int64 position)
{
	if (!reader->positioned || (reader->entry != NULL && position - reader->entry->position > NEARBY))
	{
		log_entries_seek(reader->entries, position);
		reader->entry = log_entries_next(reader->entries, ForwardScanDirection);
		reader->positioned = true;
	}
	while (reader->entry != NULL && reader->entry->position < position)
		reader->entry = log_entries_next(reader->entries, ForwardScanDirection);
}

static bool
find_version(LogReader *reader, Snapshot snapshot)
{
	ItemPointerData tid = reader->entry->header.t_tid;

	return heap_hot_search_buffer(&tid, reader->log.heap, reader->buffer, snapshot, &reader->tuple, NULL, true);
}

/* Judges the row of the current index entry, and leaves it in reader->tuple. */
static RowState
examine_row(LogReader *reader)
{
	BlockNumber block = ItemPointerGetBlockNumber(&reader->entry->header.t_tid);
	RowState state = ROW_VISIBLE;

	reader->buffer = ReleaseAndReadBuffer(reader->buffer, reader->log.heap, block);
	LockBuffer(reader->buffer, BUFFER_LOCK_SHARE);
	if (!find_version(reader, reader->options.snapshot))
	{
		SnapshotData dirty;

		InitDirtySnapshot(dirty);
		state = find_version(reader, &dirty) ? ROW_NOT_YET : ROW_GONE;
	}
	LockBuffer(reader->buffer, BUFFER_LOCK_UNLOCK);

	if (state == ROW_VISIBLE && reader->options.committed_only && event_is_own(&reader->tuple))
		return ROW_NOT_YET;
	return state;
}

static LeaderGroup *
group_of(LogReader *reader, int64 leader, bool *known)
{
	LeaderGroup *group;

	if (reader->groups == NULL)
	{
		HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(LeaderGroup), .hcxt = CurrentMemoryContext};

		reader->groups = hash_create("outbox leaders", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	group = hash_search(reader->groups, &leader, HASH_ENTER, known);
	if (!*known)
		*group = (LeaderGroup){.leader = leader};
	return group;
}

static bool
known_not_yet(LogReader *reader, int64 leader)
{
	const LeaderGroup *group = reader->groups == NULL ? NULL : hash_search(reader->groups, &leader, HASH_FIND, NULL);

	return group != NULL && group->not_yet;
}

/*
 * Keeps a run of a transaction's events for a later read.  What has been read
 * of a transaction is always a prefix of it, so growing a run upward never
 * covers an event twice.
 */
static void
keep_run(LogReader *reader, int64 leader, int64 next, int64 last)
{
	bool known;
	LeaderGroup *group = group_of(reader, leader, &known);
	Pending *highest = group->nruns > 0 ? &reader->kept.items[group->highest_run] : NULL;

	group->not_yet = true;
	if (highest != NULL && next >= highest->next && (next - highest->last <= NEARBY || group->nruns >= MAX_RUNS))
	{
		highest->last = Max(highest->last, last);
		return;
	}
	if (highest == NULL || next >= highest->next)
		group->highest_run = reader->kept.count;
	group->nruns++;
	pending_append(&reader->kept, leader, next, last);
}

static bool
leader_not_yet(LogReader *reader, int64 leader)
{
	bool known;
	LeaderGroup *group = group_of(reader, leader, &known);

	if (!known)
	{
		reader->positioned = false;
		move_to(reader, leader);
		group->not_yet = reader->entry != NULL && reader->entry->position == leader && examine_row(reader) == ROW_NOT_YET;
		reader->positioned = false;
	}
	return group->not_yet;
}

static int
compare_pending(const void *a, const void *b)
{
	int64 left = ((const Pending *) a)->next;
	int64 right = ((const Pending *) b)->next;

	return (left > right) - (left < right);
}

LogReader *
reader_begin(const Cursor *cursor, const ReadOptions *options)
{
	LogReader *reader = palloc0(sizeof(LogReader));
	int ncolumns;

	reader->options = *options;
	reader->high_water = cursor->high_water;
	store_open(&reader->log, &event_table, AccessShareLock);
	reader->entries = log_entries_begin(&reader->log);
	ncolumns = RelationGetDescr(reader->log.heap)->natts;
	reader->row = (EventRow){&reader->tuple, palloc(sizeof(Datum) * ncolumns), palloc(sizeof(bool) * ncolumns)};

	for (int i = 0; i < cursor->pending.count; i++)
	{
		const Pending *pending = &cursor->pending.items[i];

		CHECK_FOR_INTERRUPTS();
		if (pending->leader == GAP)
			pending_append(&reader->gaps, GAP, pending->next, pending->last);
		else if (leader_not_yet(reader, pending->leader))
			keep_run(reader, pending->leader, pending->next, pending->last);
		else
			pending_append(&reader->ranges, pending->leader, pending->next, pending->last);
	}
	pending_append(&reader->gaps, GAP, cursor->high_water + 1, NOWHERE);
	return reader;
}

/* The lowest position that is still to be swept. */
static inline int64
next_to_sweep(LogReader *reader)
{
	int64 from = reader->swept + 1;
	PendingList *open = &reader->open_ranges;
	int64 next;

	while (reader->gaps.items[reader->current_gap].last < from)
		reader->current_gap++;
	next = Max(from, reader->gaps.items[reader->current_gap].next);

	for (int i = open->count - 1; i >= 0; i--)
	{
		if (open->items[i].last < from)
			open->items[i] = open->items[--open->count];
	}
	if (open->count > 0)
		next = from;

	for (; reader->next_range < reader->ranges.count; reader->next_range++)
	{
		const Pending *range = &reader->ranges.items[reader->next_range];

		if (range->next > next)
			break;
		if (range->last >= from)
		{
			pending_append(open, range->leader, range->next, range->last);
			next = Max(from, range->next);
		}
	}
	return next;
}

static inline bool
is_unread(const LogReader *reader, const LogEntry *entry)
{
	if (entry->position >= reader->gaps.items[reader->current_gap].next)
		return true;
	for (int i = 0; i < reader->open_ranges.count; i++)
	{
		if (reader->open_ranges.items[i].leader == entry->leader)
			return true;
	}
	return false;
}

/* Sweeps positions that have no index entry. */
static void
sweep_missing(LogReader *reader, int64 first, int64 last)
{
	first = Max(first, reader->options.extent.settled + 1);
	for (int i = reader->current_gap; first <= last && i < reader->gaps.count && reader->gaps.items[i].next <= last; i++)
	{
		const Pending *gap = &reader->gaps.items[i];

		if (gap->last >= first)
			pending_append(&reader->kept, GAP, Max(first, gap->next), Min(last, gap->last));
	}
	reader->swept = last;
}

/*
 * Under a transaction's snapshot its own event is visible while an earlier one
 * that has committed since is not.  Returning it then would break the order.
 */
static bool
would_overtake(LogReader *reader)
{
	if (!IsolationUsesXactSnapshot() || !event_is_own(&reader->tuple))
		return false;
	for (int i = 0; i < reader->kept.count; i++)
	{
		if (reader->kept.items[i].next < reader->entry->position)
			return true;
	}
	return false;
}

/* Sweeps the current entry, unless it is an event to return. */
static inline bool
sweep_entry(LogReader *reader)
{
	int64 position = reader->entry->position;
	int64 leader = reader->entry->leader;
	RowState state;

	if (!is_unread(reader, reader->entry) || !filter_wants(&reader->options.filter, reader->entry) ||
		(reader->skip_all_visible &&
		 VM_ALL_VISIBLE(reader->log.heap, ItemPointerGetBlockNumber(&reader->entry->header.t_tid), &reader->map_buffer)))
	{
		reader->swept = position;
		return false;
	}

	state = known_not_yet(reader, leader) ? ROW_NOT_YET : examine_row(reader);
	if (state == ROW_GONE)
	{
		/* If somebody updated the row, its new version has the next entry. */
		reader->entry = log_entries_next(reader->entries, ForwardScanDirection);
		if (reader->entry != NULL && reader->entry->position == position)
			return false;
	}
	else if (state == ROW_VISIBLE && !would_overtake(reader))
		return true;
	else
		keep_run(reader, leader, position, position);
	reader->swept = position;
	return false;
}

const EventRow *
reader_peek(LogReader *reader, int64 bound)
{
	int64 last = reader->options.extent.last;

	while (!reader->row_ready)
	{
		int64 position = next_to_sweep(reader);

		if (position > last || reader->examined >= bound)
			return NULL;
		CHECK_FOR_INTERRUPTS();
		reader->examined++;

		move_to(reader, position);
		if (reader->entry == NULL || reader->entry->position > position)
			sweep_missing(reader, position, reader->entry == NULL ? last : Min(last, reader->entry->position - 1));
		else if (sweep_entry(reader))
		{
			heap_deform_tuple(&reader->tuple, RelationGetDescr(reader->log.heap), reader->row.values, reader->row.nulls);
			reader->row_ready = true;
		}
	}
	return &reader->row;
}

void
reader_advance(LogReader *reader)
{
	Assert(reader->row_ready);
	reader->swept = reader->entry->position;
	reader->row_ready = false;
}

int64
reader_examined(const LogReader *reader)
{
	return reader->examined;
}

static void
keep_unswept(LogReader *reader, const Pending *items, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (items[i].last > reader->swept)
			pending_append(&reader->kept, items[i].leader, Max(items[i].next, reader->swept + 1), items[i].last);
	}
}

Cursor
reader_end(LogReader *reader)
{
	keep_unswept(reader, reader->gaps.items, reader->gaps.count - 1);
	keep_unswept(reader, reader->ranges.items, reader->ranges.count);
	if (reader->kept.count > 1)
		qsort(reader->kept.items, reader->kept.count, sizeof(Pending), compare_pending);

	if (BufferIsValid(reader->buffer))
		ReleaseBuffer(reader->buffer);
	if (BufferIsValid(reader->map_buffer))
		ReleaseBuffer(reader->map_buffer);
	if (reader->groups != NULL)
		hash_destroy(reader->groups);
	index_endscan(reader->entries);
	store_close(&reader->log);
	return (Cursor){Max(reader->high_water, reader->swept), reader->kept};
}

/* Every publisher keeps a lock on the log until its transaction ends, prepared or not. */
static bool
others_may_be_publishing(void)
{
	LOCKTAG tag;
	int nholders;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, store_lookup(event_table.name));
	pfree(GetLockConflicts(&tag, ShareLock, &nholders));
	return nholders > 0;
}

Cursor
cursor_since(TimestampTz time)
{
	Cursor cursor = {0};
	ReadOptions options = {.extent = log_extent()};
	bool all_have_ended = !others_may_be_publishing();
	LogReader *reader;

	/* Before the search, so that an event which commits too late for that stays pending. */
	CommandCounterIncrement();
	options.snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (time != DT_NOEND)
		options.extent.last = log_position_at(time, options.extent.last) - 1;
	TEST_POINT("position_found");

	if (all_have_ended)
		cursor.high_water = options.extent.last;
	else
	{
		reader = reader_begin(&cursor, &options);
		reader->skip_all_visible = true;
		while (reader_peek(reader, UNBOUNDED) != NULL)
			reader_advance(reader);
		cursor = reader_end(reader);
	}
	UnregisterSnapshot(options.snapshot);
	return cursor;
}
