/*
 * log.h
 *	  The table of events, and finding rows in it.
 */
#ifndef OUTBOX_LOG_H
#define OUTBOX_LOG_H

#include "access/htup_details.h"
#include "access/itup.h"
#include "core/store.h"
#include "utils/uuid.h"

enum
{
	EVENT_POSITION,
	EVENT_LEADER,
	EVENT_STORED_AT,
	EVENT_ID,
	EVENT_KEY_HASH,
	EVENT_TOPIC,
	EVENT_PAYLOAD,
	EVENT_KEY,
	EVENT_TYPE,
	EVENT_PAYLOAD_BYTES,
	EVENT_HEADERS,
	EVENT_VERSION,
	EVENT_DELIVER_AT,
	EVENT_PUBLISHED_AT,
	EVENT_COLUMNS
};

extern TableDef event_table;

/* An entry of the log's index.  No column is ever NULL, so it has one layout. */
typedef struct LogEntry
{
	IndexTupleData header;
	int64 position;
	int64 leader;
	uint32 key_hash;
	char topic[FLEXIBLE_ARRAY_MEMBER]; /* a text */
} LogEntry;

/* A stored event.  It points into a pinned page, and lasts until its source moves on. */
typedef struct EventRow
{
	HeapTuple tuple;
	Datum *values;
	bool *nulls;
} EventRow;

#define event_position(row) DatumGetInt64((row)->values[EVENT_POSITION])
#define event_leader(row) DatumGetInt64((row)->values[EVENT_LEADER])
#define event_stored_at(row) DatumGetTimestampTz((row)->values[EVENT_STORED_AT])
#define event_key_hash(row) DatumGetUInt32((row)->values[EVENT_KEY_HASH])
#define event_key(row) ((row)->nulls[EVENT_KEY] ? NULL : DatumGetTextPP((row)->values[EVENT_KEY]))

/* When it may first be delivered; DT_NOBEGIN without a deliver_at. */
#define event_deliver_at(row) \
	((row)->nulls[EVENT_DELIVER_AT] ? DT_NOBEGIN : DatumGetTimestampTz((row)->values[EVENT_DELIVER_AT]))

/* Whether the current transaction published it. */
extern bool event_is_own(HeapTuple event);

/* Use event_is_changing() instead. */
extern bool event_has_changer(HeapTuple event);

/*
 * Whether an open transaction is amending, withdrawing or erasing the event, or one has done so since the snapshot
 * under which this row was found.  Such a row must not be handed out.
 */
static inline bool
event_is_changing(const EventRow *event)
{
	return (event->tuple->t_data->t_infomask & HEAP_XMAX_INVALID) == 0 && event_has_changer(event->tuple);
}

/* Starts a scan of the index alone, which shows entries whether or not their rows are live. */
extern IndexScanDesc log_entries_begin(Store *log);

/* Restarts the scan, and limits it to the entries at or above that position. */
extern void log_entries_seek(IndexScanDesc entries, int64 position);

/* The next entry, valid until the scan moves, or NULL at the end. */
extern const LogEntry *log_entries_next(IndexScanDesc entries, ScanDirection direction);

/* The highest position in the index, or "floor" if that is higher. */
extern int64 log_highest_position(Store *log, int64 floor);

/* Fetches committed events, and one's own, by position.  Start from zeroes. */
typedef struct LogFetcher
{
	bool open;
	Store log;
	StoreScan scan;
	EventRow row;
	int64 fetched;	 /* the position that log_fetch() was last asked for */
	bool runs_on;	 /* the scan stands there, and goes on to higher positions */
	bool met_a_hole; /* so counting entries does not lead to a position */
} LogFetcher;

/* The event at that position, valid until the next call, or NULL if it is gone. */
extern const EventRow *log_fetch(LogFetcher *fetcher, int64 position);

/* Releases what the fetcher holds.  It may be used again. */
extern void log_fetcher_end(LogFetcher *fetcher);

/* Makes the default id of the event that is being stored at that position and time. */
extern void log_default_id(pg_uuid_t *id, int64 position, TimestampTz stored_at);

/* The lowest position at which an event could have got this id by default. */
extern int64 log_lowest_position_for(const pg_uuid_t *id);

/* The event whose default id this is, in one probe.  NULL if it is gone, or if its id came from elsewhere. */
extern const EventRow *log_fetch_by_default_id(LogFetcher *fetcher, const pg_uuid_t *id);

/* The position of the first event stored at or after that time, or last + 1. */
extern int64 log_position_at(TimestampTz time, int64 last);

#endif
