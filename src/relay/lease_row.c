/*
 * lease_row.c
 *	  The statement that leases events, and reading its rows.
 *
 * The server limits a batch by its stored size, and JSON can print six times
 * as large. So the rows come one at a time, and the relay keeps only as many
 * as it has room for. They come by COPY, since libpq's single-row mode builds a
 * whole result for each, which takes as long as all else that happens to an event.
 */
#include "postgres_fe.h"

#include "relay/lease_row.h"

#include "relay/connection.h"
#include "relay/log.h"

enum
{
	COLUMN_DELIVERY_ID,
	COLUMN_ID,
	COLUMN_VERSION,
	COLUMN_PUBLISHED_AT,
	COLUMN_ATTEMPT,
	COLUMN_REWINDS,
	COLUMN_KEY,

	/* These are NULL for an event that cannot be read. */
	COLUMN_TOPIC,
	COLUMN_TYPE,
	COLUMN_PAYLOAD,
	COLUMN_PAYLOAD_BYTES,
	COLUMN_HEADERS,
	COLUMN_HEADER_PAIRS,
	COLUMN_IS_COMMAND,

	COLUMN_PROBLEM,
	COLUMN_COUNT
};

typedef struct Field
{
	char *value; /* or NULL */
	size_t length;
} Field;

/* rewinds() runs once, after lease() has. The server splits the headers, so that the relay needs no JSON parser. */
#define PLAIN_COLUMNS "m.delivery_id, m.id, m.version, m.published_at, m.attempt, (SELECT outbox.rewinds(%s))"
#define TEXT_COLUMNS(e) \
	e ".topic, " e ".type, " e ".payload, " e ".payload_bytes, " e ".headers," \
	  " CASE WHEN " e ".headers IS NOT NULL THEN" \
	  "  (SELECT string_agg(convert_to(h.key, 'UTF8') || decode('00', 'hex') ||" \
	  "                     convert_to(h.value, 'UTF8') || decode('00', 'hex'), '')" \
	  "   FROM jsonb_each_text(" e ".headers) h) END," \
	  " %s AND " e ".payload ? 'command_id' AND " e ".payload ? 'reply_to'"

/* The key is kept if it can be, so that the later events of that key wait. */
#define READABLE_KEY "CASE WHEN outbox.why_unreadable(to_jsonb(m.key)) IS NULL THEN m.key END"
#define CAREFUL_JOINS \
	" LEFT JOIN LATERAL coalesce(outbox.why_unreadable(m.payload)," \
	"  outbox.why_unreadable(jsonb_build_array(m.topic, m.key, m.type, m.headers))) problem ON true" \
	" LEFT JOIN LATERAL (SELECT m.* WHERE problem IS NULL) readable ON true"

#define PLAIN_SELECT "SELECT " PLAIN_COLUMNS ", m.key, " TEXT_COLUMNS("m") ", NULL"
#define CAREFUL_SELECT "SELECT " PLAIN_COLUMNS ", " READABLE_KEY ", " TEXT_COLUMNS("readable") ", problem"
#define FROM_LEASE " FROM outbox.lease(%s, %d, '%d ms') m"
#define COPY(query) "COPY (" query ") TO STDOUT (FORMAT binary)"

/* In binary form, jsonb is a version byte and then its text. */
#define JSONB_PREFIX_BYTES 1

/* The first message begins with a signature, flags and an empty extension. The last has only a count of -1. */
#define COPY_SIGNATURE "PGCOPY"
#define COPY_HEADER_BYTES 19
#define FIELD_COUNT_BYTES 2
#define FIELD_LENGTH_BYTES 4

char *
lease_sql(PGconn *pg, const RouteSettings *settings, int max_events, bool is_careful)
{
	char *name = PQescapeLiteral(pg, settings->subscription, strlen(settings->subscription));
	char *sql;

	/* The server has found a subscription of this name, so its encoding is valid. */
	if (name == NULL)
		fatal(EXIT_INTERNAL, "out of memory");
	sql = psprintf(is_careful ? COPY(CAREFUL_SELECT FROM_LEASE CAREFUL_JOINS) : COPY(PLAIN_SELECT FROM_LEASE), name,
				   settings->sink_options.reply ? "true" : "false", name, max_events, settings->lease_ms);
	PQfreemem(name);
	return sql;
}

static inline uint64_t
read_big_endian(const char *bytes, size_t length)
{
	uint64_t value = 0;

	for (size_t i = 0; i < length; i++)
		value = value << 8 | (unsigned char) bytes[i];
	return value;
}

static void
print_uuid(const char *bytes, char *text)
{
	static const char digits[] = "0123456789abcdef";

	for (int i = 0; i < UUID_BYTES; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*text++ = '-';
		*text++ = digits[(unsigned char) bytes[i] >> 4];
		*text++ = digits[bytes[i] & 15];
	}
	*text = '\0';
}

int64_t
result_integer(const PGresult *result, int row, int column)
{
	return (int64_t) read_big_endian(PQgetvalue(result, row, column), (size_t) PQgetlength(result, row, column));
}

void
result_uuid(const PGresult *result, int row, int column, char *text)
{
	print_uuid(PQgetvalue(result, row, column), text);
}

static int64_t
field_integer(const Field *field)
{
	return (int64_t) read_big_endian(field->value, field->length);
}

/* Each value gets a NUL after it, where the next one's length stood. Returns false if the message has no row. */
static bool
split_row(char *at, const char *end, Field *fields)
{
	if (starts_with(at, COPY_SIGNATURE))
		at += COPY_HEADER_BYTES;
	if (end - at <= FIELD_COUNT_BYTES)
		return false;
	at += FIELD_COUNT_BYTES;
	for (Field *field = fields; field < fields + COLUMN_COUNT; field++)
	{
		ptrdiff_t room = end - at - FIELD_LENGTH_BYTES;
		int32 length = room < 0 ? 0 : (int32) read_big_endian(at, FIELD_LENGTH_BYTES);

		if (Max(length, 0) > room)
			fatal(EXIT_INTERNAL, "the database has sent an incomplete row");
		*at = '\0';
		at += FIELD_LENGTH_BYTES;
		*field = length < 0 ? (Field){0} : (Field){at, (size_t) length};
		at += field->length;
	}
	return true;
}

static void
read_contents(const Field *fields, Event *event)
{
	bool is_json = fields[COLUMN_PAYLOAD].value != NULL;
	const Field *body = &fields[is_json ? COLUMN_PAYLOAD : COLUMN_PAYLOAD_BYTES];
	size_t prefix = is_json ? JSONB_PREFIX_BYTES : 0;

	event->topic = fields[COLUMN_TOPIC].value;
	event->type = fields[COLUMN_TYPE].value;
	event->body = body->value + prefix;
	event->body_length = body->length - prefix;
	event->body_is_json = is_json;
	if (fields[COLUMN_HEADERS].value != NULL)
		event->headers_json = fields[COLUMN_HEADERS].value + JSONB_PREFIX_BYTES;
	event->header_pairs = fields[COLUMN_HEADER_PAIRS].value;
	event->header_pairs_length = fields[COLUMN_HEADER_PAIRS].length;
	event->has_version = fields[COLUMN_VERSION].value != NULL;
	event->version = field_integer(&fields[COLUMN_VERSION]);
	event->published_at =
		(int64_t) ((uint64_t) field_integer(&fields[COLUMN_PUBLISHED_AT]) + POSTGRES_EPOCH_MICROSECONDS);
	event->rewinds = field_integer(&fields[COLUMN_REWINDS]);
	event->wants_reply = field_integer(&fields[COLUMN_IS_COMMAND]) != 0;
}

size_t
lease_row_read(Delivery *delivery, char *row, int length, size_t max_bytes)
{
	Field fields[COLUMN_COUNT];
	const Field *key = &fields[COLUMN_KEY];
	size_t bytes = (size_t) length;
	bool fits;
	LeasedEvent *leased;

	if (!split_row(row, row + length, fields))
	{
		free(row);
		return 0;
	}
	if (delivery->count == 0)
		print_uuid(fields[COLUMN_DELIVERY_ID].value, delivery->id);
	fits = delivery->count == 0 || (delivery->open[EVENT_RETURNED] == 0 && delivery->bytes + bytes <= max_bytes);

	leased = fits ? delivery_add_event(delivery, row, bytes)
				  : delivery_add_event(delivery, key->value ? pg_strdup(key->value) : NULL, key->length);
	print_uuid(fields[COLUMN_ID].value, leased->event.id);
	leased->event.key = fits ? key->value : leased->data;
	leased->event.attempt = (int) field_integer(&fields[COLUMN_ATTEMPT]);
	if (!fits)
	{
		delivery_set_state(leased, EVENT_RETURNED);
		free(row);
	}
	else if (fields[COLUMN_PROBLEM].value == NULL)
		read_contents(fields, &leased->event);
	else
	{
		leased->reason = psprintf("the relay cannot read the event: %s", fields[COLUMN_PROBLEM].value);
		leased->retry_in_ms = RETRY_WITH_BACKOFF;
		delivery_set_state(leased, EVENT_REFUSED);
	}
	return bytes + sizeof(LeasedEvent);
}
