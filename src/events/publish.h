/*
 * publish.h
 *	  Appending an event to the log.
 */
#ifndef OUTBOX_PUBLISH_H
#define OUTBOX_PUBLISH_H

#include "datatype/timestamp.h"
#include "fmgr.h"
#include "utils/uuid.h"

/* Start from zeroes: a zero pointer or Datum is NULL.  Exactly one of the payloads is set. */
typedef struct Event
{
	const text *topic;
	const text *key;
	const text *type;
	Datum payload;
	Datum payload_bytes;
	Datum headers;
	const int64 *version;
	const pg_uuid_t *id; /* NULL makes a new one */
	bool id_is_claimed;	 /* the caller has made sure that the id is new */
	const TimestampTz *deliver_at;
	const TimestampTz *published_at; /* NULL is now */
} Event;

/* The key_hash of the events that have this key. */
extern uint32 event_hash_key(const text *key);

/* Whether the events that have this leader were published by the current transaction. */
extern bool is_own_leader(int64 position);

/* Headers as a flat object of strings within its limit.  NULL gives (Datum) 0. */
extern Datum arg_headers(FunctionCallInfo fcinfo, int n);

/*
 * Says whether an event with an id of the publisher's choosing is new.  The
 * keys that remember such ids belong to a higher layer, so the library sets
 * this when it loads.
 */
extern bool (*event_id_hook)(const Event *event);

/*
 * Stores the event in the current transaction and returns its id.  It stores
 * nothing if it repeats an event with that id.  The caller has checked the
 * fields, the capability and require_writable().
 */
extern pg_uuid_t event_publish(const Event *event);

#endif
