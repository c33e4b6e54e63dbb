/*
 * event.c
 *	  An event's headers, and queues of events.
 */
#include "relay/event.h"

#include <string.h>
#include <strings.h>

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
