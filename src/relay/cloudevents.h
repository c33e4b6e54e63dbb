/*
 * cloudevents.h
 *	  An event as CloudEvents 1.0.
 */
#ifndef RELAY_CLOUDEVENTS_H
#define RELAY_CLOUDEVENTS_H

#include "relay/text.h"
#include "relay/event.h"

/*
 * The attributes for binary mode, ended by a NULL name and valid until this
 * thread's next call. Names have no prefix and values are not escaped. The
 * content type is left out, since every binding has its own place for it.
 */
extern const EventHeader *cloudevent_attributes(const Event *event);

extern const char *cloudevent_type(const Event *event);
extern const char *cloudevent_content_type(const Event *event);

/* Appends the event in the JSON format, on one line, without a line break. */
extern void cloudevent_append_json(StringInfo buffer, const Event *event);

#endif
