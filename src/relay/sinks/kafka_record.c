/*
 * kafka_record.c
 *	  An event as a Kafka record: in CloudEvents binary mode, or as Debezium's
 *	  outbox event router would have sent it.
 *
 * The router only picks the columns. Kafka Connect's converters then turn the key
 * and the value into bytes, so consumers depend on the settings of both. The
 * parameters here have the names and the defaults of those settings.
 */
#include "postgres_fe.h"

#include "relay/sinks/kafka_record.h"

#include "relay/cloudevents.h"
#include "relay/log.h"

#define PLACEMENT "table.fields.additional.placement"

#define KEY_SCHEMA "{\"type\":\"string\",\"optional\":false}"
#define NULL_KEY_SCHEMA "{\"type\":\"string\",\"optional\":true}"
#define JSON_SCHEMA "{\"type\":\"string\",\"optional\":true,\"name\":\"io.debezium.data.Json\",\"version\":1}"
#define BYTES_SCHEMA "{\"type\":\"bytes\",\"optional\":true}"

typedef enum Converter
{
	CONVERTER_NONE, /* the bytes as they are */
	CONVERTER_JSON,
	CONVERTER_JSON_WITH_SCHEMA
} Converter;

/* The columns of Debezium's table that can go in a header. */
enum
{
	COLUMN_ID,
	COLUMN_TOPIC,
	COLUMN_KEY,
	COLUMN_TYPE,
	COLUMN_COUNT
};

static const char *const column_names[COLUMN_COUNT] = {"id", "aggregatetype", "aggregateid", "type"};

struct KafkaFormat
{
	bool is_debezium;
	Converter key_converter;
	Converter value_converter;
	bool expands_json;
	bool sends_tombstones;
	char *header_of_column[COLUMN_COUNT]; /* NULL if it goes in none */

	StringInfoData key;
	StringInfoData value;
};

/* A class may be named with its package or without. */
static Converter
read_converter(Url *url, const char *parameter, const char *schemas_parameter)
{
	const char *class = url_parameter(url, parameter, "JsonConverter");
	bool has_schemas = url_boolean(url, schemas_parameter, true);

	if (strrchr(class, '.') != NULL)
		class = strrchr(class, '.') + 1;
	if (strcmp(class, "JsonConverter") == 0)
		return has_schemas ? CONVERTER_JSON_WITH_SCHEMA : CONVERTER_JSON;
	if (strcmp(class, "StringConverter") != 0 && strcmp(class, "ByteArrayConverter") != 0 &&
		strcmp(class, "BinaryDataConverter") != 0)
		bad_setting("--sink parameter \"%s\" must be JsonConverter, StringConverter, ByteArrayConverter or "
					"BinaryDataConverter",
					parameter);
	return CONVERTER_NONE;
}

static void
read_placements(KafkaFormat *format, const char *text)
{
	char *copy = pg_strdup(text);

	for (char *rest = *text != '\0' ? copy : NULL; rest != NULL;)
	{
		char *alias = strsep(&rest, ",");
		const char *name = strsep(&alias, ":");
		const char *place = strsep(&alias, ":");
		int column = 0;

		while (column < COLUMN_COUNT && strcmp(name, column_names[column]) != 0)
			column++;
		if (column == COLUMN_COUNT || format->header_of_column[column] != NULL || place == NULL ||
			strcmp(place, "header") != 0 || (alias != NULL && *alias == '\0'))
			bad_setting("--sink parameter \"" PLACEMENT "\" must be a list of COLUMN:header or COLUMN:header:NAME, "
						"for the columns id, aggregatetype, aggregateid and type, each at most once");
		format->header_of_column[column] = pg_strdup(alias ? alias : name);
	}
	free(copy);
}

static void
read_debezium_parameters(KafkaFormat *format, Url *url)
{
	format->key_converter = read_converter(url, "key.converter", "key.converter.schemas.enable");
	format->value_converter = read_converter(url, "value.converter", "value.converter.schemas.enable");
	format->expands_json = url_boolean(url, "table.expand.json.payload", false);
	format->sends_tombstones = url_boolean(url, "route.tombstone.on.empty.payload", false);
	read_placements(format, url_parameter(url, PLACEMENT, ""));
	if (format->expands_json && format->value_converter == CONVERTER_JSON_WITH_SCHEMA)
		bad_setting("the relay infers no schema from a payload, so \"table.expand.json.payload\" needs "
					"value.converter.schemas.enable=false");
}

/* librdkafka would only say that it has no such property. */
static void
refuse_debezium_parameters(const Url *url)
{
	for (int i = 0; i < url->parameter_count; i++)
	{
		const char *name = url->parameters[i].name;

		if (starts_with(name, "table.") || starts_with(name, "route.") || strstr(name, ".converter") != NULL)
			bad_setting("--sink parameter \"%s\" needs format=debezium", name);
	}
}

KafkaFormat *
kafka_read_format(Url *url, const char **topic)
{
	KafkaFormat *format = pg_malloc0(sizeof(KafkaFormat));
	const char *name = url_parameter(url, "format", "cloudevents");

	format->is_debezium = strcmp(name, "debezium") == 0;
	if (format->is_debezium)
		read_debezium_parameters(format, url);
	else if (strcmp(name, "cloudevents") == 0)
		refuse_debezium_parameters(url);
	else
		bad_setting("--sink parameter \"format\" must be cloudevents or debezium");

	if (format->is_debezium && url_parameter(url, "topic", NULL) == NULL)
		*topic = "outbox.event.{topic}";
	else
		*topic = url_template(url, "topic");
	return format;
}

void
kafka_free_format(KafkaFormat *format)
{
	for (int column = 0; column < COLUMN_COUNT; column++)
		free(format->header_of_column[column]);
	text_free(&format->key);
	text_free(&format->value);
	free(format);
}

static void
add_cloudevents_headers(rd_kafka_headers_t *headers, const Event *event)
{
	EventHeader header = {0};

	rd_kafka_header_add(headers, "content-type", -1, cloudevent_content_type(event), -1);
	for (const EventHeader *attribute = cloudevent_attributes(event); attribute->name; attribute++)
	{
		char name[32] = "ce_";

		strncat(name, attribute->name, sizeof(name) - sizeof("ce_"));
		rd_kafka_header_add(headers, name, -1, attribute->value, -1);
	}

	/* One that is left out still travels in outboxheaders. */
	while (event_next_header(event, &header))
	{
		if (strncasecmp(header.name, "ce_", strlen("ce_")) != 0 && strcasecmp(header.name, "content-type") != 0)
			rd_kafka_header_add(headers, header.name, -1, header.value, -1);
	}
}

static void
add_debezium_headers(const KafkaFormat *format, rd_kafka_headers_t *headers, const Event *event)
{
	const char *const columns[COLUMN_COUNT] = {event->id, event->topic, event->key, event->type};
	EventHeader header = {0};

	while (event_next_header(event, &header))
	{
		if (strcmp(header.name, "id") != 0)
			rd_kafka_header_add(headers, header.name, -1, header.value, -1);
	}

	/* Of two headers with one name, consumers read the last. */
	rd_kafka_header_add(headers, "id", -1, event->id, -1);
	for (int column = 0; column < COLUMN_COUNT; column++)
	{
		if (format->header_of_column[column] != NULL)
			rd_kafka_header_add(headers, format->header_of_column[column], -1, columns[column], -1);
	}
}

static void
begin_json(StringInfo json, Converter converter, const char *schema)
{
	text_reset(json);
	if (converter == CONVERTER_JSON_WITH_SCHEMA)
		appendStringInfo(json, "{\"schema\":%s,\"payload\":", schema);
}

static void
end_json(StringInfo json, Converter converter, const char **bytes, size_t *length)
{
	if (converter == CONVERTER_JSON_WITH_SCHEMA)
		appendStringInfoChar(json, '}');
	*bytes = json->data;
	*length = (size_t) json->len;
}

static void
convert_key(KafkaFormat *format, const Event *event, KafkaRecord *record)
{
	if (format->key_converter == CONVERTER_NONE)
		return;
	begin_json(&format->key, format->key_converter, event->key ? KEY_SCHEMA : NULL_KEY_SCHEMA);
	if (event->key != NULL)
		text_append_json_string(&format->key, event->key);
	else
		appendStringInfoString(&format->key, "null");
	end_json(&format->key, format->key_converter, &record->key, &record->key_length);
}

/* capture_outbox_table stores a NULL payload as JSON's null. */
static void
convert_value(KafkaFormat *format, const Event *event, KafkaRecord *record)
{
	StringInfo json = &format->value;
	bool is_null = event->body_is_json && strcmp(event->body, "null") == 0;

	if (is_null && (format->sends_tombstones || format->value_converter == CONVERTER_NONE))
	{
		record->value = NULL;
		record->value_length = 0;
		return;
	}

	/* The router expands only objects and arrays. */
	if (format->value_converter == CONVERTER_NONE ||
		(format->expands_json && event->body_is_json && (*event->body == '{' || *event->body == '[')))
		return;

	begin_json(json, format->value_converter, event->body_is_json ? JSON_SCHEMA : BYTES_SCHEMA);
	if (is_null)
		appendStringInfoString(json, "null");
	else if (event->body_is_json)
		text_append_json_string(json, event->body);
	else
	{
		appendStringInfoChar(json, '"');
		text_append_base64(json, event->body, event->body_length);
		appendStringInfoChar(json, '"');
	}
	end_json(json, format->value_converter, &record->value, &record->value_length);
}

KafkaRecord
kafka_build_record(KafkaFormat *format, const Event *event)
{
	KafkaRecord record = {.key = event->key,
						  .key_length = event->key ? strlen(event->key) : 0,
						  .value = event->body,
						  .value_length = event->body_length,
						  .headers = rd_kafka_headers_new(16)};

	if (!format->is_debezium)
	{
		add_cloudevents_headers(record.headers, event);
		return record;
	}
	add_debezium_headers(format, record.headers, event);
	convert_key(format, event, &record);
	convert_value(format, event, &record);
	return record;
}
