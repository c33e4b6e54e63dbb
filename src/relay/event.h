/*
 * event.h
 *	  One leased event, as a sink sees it.
 */
#ifndef RELAY_EVENT_H
#define RELAY_EVENT_H

#include "relay/text.h"

#define UUID_BYTES 16
#define UUID_TEXT_SIZE 37

/* All text is UTF-8 and ends in a NUL. It may hold any other character. */
typedef struct Event
{
	char id[UUID_TEXT_SIZE];
	const char *topic;
	const char *key;  /* or NULL */
	const char *type; /* or NULL */

	const char *body; /* the payload: JSON text, or any bytes */
	size_t body_length;
	bool body_is_json;

	const char *headers_json; /* or NULL */
	const char *header_pairs; /* read with event_next_header() */
	size_t header_pairs_length;

	bool has_version;
	int64_t version;
	int64_t published_at; /* microseconds since 1970 */
	int attempt;
	bool wants_reply; /* it is a command, and the route has --reply */

	const char *subscription;
	int64_t rewinds; /* how often the subscription had been rewound when this was leased */

	/* The sink's own, while it holds the event. */
	struct Event *next;
	int64_t sink_number;
} Event;

typedef struct EventHeader
{
	const char *name;
	const char *value;
} EventHeader;

/* A first-in, first-out list through Event.next. All zeroes is empty. */
typedef struct EventQueue
{
	Event *head;
	Event *tail;
	int length;
} EventQueue;

/* Steps through the headers; start with "EventHeader header = {0}". */
extern bool event_next_header(const Event *event, EventHeader *header);

/* The value of the header with this name, in any letter case, or NULL. */
extern const char *event_header(const Event *event, const char *name);

/*
 * Appends an id for a broker that drops repeats. It is the same when the relay
 * sends the event again, and differs for another subscription and after a seek.
 * It is under 128 bytes of letters, digits and "-", and begins with the event's id.
 */
extern void event_append_deduplication_id(StringInfo string, const Event *event);

extern void queue_push(EventQueue *queue, Event *event);

/* NULL when the queue is empty. */
extern Event *queue_pop(EventQueue *queue);

#endif
