/*
 * log.c
 *	  The table of events, and finding rows in it.
 */
#include "postgres.h"

#include "access/multixact.h"
#include "access/transam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "core/ids.h"
#include "core/testing.h"
#include "events/log.h"
#include "port/pg_bswap.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

/* How far stored_at may run backwards along the log, by a stalled publisher or a clock step. */
#define CLOCK_DISORDER (10 * USECS_PER_SEC)

/* Stepping over this many index entries is still cheaper than a probe. */
#define FEW_STEPS 16

TableDef event_table = {
	"event",
	"int8 int8 timestamptz uuid int4 text jsonb text text bytea jsonb int8 timestamptz timestamptz",
	{"event_pkey", "event_delayed"}};

bool
event_is_own(HeapTuple event)
{
	return !HeapTupleHeaderXminCommitted(event->t_data) &&
		   TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(event->t_data));
}

/* The page is only pinned.  The locker is asked about first, since it may delete the row and commit meanwhile. */
bool
event_has_changer(HeapTuple event)
{
	HeapTupleHeader header = event->t_data;
	TransactionId changer = HeapTupleHeaderGetRawXmax(header);

	if (TEST_DISABLED("changing_events"))
		return false;
	if (HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask) && HEAP_XMAX_IS_EXCL_LOCKED(header->t_infomask) &&
		((header->t_infomask & HEAP_XMAX_IS_MULTI) != 0 ? MultiXactIdIsRunning(changer, true)
														: TransactionIdIsInProgress(changer)))
		return true;
	pg_read_barrier();
	if (HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask))
		return false;
	changer = HeapTupleHeaderGetUpdateXid(header);
	return TransactionIdIsNormal(changer) && (TransactionIdIsInProgress(changer) || TransactionIdDidCommit(changer));
}

IndexScanDesc
log_entries_begin(Store *log)
{
	IndexScanDesc entries = compat_index_beginscan(log->heap, store_index(log, 0), SnapshotAny, 1);

	/* This also keeps the index page pinned, so vacuum cannot reuse a TID that it holds. */
	entries->xs_want_itup = true;
	return entries;
}

void
log_entries_seek(IndexScanDesc entries, int64 position)
{
	ScanKeyData key;

	store_key_int8(&key, 0, BTGreaterEqualStrategyNumber, position);
	index_rescan(entries, &key, 1, NULL, 0);
}

const LogEntry *
log_entries_next(IndexScanDesc entries, ScanDirection direction)
{
	return index_getnext_tid(entries, direction) == NULL ? NULL : (const LogEntry *) entries->xs_itup;
}

int64
log_highest_position(Store *log, int64 floor)
{
	IndexScanDesc entries = log_entries_begin(log);
	const LogEntry *entry;
	int64 highest;

	log_entries_seek(entries, floor + 1);
	entry = log_entries_next(entries, BackwardScanDirection);
	highest = entry != NULL ? entry->position : floor;
	index_endscan(entries);
	return highest;
}

static void
fetcher_seek(LogFetcher *fetcher, StrategyNumber strategy, int64 position)
{
	ScanKeyData key;

	store_key_int8(&key, 0, strategy, position);
	fetcher->runs_on = false;
	if (fetcher->open)
		store_scan_restart(&fetcher->scan, &key, 1);
	else
	{
		store_open(&fetcher->log, &event_table, AccessShareLock);
		store_scan_begin(&fetcher->scan, &fetcher->log, 0, SnapshotSelf, &key, 1);
		fetcher->open = true;
	}
}

static const EventRow *
fetcher_next(LogFetcher *fetcher)
{
	if (!store_scan_next(&fetcher->scan, ForwardScanDirection))
		return NULL;
	fetcher->row = (EventRow){fetcher->scan.tuple, fetcher->scan.values, fetcher->scan.nulls};
	return &fetcher->row;
}

/* Gets to a position a little above the last one without a new descent.  NULL if that did not lead there. */
static const EventRow *
fetcher_step_to(LogFetcher *fetcher, int64 position)
{
	int64 skip = fetcher->runs_on ? position - fetcher->fetched - 1 : 0;
	const EventRow *row;

	if (!fetcher->runs_on)
		fetcher_seek(fetcher, BTGreaterEqualStrategyNumber, position);
	while (skip > 0 && index_getnext_tid(fetcher->scan.scan, ForwardScanDirection) != NULL)
		skip--;
	row = skip == 0 ? fetcher_next(fetcher) : NULL;
	fetcher->runs_on = row != NULL && event_position(row) == position;
	fetcher->met_a_hole = !fetcher->runs_on;
	return fetcher->runs_on ? row : NULL;
}

const EventRow *
log_fetch(LogFetcher *fetcher, int64 position)
{
	const EventRow *row = NULL;

	if (fetcher->open && !fetcher->met_a_hole && position > fetcher->fetched &&
		position - fetcher->fetched <= FEW_STEPS)
		row = fetcher_step_to(fetcher, position);
	fetcher->fetched = position;

	/* If an amendment commits during a probe, that probe can miss both versions of the row. */
	for (int probes = 0; probes < 2 && row == NULL; probes++)
	{
		fetcher_seek(fetcher, BTEqualStrategyNumber, position);
		row = fetcher_next(fetcher);
	}
	return row;
}

/*
 * An index on id would add 45% to a publish.  Instead, the last four bytes of a
 * default id hold the low half of its position.  They are masked by a hash of
 * the random bytes before them, so that they spread as evenly as those do.
 */
#define ID_RANDOM_OFFSET 8
#define ID_POSITION_OFFSET 12

static uint32
id_word(const pg_uuid_t *id, int offset)
{
	uint32 word;

	memcpy(&word, id->data + offset, sizeof(word));
	return pg_ntoh32(word);
}

void
log_default_id(pg_uuid_t *id, int64 position, TimestampTz stored_at)
{
	uint32 masked;

	uuid_generate(id, stored_at);
	masked = pg_hton32((uint32) position ^ murmurhash32(id_word(id, ID_RANDOM_OFFSET)));
	memcpy(id->data + ID_POSITION_OFFSET, &masked, sizeof(masked));
}

int64
log_lowest_position_for(const pg_uuid_t *id)
{
	return id_word(id, ID_POSITION_OFFSET) ^ murmurhash32(id_word(id, ID_RANDOM_OFFSET));
}

const EventRow *
log_fetch_by_default_id(LogFetcher *fetcher, const pg_uuid_t *id)
{
	int64 position = log_lowest_position_for(id);

	for (;;)
	{
		const EventRow *row;

		fetcher_seek(fetcher, BTGreaterEqualStrategyNumber, position);
		row = fetcher_next(fetcher);
		if (row == NULL || uuid_equal(DatumGetUUIDP(row->values[EVENT_ID]), id))
			return row;

		/* Go on to the next position with the same low half that lies at or beyond this row. */
		position += TYPEALIGN64(INT64CONST(1) << 32, Max(event_position(row) - position, 1));
	}
}

void
log_fetcher_end(LogFetcher *fetcher)
{
	if (fetcher->open)
	{
		store_scan_end(&fetcher->scan);
		store_close(&fetcher->log);
		fetcher->open = false;
	}
}

/* The log is only roughly in order of time, so the binary search aims early, and a scan goes on from there. */
int64
log_position_at(TimestampTz time, int64 last)
{
	LogFetcher fetcher = {0};
	const EventRow *row;
	int64 low = 1;
	int64 high = last + 1;
	int64 found;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		fetcher_seek(&fetcher, BTGreaterEqualStrategyNumber, middle);
		row = fetcher_next(&fetcher);
		if (row != NULL && event_stored_at(row) + CLOCK_DISORDER < time)
			low = event_position(row) + 1;
		else
			high = middle;
	}

	fetcher_seek(&fetcher, BTGreaterEqualStrategyNumber, low);
	do
		row = fetcher_next(&fetcher);
	while (row != NULL && event_position(row) <= last && event_stored_at(row) < time);
	found = row == NULL ? last + 1 : Min(event_position(row), last + 1);
	log_fetcher_end(&fetcher);
	return found;
}
