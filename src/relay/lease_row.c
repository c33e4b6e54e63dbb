/*
 * lease_row.c
 *	  The statement that leases events, and reading its rows.
 *
 * The server limits a batch by its stored size, and JSON can print six times
 * as large. So the rows come one at a time, and the relay keeps only as many
 * as it has room for.
 */
#include "postgres_fe.h"

#include "relay/lease_row.h"

#include "relay/connection.h"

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

	COLUMN_PROBLEM
};

/* rewinds() runs once, after lease() has. The server splits the headers, so that the relay needs no JSON parser. */
#define PLAIN_COLUMNS "m.delivery_id, m.id, m.version, m.published_at, m.attempt, (SELECT outbox.rewinds($1))"
#define TEXT_COLUMNS(e) \
	e ".topic, " e ".type, " e ".payload, " e ".payload_bytes, " e ".headers," \
	  " CASE WHEN " e ".headers IS NOT NULL THEN" \
	  "  (SELECT string_agg(convert_to(h.key, 'UTF8') || decode('00', 'hex') ||" \
	  "                     convert_to(h.value, 'UTF8') || decode('00', 'hex'), '')" \
	  "   FROM jsonb_each_text(" e ".headers) h) END," \
	  " $4 AND " e ".payload ? 'command_id' AND " e ".payload ? 'reply_to'"

/* The key is kept if it can be, so that the later events of that key wait. */
#define READABLE_KEY "CASE WHEN outbox.why_unreadable(to_jsonb(m.key)) IS NULL THEN m.key END"
#define CAREFUL_FROM \
	" FROM outbox.lease($1, $2, $3) m" \
	" LEFT JOIN LATERAL coalesce(outbox.why_unreadable(m.payload)," \
	"  outbox.why_unreadable(jsonb_build_array(m.topic, m.key, m.type, m.headers))) problem ON true" \
	" LEFT JOIN LATERAL (SELECT m.* WHERE problem IS NULL) readable ON true"

/* In binary results, jsonb is a version byte and then its text. */
#define JSONB_PREFIX_BYTES 1

const char *
lease_sql(bool is_careful)
{
	if (!is_careful)
		return "SELECT " PLAIN_COLUMNS ", m.key, " TEXT_COLUMNS("m") ", NULL FROM outbox.lease($1, $2, $3) m";
	return "SELECT " PLAIN_COLUMNS ", " READABLE_KEY ", " TEXT_COLUMNS("readable") ", problem" CAREFUL_FROM;
}

int64_t
result_integer(const PGresult *result, int row, int column)
{
	const unsigned char *bytes = (const unsigned char *) PQgetvalue(result, row, column);
	int length = PQgetlength(result, row, column);
	uint64_t value = 0;

	for (int i = 0; i < length; i++)
		value = value << 8 | bytes[i];
	return (int64_t) value;
}

void
result_uuid(const PGresult *result, int row, int column, char *text)
{
	static const char digits[] = "0123456789abcdef";
	const unsigned char *bytes = (const unsigned char *) PQgetvalue(result, row, column);

	for (int i = 0; i < UUID_BYTES; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*text++ = '-';
		*text++ = digits[bytes[i] >> 4];
		*text++ = digits[bytes[i] & 15];
	}
	*text = '\0';
}

/* Copies a value and its NUL to *room, and moves that on. NULL stays NULL. */
static const char *
copy_value(const PGresult *row, int column, char **room)
{
	size_t size = (size_t) PQgetlength(row, 0, column) + 1;
	char *copy = *room;

	if (PQgetisnull(row, 0, column))
		return NULL;
	*room += size;
	return memcpy(copy, PQgetvalue(row, 0, column), size);
}

static void
read_contents(const PGresult *row, Event *event, char *room)
{
	bool is_json = !PQgetisnull(row, 0, COLUMN_PAYLOAD);
	int body = is_json ? COLUMN_PAYLOAD : COLUMN_PAYLOAD_BYTES;
	int prefix = is_json ? JSONB_PREFIX_BYTES : 0;

	event->topic = copy_value(row, COLUMN_TOPIC, &room);
	event->type = copy_value(row, COLUMN_TYPE, &room);
	event->body = copy_value(row, body, &room) + prefix;
	event->body_length = (size_t) (PQgetlength(row, 0, body) - prefix);
	event->body_is_json = is_json;
	if (!PQgetisnull(row, 0, COLUMN_HEADERS))
		event->headers_json = copy_value(row, COLUMN_HEADERS, &room) + JSONB_PREFIX_BYTES;
	event->header_pairs = copy_value(row, COLUMN_HEADER_PAIRS, &room);
	event->header_pairs_length = (size_t) PQgetlength(row, 0, COLUMN_HEADER_PAIRS);
	event->has_version = !PQgetisnull(row, 0, COLUMN_VERSION);
	event->version = result_integer(row, 0, COLUMN_VERSION);
	event->published_at =
		(int64_t) ((uint64_t) result_integer(row, 0, COLUMN_PUBLISHED_AT) + POSTGRES_EPOCH_MICROSECONDS);
	event->rewinds = result_integer(row, 0, COLUMN_REWINDS);
	event->wants_reply = result_integer(row, 0, COLUMN_IS_COMMAND) != 0;
}

size_t
lease_row_read(Delivery *delivery, const PGresult *row, size_t max_bytes)
{
	size_t key_bytes = (size_t) PQgetlength(row, 0, COLUMN_KEY) + 1;
	size_t bytes = key_bytes;
	bool fits;
	LeasedEvent *leased;
	char *room;

	for (int column = COLUMN_TOPIC; column <= COLUMN_HEADER_PAIRS; column++)
		bytes += (size_t) PQgetlength(row, 0, column) + 1;
	if (delivery->count == 0)
		result_uuid(row, 0, COLUMN_DELIVERY_ID, delivery->id);
	fits = delivery->count == 0 || (delivery->open[EVENT_RETURNED] == 0 && delivery->bytes + bytes <= max_bytes);

	leased = delivery_add_event(delivery, fits ? bytes : key_bytes);
	room = leased->data;
	result_uuid(row, 0, COLUMN_ID, leased->event.id);
	leased->event.key = copy_value(row, COLUMN_KEY, &room);
	leased->event.attempt = (int) result_integer(row, 0, COLUMN_ATTEMPT);
	if (!fits)
		delivery_set_state(leased, EVENT_RETURNED);
	else if (PQgetisnull(row, 0, COLUMN_PROBLEM))
		read_contents(row, &leased->event, room);
	else
	{
		leased->reason = psprintf("the relay cannot read the event: %s", PQgetvalue(row, 0, COLUMN_PROBLEM));
		leased->retry_in_ms = RETRY_WITH_BACKOFF;
		delivery_set_state(leased, EVENT_REFUSED);
	}
	return bytes + sizeof(LeasedEvent);
}
