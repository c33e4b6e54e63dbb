/*
 * amqp_message.c
 *	  An event's properties and headers in AMQP 0-9-1: CloudEvents binary mode.
 */
#include "postgres_fe.h"

#include "relay/sinks/amqp_message.h"

#include "relay/cloudevents.h"

#define MAX_HEADER_NAME 128
#define ATTRIBUTE_PREFIX "cloudEvents_"
#define POOL_PAGE_BYTES 4096

/* In a table: the name's length, the value's type, the value's length. */
#define FIELD_OVERHEAD (1 + 1 + 4)

/* Ample for the frame's own bytes and every property but the headers. */
#define PROPERTIES_OVERHEAD 512

/* RabbitMQ decodes headers with this prefix, and the body of a message of this type, and fails if it cannot. */
#define ENCODED_HEADER_PREFIX "x-amqp-1.0-"
#define ENCODED_TYPE "amqp-1.0"

/* Returns false if the field does not fit. */
static bool
add_field(AmqpHeaders *headers, const char *prefix, const EventHeader *header)
{
	size_t name_length = strlen(prefix) + strlen(header->name);
	amqp_table_entry_t field = {.value = {AMQP_FIELD_KIND_UTF8, {.bytes = amqp_cstring_bytes(header->value)}}};
	size_t bytes = FIELD_OVERHEAD + name_length + field.value.value.bytes.len;

	if (bytes > headers->room)
		return false;
	field.key = (amqp_bytes_t){name_length, amqp_pool_alloc(&headers->names, name_length + 1)};
	if (field.key.bytes == NULL)
		return false;
	stpcpy(stpcpy(field.key.bytes, prefix), header->name);
	appendBinaryStringInfo(&headers->fields, (const char *) &field, sizeof(field));
	headers->room -= bytes;
	return true;
}

/* RabbitMQ routes by CC and BCC, and keeps its own books in some "x-" headers. */
static bool
is_plain_header(const char *name)
{
	static const char *const reserved[] = {"CC", "BCC", "x-cc", "x-death", "x-opt-deaths", "x-received-from"};

	for (size_t i = 0; i < lengthof(reserved); i++)
	{
		if (strcmp(name, reserved[i]) == 0)
			return false;
	}
	return *name != '\0' && strlen(name) <= MAX_HEADER_NAME && !starts_with(name, ENCODED_HEADER_PREFIX) &&
		   strncasecmp(name, ATTRIBUTE_PREFIX, strlen(ATTRIBUTE_PREFIX)) != 0;
}

bool
amqp_build_properties(const Event *event, int frame_max, AmqpHeaders *headers, amqp_basic_properties_t *properties)
{
	const char *type = cloudevent_type(event);
	EventHeader header = {0};

	if (headers->fields.data == NULL)
		init_amqp_pool(&headers->names, POOL_PAGE_BYTES);
	recycle_amqp_pool(&headers->names);
	text_reset(&headers->fields);
	headers->room = (size_t) Max(frame_max - PROPERTIES_OVERHEAD, 0);
	for (const EventHeader *attribute = cloudevent_attributes(event); attribute->name; attribute++)
	{
		if (!add_field(headers, ATTRIBUTE_PREFIX, attribute))
			return false;
	}

	/* One that is left out still travels in outboxheaders. */
	while (event_next_header(event, &header))
	{
		if (is_plain_header(header.name))
			add_field(headers, "", &header);
	}

	*properties = (amqp_basic_properties_t){
		._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG |
				  AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG,
		.content_type = amqp_cstring_bytes(cloudevent_content_type(event)),
		.headers = {(int) (headers->fields.len / sizeof(amqp_table_entry_t)), (void *) headers->fields.data},
		.delivery_mode = AMQP_DELIVERY_PERSISTENT,
		.message_id = amqp_cstring_bytes(event->id),
		.timestamp = (uint64_t) Max(event->published_at / 1000000, 0),
		.type = amqp_cstring_bytes(type)};

	/* Text can grow past 255 bytes on its way from the database's encoding. */
	if (properties->type.len <= MAX_SHORT_STRING && strcmp(type, ENCODED_TYPE) != 0)
		properties->_flags |= AMQP_BASIC_TYPE_FLAG;
	return true;
}

void
amqp_free_headers(AmqpHeaders *headers)
{
	text_free(&headers->fields);
	empty_amqp_pool(&headers->names);
}
