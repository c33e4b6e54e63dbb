/*
 * event.c
 *	  An event's headers, and queues of events.
 */
#include "postgres_fe.h"

#include "relay/event.h"

#include "common/hashfn.h"

/* The database sends names and values in turn, each ended by a NUL. */
bool
event_next_header(const Event *event, EventHeader *header)
{
	const char *name = header->value ? strchr(header->value, '\0') + 1 : event->header_pairs;

	if (name == NULL || name >= event->header_pairs + event->header_pairs_length)
		return false;
	header->name = name;
	header->value = strchr(name, '\0') + 1;
	return true;
}

const char *
event_header(const Event *event, const char *name)
{
	EventHeader header = {0};

	while (event_next_header(event, &header))
	{
		if (strcasecmp(header.name, name) == 0)
			return header.value;
	}
	return NULL;
}

void
event_append_deduplication_id(StringInfo string, const Event *event)
{
	uint64 name =
		hash_bytes_extended((const unsigned char *) event->subscription, (int) strlen(event->subscription), 0);

	appendStringInfo(string, "%s-%016llx-%lld", event->id, (unsigned long long) name, (long long) event->rewinds);
}

void
queue_push(EventQueue *queue, Event *event)
{
	event->next = NULL;
	if (queue->head == NULL)
		queue->head = event;
	else
		queue->tail->next = event;
	queue->tail = event;
	queue->length++;
}

Event *
queue_pop(EventQueue *queue)
{
	Event *event = queue->head;

	if (event != NULL)
	{
		queue->head = event->next;
		queue->length--;
	}
	return event;
}
