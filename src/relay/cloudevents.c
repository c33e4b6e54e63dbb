/*
 * cloudevents.c
 *	  An event as CloudEvents 1.0.
 */
#include "postgres_fe.h"

#include "relay/cloudevents.h"

#include <inttypes.h>
#include <time.h>

#define SPEC_VERSION "1.0"
#define MAX_ATTRIBUTES 10
#define MICROSECONDS 1000000

/* Each of a topic's 255 bytes can become four in UTF-8, and each of those three when escaped. */
#define MAX_SOURCE_BYTES 4096

/* RFC 3339 in UTC. Neighbouring events mostly share everything but the fraction. */
static const char *
format_time(int64_t microseconds)
{
	static _Thread_local char text[64];
	static _Thread_local size_t fraction_at;
	static _Thread_local time_t formatted_second;
	int64_t fraction = (microseconds % MICROSECONDS + MICROSECONDS) % MICROSECONDS;
	time_t second = (time_t) (microseconds / MICROSECONDS - (microseconds % MICROSECONDS < 0));

	if (fraction_at == 0 || second != formatted_second)
	{
		struct tm fields = {0};

		gmtime_r(&second, &fields);
		fraction_at = (size_t) snprintf(text, sizeof(text), "%04d-%02d-%02dT%02d:%02d:%02d.000000Z",
										fields.tm_year + 1900, fields.tm_mon + 1, fields.tm_mday,
										fields.tm_hour, fields.tm_min, fields.tm_sec) -
					  sizeof("000000");
		formatted_second = second;
	}
	for (size_t digit = 6; digit > 0; digit--, fraction /= 10)
		text[fraction_at + digit - 1] = (char) ('0' + fraction % 10);
	return text;
}

static EventHeader *
add_attribute(EventHeader *next, const char *name, const char *value)
{
	if (value != NULL)
		*next++ = (EventHeader){name, value};
	return next;
}

static void
append_source(StringInfo buffer, const Event *event)
{
	appendStringInfoString(buffer, "/outbox/");
	text_append_percent_encoded(buffer, event->topic, is_plain_in_url);
}

/* Adds the attributes that an event may lack, and ends the list. */
static void
add_extensions(EventHeader *next, const Event *event)
{
	static _Thread_local char version[24];

	next = add_attribute(next, "partitionkey", event->key);
	if (event->has_version)
	{
		(void) snprintf(version, sizeof(version), "%" PRId64, event->version);
		next = add_attribute(next, "outboxversion", version);
	}
	if (event->headers_json != NULL)
	{
		next = add_attribute(next, "outboxheaders", event->headers_json);
		next = add_attribute(next, "traceparent", event_header(event, "traceparent"));
		next = add_attribute(next, "tracestate", event_header(event, "tracestate"));
	}
	next->name = NULL;
}

const char *
cloudevent_type(const Event *event)
{
	return event->type ? event->type : event->topic;
}

const EventHeader *
cloudevent_attributes(const Event *event)
{
	static _Thread_local EventHeader attributes[MAX_ATTRIBUTES + 1];
	static _Thread_local char source[MAX_SOURCE_BYTES];
	StringInfoData built;
	EventHeader *next = attributes;

	initStringInfo(&built);
	append_source(&built, event);
	strlcpy(source, built.data, sizeof(source));
	text_free(&built);
	next = add_attribute(next, "specversion", SPEC_VERSION);
	next = add_attribute(next, "id", event->id);
	next = add_attribute(next, "source", source);
	next = add_attribute(next, "type", cloudevent_type(event));
	next = add_attribute(next, "time", format_time(event->published_at));
	add_extensions(next, event);
	return attributes;
}

const char *
cloudevent_content_type(const Event *event)
{
	return event->body_is_json ? "application/json" : "application/octet-stream";
}

void
cloudevent_append_json(StringInfo buffer, const Event *event)
{
	EventHeader extensions[MAX_ATTRIBUTES + 1];

	/* The id, source and time hold nothing that needs escaping. */
	appendStringInfoString(buffer, "{\"specversion\":\"" SPEC_VERSION "\",\"id\":\"");
	appendBinaryStringInfo(buffer, event->id, UUID_TEXT_SIZE - 1);
	appendStringInfoString(buffer, "\",\"source\":\"");
	append_source(buffer, event);
	appendStringInfoString(buffer, "\",\"type\":");
	text_append_json_string(buffer, cloudevent_type(event));
	appendStringInfoString(buffer, ",\"time\":\"");
	appendStringInfoString(buffer, format_time(event->published_at));
	appendStringInfoString(buffer, "\",\"");

	add_extensions(extensions, event);
	for (const EventHeader *extension = extensions; extension->name; extension++)
	{
		appendStringInfoString(buffer, extension->name);
		appendStringInfoString(buffer, "\":");
		text_append_json_string(buffer, extension->value);
		appendStringInfoString(buffer, ",\"");
	}
	appendStringInfoString(buffer, "datacontenttype\":\"");
	appendStringInfoString(buffer, cloudevent_content_type(event));

	/* The payload is never parsed here, so its numbers stay as they are stored. */
	if (event->body_is_json)
	{
		appendStringInfoString(buffer, "\",\"data\":");
		appendBinaryStringInfo(buffer, event->body, event->body_length);
		appendStringInfoChar(buffer, '}');
	}
	else
	{
		appendStringInfoString(buffer, "\",\"data_base64\":\"");
		text_append_base64(buffer, event->body, event->body_length);
		appendStringInfoString(buffer, "\"}");
	}
}
