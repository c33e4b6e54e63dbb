/*
 * reader.c
 *	  Moving a cursor through the log.
 *
 * The comment at the top of cursor.c explains the model.  A read makes one sweep
 * upward over the cursor's gaps, the runs of transactions that have ended, and
 * all that lies above the high water.  Whatever it cannot return yet goes into
 * the pending list of the next cursor.
 */
#include "postgres.h"

#include "access/visibilitymap.h"
#include "access/xact.h"
#include "core/names.h"
#include "core/testing.h"
#include "events/match_cache.h"
#include "events/publish.h"
#include "events/reader.h"
#include "events/topic_set.h"
#include "storage/bufmgr.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

/* Stepping over this many index entries costs about as much as a new descent. */
#define NEARBY 64

/* A lane's read starts to use the match cache once it has passed this many entries in a row. */
#define LONG_STRETCH 256

#define NOWHERE PG_INT64_MAX

typedef enum RowState
{
	ROW_VISIBLE,
	ROW_UNCOMMITTED,
	ROW_GONE
} RowState;

/* What this read has learnt of one transaction. */
typedef struct Publisher
{
	int64 leader;	   /* the hash key */
	bool checked;	   /* its leader's row has been examined */
	bool uncommitted;  /* its events stay pending */
	int highest_run;   /* in LogReader.kept, or -1 */
	int64 unread_upto; /* the end of its runs that the sweep has reached */
} Publisher;

struct LogReader
{
	ReadOptions options;
	int64 high_water;
	int64 swept; /* all that was to be swept up to here has been */
	int64 examined;

	/* To be swept, each in order of position.  The last gap is what lies above the high water. */
	PendingList gaps;
	PendingList runs;
	int current_gap;
	int next_run;	  /* the first that the sweep has not reached */
	int64 runs_reach; /* the highest position in those that it has */

	PendingList kept; /* for the next read */
	HTAB *publishers;
	Publisher *last_publisher;
	TopicSet *topics;
	MatchSearch search;
	int64 examined_at_event; /* when the last event was returned */
	MemoryContext memory;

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

/* Made late, since most polls find no entry at all. */
static inline TopicSet *
wanted_topics(LogReader *reader)
{
	if (reader->topics == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->memory);

		reader->topics = topic_set_create(reader->options.filter.patterns, reader->options.filter.npatterns);
		MemoryContextSwitchTo(caller);
	}
	return reader->topics;
}

static inline bool
filter_wants(LogReader *reader, const LogEntry *entry)
{
	const LogFilter *filter = &reader->options.filter;

	return (filter->nlanes <= 1 || entry->key_hash % filter->nlanes == filter->lane) &&
		   (filter->patterns == NULL || topic_set_matches(wanted_topics(reader), (const text *) entry->topic));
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

/* Whether this transaction published the current row.  One that it has only amended must keep its place. */
static inline bool
is_own_publication(LogReader *reader)
{
	return event_is_own(&reader->tuple) && is_own_leader(reader->entry->leader);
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
		state = find_version(reader, &dirty) ? ROW_UNCOMMITTED : ROW_GONE;
	}
	LockBuffer(reader->buffer, BUFFER_LOCK_UNLOCK);

	if (state == ROW_VISIBLE && reader->options.committed_only && is_own_publication(reader))
		return ROW_UNCOMMITTED;
	return state;
}

/*
 * An amended event may have an index entry for each version, in any order.  This judges them all, and stays on the one
 * that is visible.  If none is, it may have moved on to the next position.
 */
static RowState
examine_versions(LogReader *reader)
{
	int64 position = reader->entry->position;
	RowState best = ROW_GONE;

	do
	{
		RowState state = examine_row(reader);

		if (state == ROW_VISIBLE ||
			(state == ROW_UNCOMMITTED &&
			 ((reader->tuple.t_data->t_infomask & HEAP_UPDATED) == 0 || TEST_DISABLED("amended_versions"))))
			return state;
		if (state == ROW_UNCOMMITTED)
			best = state;
		reader->entry = log_entries_next(reader->entries, ForwardScanDirection);
	} while (reader->entry != NULL && reader->entry->position == position);
	return best;
}

/* NULL if this read knows nothing of that transaction. */
static inline Publisher *
find_publisher(LogReader *reader, int64 leader)
{
	if (reader->publishers == NULL)
		return NULL;
	if (reader->last_publisher == NULL || reader->last_publisher->leader != leader)
		reader->last_publisher = hash_search(reader->publishers, &leader, HASH_FIND, NULL);
	return reader->last_publisher;
}

static Publisher *
enter_publisher(LogReader *reader, int64 leader)
{
	bool known;

	if (reader->publishers == NULL)
	{
		HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Publisher), .hcxt = reader->memory};

		reader->publishers = hash_create("outbox leaders", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	if (reader->last_publisher != NULL && reader->last_publisher->leader == leader)
		return reader->last_publisher;
	reader->last_publisher = hash_search(reader->publishers, &leader, HASH_ENTER, &known);
	if (!known)
		*reader->last_publisher = (Publisher){.leader = leader, .highest_run = -1};
	return reader->last_publisher;
}

static bool
known_uncommitted(LogReader *reader, int64 leader)
{
	const Publisher *publisher = find_publisher(reader, leader);

	return publisher != NULL && publisher->uncommitted;
}

/* Keeps a run of a transaction's events for a later read, as part of its last run if that is nearby. */
static void
keep_run(LogReader *reader, int64 leader, int64 next, int64 last)
{
	Publisher *publisher = enter_publisher(reader, leader);
	Pending *highest = publisher->highest_run >= 0 ? &reader->kept.items[publisher->highest_run] : NULL;

	publisher->uncommitted = true;
	if (highest != NULL && next >= highest->next && next - highest->last <= NEARBY)
	{
		highest->last = Max(highest->last, last);
		return;
	}
	if (highest == NULL || next >= highest->next)
		publisher->highest_run = reader->kept.count;
	pending_append(&reader->kept, leader, next, last);
}

static bool
leader_is_uncommitted(LogReader *reader, int64 leader)
{
	Publisher *publisher = enter_publisher(reader, leader);

	if (!publisher->checked)
	{
		/* Leaders mostly come in rising order, and then the scan need not start again. */
		if (reader->entry == NULL || reader->entry->position > leader)
			reader->positioned = false;
		move_to(reader, leader);
		publisher->checked = true;
		publisher->uncommitted =
			reader->entry != NULL && reader->entry->position == leader && examine_versions(reader) == ROW_UNCOMMITTED;
	}
	return publisher->uncommitted;
}

LogReader *
reader_begin(const Cursor *cursor, const ReadOptions *options)
{
	LogReader *reader = palloc0(sizeof(LogReader));
	int ncolumns;

	reader->options = *options;
	reader->memory = CurrentMemoryContext;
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
		else if (leader_is_uncommitted(reader, pending->leader))
			keep_run(reader, pending->leader, pending->next, pending->last);
		else
			pending_append(&reader->runs, pending->leader, pending->next, pending->last);
	}
	pending_append(&reader->gaps, GAP, cursor->high_water + 1, NOWHERE);
	reader->positioned = false;
	return reader;
}

/* The lowest position that is still to be swept. */
static inline int64
next_to_sweep(LogReader *reader)
{
	int64 from = reader->swept + 1;
	int64 next;

	while (reader->gaps.items[reader->current_gap].last < from)
		reader->current_gap++;
	next = reader->runs_reach >= from ? from : Max(from, reader->gaps.items[reader->current_gap].next);

	for (; reader->next_run < reader->runs.count; reader->next_run++)
	{
		const Pending *run = &reader->runs.items[reader->next_run];

		if (run->next > next)
			break;
		if (run->last >= from)
		{
			Publisher *publisher = enter_publisher(reader, run->leader);

			publisher->unread_upto = Max(publisher->unread_upto, run->last);
			reader->runs_reach = Max(reader->runs_reach, run->last);
			next = Max(from, run->next);
		}
	}
	return next;
}

static inline bool
is_unread(LogReader *reader, const LogEntry *entry)
{
	const Publisher *publisher;

	if (entry->position >= reader->gaps.items[reader->current_gap].next)
		return true;
	publisher = find_publisher(reader, entry->leader);
	return publisher != NULL && entry->position <= publisher->unread_upto;
}

/* Sweeps positions that have no index entry. */
static void
sweep_missing(LogReader *reader, int64 first, int64 last)
{
	first = Max(first, reader->options.extent.settled + 1);
	for (int i = reader->current_gap; first <= last && i < reader->gaps.count; i++)
	{
		const Pending *gap = &reader->gaps.items[i];

		if (gap->next > last)
			break;
		if (gap->last >= first)
			pending_append(&reader->kept, GAP, Max(first, gap->next), Min(last, gap->last));
	}
	reader->swept = last;
}

/* Whether the current row is our own, and an earlier event may have committed since our snapshot (point 8). */
static bool
would_overtake(LogReader *reader)
{
	if (!IsolationUsesXactSnapshot() || reader->options.is_latest || !is_own_publication(reader))
		return false;
	for (int i = 0; i < reader->kept.count; i++)
	{
		if (reader->kept.items[i].next < reader->entry->position)
			return true;
	}
	return false;
}

/* Whether the caller wants no visible events, and the current entry's page has no others. */
static inline bool
can_skip_page(LogReader *reader)
{
	BlockNumber block = ItemPointerGetBlockNumber(&reader->entry->header.t_tid);

	return reader->skip_all_visible && VM_ALL_VISIBLE(reader->log.heap, block, &reader->map_buffer);
}

/* Returns true if the current entry is an event to return.  Otherwise it moves the sweep past the entry. */
static inline bool
sweep_entry(LogReader *reader)
{
	int64 position = reader->entry->position;
	int64 leader = reader->entry->leader;
	RowState state;

	if (!is_unread(reader, reader->entry) || !filter_wants(reader, reader->entry) || can_skip_page(reader))
	{
		reader->swept = position;
		return false;
	}

	state = known_uncommitted(reader, leader) ? ROW_UNCOMMITTED : examine_versions(reader);
	if (state == ROW_VISIBLE && !would_overtake(reader))
		return true;
	if (state != ROW_GONE)
		keep_run(reader, leader, position, position);
	reader->swept = position;
	return false;
}

/* Moves the sweep past what the match cache knows to be of no use, and says whether there was any. */
static inline bool
skip_by_cache(LogReader *reader, int64 position)
{
	const LogFilter *filter = &reader->options.filter;
	int64 next;

	if (filter->nlanes <= 1 || filter->patterns == NULL || reader->examined - reader->examined_at_event < LONG_STRETCH)
		return false;
	if (reader->search.log == NULL)
		reader->search = (MatchSearch){&reader->log, filter->patterns, filter->npatterns, wanted_topics(reader),
									   filter->lane, filter->nlanes};
	next = match_cache_skip(&reader->search, position, &reader->examined);
	if (next > position)
		reader->swept = Min(next - 1, reader->options.extent.last);
	return next > position;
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
		if (skip_by_cache(reader, position))
			continue;

		move_to(reader, position);
		if (reader->entry == NULL || reader->entry->position > position)
			sweep_missing(reader, position, reader->entry == NULL ? last : Min(last, reader->entry->position - 1));
		else if (sweep_entry(reader))
		{
			heap_deform_tuple(&reader->tuple, RelationGetDescr(reader->log.heap),
							  reader->row.values, reader->row.nulls);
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
	reader->examined_at_event = reader->examined;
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
	keep_unswept(reader, reader->runs.items, reader->runs.count);
	pending_compact(&reader->kept);

	if (BufferIsValid(reader->buffer))
		ReleaseBuffer(reader->buffer);
	if (BufferIsValid(reader->map_buffer))
		ReleaseBuffer(reader->map_buffer);
	if (reader->publishers != NULL)
		hash_destroy(reader->publishers);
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
	ReadOptions options = {.extent = log_extent(), .is_latest = true};
	bool all_have_ended = !others_may_be_publishing();
	LogReader *reader;

	/* Take the snapshot before the search by time, so that an event which commits too late for it stays pending. */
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
