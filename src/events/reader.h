/*
 * reader.h
 *	  Moving a cursor through the log.
 */
#ifndef OUTBOX_READER_H
#define OUTBOX_READER_H

#include "events/cursor.h"
#include "events/log.h"
#include "events/position.h"

/* Which events a reader wants.  It is tested in the index. */
typedef struct LogFilter
{
	const Datum *patterns; /* texts; NULL for every topic */
	int npatterns;
	uint32 lane;
	uint32 nlanes; /* 0 for every key */
} LogFilter;

typedef struct ReadOptions
{
	Snapshot snapshot; /* MVCC, and active or registered */
	LogExtent extent;
	LogFilter filter;
	bool committed_only; /* leave this transaction's own events pending */
} ReadOptions;

typedef struct LogReader LogReader;

extern bool filter_wants_topic(const LogFilter *filter, const text *topic);

extern LogReader *reader_begin(const Cursor *cursor, const ReadOptions *options);

/*
 * The unread visible event with the lowest position, or NULL.  It stays unread
 * until reader_advance().  Also NULL once the reader has examined "bound"
 * index entries in all.
 */
extern const EventRow *reader_peek(LogReader *reader, int64 bound);
extern void reader_advance(LogReader *reader);

#define UNBOUNDED PG_INT64_MAX

extern int64 reader_examined(const LogReader *reader);

/* Returns the cursor that covers all that is still unread. */
extern Cursor reader_end(LogReader *reader);

/* A cursor past the events stored before that time, but for what has yet to commit.  DT_NOEND is past all. */
extern Cursor cursor_since(TimestampTz time);

#endif
