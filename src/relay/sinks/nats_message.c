/*
 * nats_message.c
 *	  An event's subject and headers in NATS: CloudEvents binary mode.
 */
#include "postgres_fe.h"

#include "relay/sinks/nats_message.h"

#include "relay/cloudevents.h"

/* The server hangs up on a protocol line of more than 4 KiB. */
#define MAX_SUBJECT_BYTES 2048

/*
 * The server acts on headers of this kind; Nats-Rollup empties a stream. It
 * finds them by searching the header block, so values must not hold one either.
 */
#define SERVER_HEADER "Nats-"

const char *
nats_check_subject(const char *subject)
{
	if (strlen(subject) > MAX_SUBJECT_BYTES)
		return "it is too long";
	if (*subject == '$' || strncmp(subject, "_INBOX.", strlen("_INBOX.")) == 0)
		return "those that begin with \"$\" or \"_INBOX.\" are the server's own";
	for (const char *at = subject; *at != '\0'; at++)
	{
		if ((unsigned char) *at <= ' ' || *at == '\x7f')
			return "it holds a space or a control character";
	}
	for (const char *token = subject;; token++)
	{
		size_t length = strcspn(token, ".");

		if (length == 0 || (length == 1 && (*token == '*' || *token == '>')))
			return "a part between dots is empty or a wildcard";
		token += length;
		if (*token == '\0')
			return NULL;
	}
}

/* Whether the header would arrive as it is, and mean nothing to the server. */
static bool
is_plain_header(const EventHeader *header)
{
	size_t length = strlen(header->value);

	if (*header->name == '\0' || strncasecmp(header->name, "ce-", strlen("ce-")) == 0 ||
		strcasecmp(header->name, "content-type") == 0 || strcasecmp(header->name, "status") == 0 ||
		strncasecmp(header->name, SERVER_HEADER, strlen(SERVER_HEADER)) == 0 ||
		strstr(header->name, SERVER_HEADER) != NULL || strstr(header->value, SERVER_HEADER) != NULL)
		return false;
	for (const char *at = header->name; *at != '\0'; at++)
	{
		if ((unsigned char) *at <= ' ' || (unsigned char) *at > '~' || *at == ':')
			return false;
	}
	for (const char *at = header->value; *at != '\0'; at++)
	{
		if ((unsigned char) *at < ' ' || *at == '\x7f')
			return false;
	}
	return length > 0 && header->value[0] != ' ' && header->value[length - 1] != ' ';
}

static natsStatus
set_attribute(natsMsg *message, StringInfo value, const EventHeader *attribute)
{
	const char *text = attribute->value;
	const char *found;
	char name[32] = "ce-";

	/* Escaping a character that needs none is allowed, and hides SERVER_HEADER. */
	text_reset(value);
	while ((found = strstr(text, SERVER_HEADER)) != NULL)
	{
		char *before = pnstrdup(text, (size_t) (found - text));

		text_append_percent_encoded(value, before, is_plain_in_header);
		appendStringInfo(value, "%%%02X", (unsigned int) *found);
		text = found + 1;
		free(before);
	}
	text_append_percent_encoded(value, text, is_plain_in_header);

	strlcat(name, attribute->name, sizeof(name));
	return natsMsgHeader_Set(message, name, value->data);
}

natsStatus
nats_set_headers(natsMsg *message, const Event *event, bool has_deduplication_id)
{
	natsStatus status = natsMsgHeader_Set(message, "ce-datacontenttype", cloudevent_content_type(event));
	EventHeader header = {0};
	StringInfoData value;

	initStringInfo(&value);
	event_append_deduplication_id(&value, event);
	if (status == NATS_OK && has_deduplication_id)
		status = natsMsgHeader_Set(message, "Nats-Msg-Id", value.data);
	for (const EventHeader *attribute = cloudevent_attributes(event); status == NATS_OK && attribute->name; attribute++)
		status = set_attribute(message, &value, attribute);
	while (status == NATS_OK && event_next_header(event, &header))
	{
		if (is_plain_header(&header))
			status = natsMsgHeader_Set(message, header.name, header.value);
	}
	text_free(&value);
	return status;
}
