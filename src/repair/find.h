/*
 * find.h
 *	  Finding retained events by their id or key.
 *
 * The log has no index on either, since every publish would pay for it.
 */
#ifndef OUTBOX_FIND_H
#define OUTBOX_FIND_H

#include "core/sql.h"
#include "events/log.h"

/* Copies of events without their payloads, headers and tuples, in order of position. */
typedef struct FoundEvents
{
	EventRow *items;
	int count;
	int capacity;
} FoundEvents;

#define found_id(event) DatumGetUUIDP((event)->values[EVENT_ID])
#define found_topic(event) ((const text *) DatumGetPointer((event)->values[EVENT_TOPIC]))

/* Every event that has one of these ids.  A default id takes a probe; all others share one pass over the log. */
extern FoundEvents find_by_ids(const Datum *ids, int nids);

/* The same, but raises 42704 if no event has one of the ids. */
extern FoundEvents require_by_ids(const Datum *ids, int nids);

/* Every event with that key, in one pass over the log's index. */
extern FoundEvents find_by_key(const text *key);

/*
 * The events with that id, or that key, whose deliver_at has not come.  These pass over the index of such events, and
 * not over the log.
 */
extern FoundEvents find_delayed_by_id(const pg_uuid_t *id);
extern FoundEvents find_delayed_by_key(const text *key);

/* The events whose positions are in the first column of a query's result. */
extern FoundEvents find_by_positions(const SqlResult *positions);

/* The index of the event at that position, or -1. */
extern int found_index(const FoundEvents *events, int64 position);

/* Is there one at that position?  This is a test for passed_remove_if(). */
extern bool found_has(int64 position, void *events);

/* Their positions, as a bigint[].  There must be at least one. */
extern SqlArg found_positions(const FoundEvents *events);

#endif
