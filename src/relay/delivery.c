/*
 * delivery.c
 *	  One leased batch, and how far each of its events has come.
 */
#include "postgres_fe.h"

#include "relay/delivery.h"

#include "relay/connection.h"

Holdings held;

/* The server splits the headers, so that the relay needs no JSON parser. */
const char lease_sql[] =
	"SELECT delivery_id, id, topic, key, type, payload, payload_bytes, headers,"
	" CASE WHEN headers IS NOT NULL THEN"
	"  (SELECT string_agg(convert_to(h.key, 'UTF8') || decode('00', 'hex') ||"
	"                     convert_to(h.value, 'UTF8') || decode('00', 'hex'), '')"
	"   FROM jsonb_each_text(headers) h) END,"
	" version, published_at, attempt "
	"FROM outbox.lease($1, $2, $3)";

enum
{
	COLUMN_DELIVERY_ID,
	COLUMN_ID,
	COLUMN_TOPIC,
	COLUMN_KEY,
	COLUMN_TYPE,
	COLUMN_PAYLOAD,
	COLUMN_PAYLOAD_BYTES,
	COLUMN_HEADERS,
	COLUMN_HEADER_PAIRS,
	COLUMN_VERSION,
	COLUMN_PUBLISHED_AT,
	COLUMN_ATTEMPT
};

/* In binary results, jsonb is a version byte and then its text. */
#define JSONB_PREFIX_BYTES 1

static const char *
read_bytes(const PGresult *rows, int row, int column)
{
	return PQgetisnull(rows, row, column) ? NULL : PQgetvalue(rows, row, column);
}

static uint64_t
read_integer(const PGresult *rows, int row, int column)
{
	const unsigned char *bytes = (const unsigned char *) PQgetvalue(rows, row, column);
	int length = PQgetlength(rows, row, column);
	uint64_t value = 0;

	for (int i = 0; i < length; i++)
		value = value << 8 | bytes[i];
	return value;
}

static void
read_uuid(const PGresult *rows, int row, int column, char *text)
{
	static const char digits[] = "0123456789abcdef";
	const unsigned char *bytes = (const unsigned char *) PQgetvalue(rows, row, column);

	for (int i = 0; i < UUID_BYTES; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*text++ = '-';
		*text++ = digits[bytes[i] >> 4];
		*text++ = digits[bytes[i] & 15];
	}
	*text = '\0';
}

static void
read_event(const PGresult *rows, int row, Event *event)
{
	bool is_json = !PQgetisnull(rows, row, COLUMN_PAYLOAD);
	int body = is_json ? COLUMN_PAYLOAD : COLUMN_PAYLOAD_BYTES;
	int prefix = is_json ? JSONB_PREFIX_BYTES : 0;

	read_uuid(rows, row, COLUMN_ID, event->id);
	event->topic = read_bytes(rows, row, COLUMN_TOPIC);
	event->key = read_bytes(rows, row, COLUMN_KEY);
	event->type = read_bytes(rows, row, COLUMN_TYPE);
	event->body = PQgetvalue(rows, row, body) + prefix;
	event->body_length = (size_t) (PQgetlength(rows, row, body) - prefix);
	event->body_is_json = is_json;
	if (!PQgetisnull(rows, row, COLUMN_HEADERS))
		event->headers_json = PQgetvalue(rows, row, COLUMN_HEADERS) + JSONB_PREFIX_BYTES;
	event->header_pairs = read_bytes(rows, row, COLUMN_HEADER_PAIRS);
	event->header_pairs_length = (size_t) PQgetlength(rows, row, COLUMN_HEADER_PAIRS);
	event->has_version = !PQgetisnull(rows, row, COLUMN_VERSION);
	event->version = (int64_t) read_integer(rows, row, COLUMN_VERSION);
	event->published_at =
		(int64_t) (read_integer(rows, row, COLUMN_PUBLISHED_AT) + POSTGRES_EPOCH_MICROSECONDS);
	event->attempt = (int) read_integer(rows, row, COLUMN_ATTEMPT);
}

typedef struct SortEntry
{
	const char *text;
	LeasedEvent *event;
} SortEntry;

static int
compare_entries(const void *left, const void *right)
{
	const SortEntry *a = left;
	const SortEntry *b = right;
	int order = strcmp(a->text, b->text);

	return order != 0 ? order : (a->event > b->event) - (a->event < b->event);
}

static void
link_events_by_key(Delivery *delivery)
{
	SortEntry *entries = pg_malloc0((size_t) delivery->count * sizeof(SortEntry));
	size_t count = 0;

	for (int i = 0; i < delivery->count; i++)
	{
		LeasedEvent *leased = &delivery->events[i];

		if (leased->event.key != NULL)
			entries[count++] = (SortEntry){leased->event.key, leased};
	}
	qsort(entries, count, sizeof(SortEntry), compare_entries);
	for (size_t i = 1; i < count; i++)
	{
		if (strcmp(entries[i - 1].text, entries[i].text) == 0)
		{
			entries[i - 1].event->next_of_key = entries[i].event;
			entries[i].event->previous_of_key = entries[i - 1].event;
		}
	}
	free(entries);
}

Delivery *
delivery_create(PGresult *rows)
{
	Delivery *delivery = pg_malloc0(sizeof(Delivery));
	Delivery **link = &held.first;

	read_uuid(rows, 0, COLUMN_DELIVERY_ID, delivery->id);
	delivery->rows = rows;
	delivery->count = PQntuples(rows);
	delivery->bytes = PQresultMemorySize(rows);
	delivery->events = pg_malloc0((size_t) delivery->count * sizeof(LeasedEvent));
	for (int i = 0; i < delivery->count; i++)
	{
		delivery->events[i].delivery = delivery;
		read_event(rows, i, &delivery->events[i].event);
	}
	link_events_by_key(delivery);

	while (*link != NULL)
		link = &(*link)->next;
	*link = delivery;
	held.deliveries++;
	held.events += delivery->count;
	held.bytes += delivery->bytes;
	return delivery;
}

void
delivery_destroy(Delivery *delivery)
{
	Delivery **link = &held.first;

	while (*link != delivery)
		link = &(*link)->next;
	*link = delivery->next;
	held.deliveries--;
	held.events -= delivery->count;
	held.bytes -= delivery->bytes;

	for (int i = 0; i < delivery->count; i++)
		free(delivery->events[i].reason);
	free(delivery->events);
	PQclear(delivery->rows);
	free(delivery);
}

void
delivery_stop_sending(Delivery *delivery)
{
	if (delivery->is_closed)
		return;
	delivery->is_closed = true;
	delivery->sendable = (EventQueue){0};
}

bool
delivery_is_settled(const Delivery *delivery)
{
	return delivery->in_flight == 0 && delivery->sendable.length == 0;
}

/* Takes an event out of the ack, with the later ones of its key. */
static bool
withdraw_from_ack(LeasedEvent *leased)
{
	bool changed = false;

	for (; leased != NULL && leased->is_in_ack; leased = leased->next_of_key)
	{
		leased->is_in_ack = false;
		changed = true;
	}
	return changed;
}

/* The entries are sorted by id. Returns whether anything was withdrawn. */
static bool
withdraw_partly_confirmed_ids(const SortEntry *entries, size_t count)
{
	bool changed = false;

	for (size_t i = 1; i < count; i++)
	{
		LeasedEvent *a = entries[i - 1].event;
		LeasedEvent *b = entries[i].event;

		if (a->is_in_ack != b->is_in_ack && strcmp(a->event.id, b->event.id) == 0)
			changed |= withdraw_from_ack(a->is_in_ack ? a : b);
	}
	return changed;
}

/*
 * An ack names ids, and one id can be published twice. Acking it for the copy
 * that is confirmed would lose the other, so it waits for both; and the later
 * events of its key wait with it, since acks must keep each key's order.
 */
int
delivery_choose_acks(Delivery *delivery)
{
	SortEntry *entries = pg_malloc0((size_t) delivery->count * sizeof(SortEntry));
	size_t open = 0;
	int chosen = 0;

	for (int i = 0; i < delivery->count; i++)
	{
		LeasedEvent *leased = &delivery->events[i];

		leased->is_in_ack = leased->state == EVENT_CONFIRMED;
		if (leased->state != EVENT_ACKED)
			entries[open++] = (SortEntry){leased->event.id, leased};
	}
	qsort(entries, open, sizeof(SortEntry), compare_entries);
	while (withdraw_partly_confirmed_ids(entries, open))
		continue;

	for (size_t i = 0; i < open; i++)
		chosen += entries[i].event->is_in_ack;
	free(entries);
	return chosen;
}
