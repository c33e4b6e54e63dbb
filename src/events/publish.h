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
	const TimestampTz *deliver_at;
	const TimestampTz *published_at; /* NULL is now */
} Event;

/* Headers as a flat object of strings within its limit.  NULL gives (Datum) 0. */
extern Datum arg_headers(FunctionCallInfo fcinfo, int n);

/*
 * Stores the event in the current transaction and returns its id.  The caller
 * has checked the fields, the capability and require_writable().
 */
extern pg_uuid_t event_publish(const Event *event);

#endif
