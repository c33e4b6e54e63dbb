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
	bool is_latest;		 /* the snapshot was taken for this read, so this transaction's own events overtake none */
} ReadOptions;

typedef struct LogReader LogReader;

/* Whether a topic matches the filter's patterns.  It tries every one: for many topics, see topic_set.h. */
extern bool filter_wants_topic(const LogFilter *filter, const text *topic);

/* Starts a read, in the current memory context.  The cursor is not changed; reader_end() gives the new one. */
extern LogReader *reader_begin(const Cursor *cursor, const ReadOptions *options);

/*
 * The unread visible event with the lowest position, or NULL.  It stays unread
 * until reader_advance().  Also NULL once the reader has examined "bound"
 * index entries in all.
 */
extern const EventRow *reader_peek(LogReader *reader, int64 bound);

/* Marks the event that reader_peek() gave as read. */
extern void reader_advance(LogReader *reader);

#define UNBOUNDED PG_INT64_MAX

/* How many index entries the read has examined so far. */
extern int64 reader_examined(const LogReader *reader);

/* Ends the read, and returns the cursor that covers all that is still unread. */
extern Cursor reader_end(LogReader *reader);

/*
 * A cursor that covers the events stored at or after that time, and all that
 * have yet to commit.  With DT_NOEND it covers only the latter.
 */
extern Cursor cursor_since(TimestampTz time);

#endif
