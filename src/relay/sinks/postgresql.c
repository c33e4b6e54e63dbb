/*
 * postgresql.c
 *	  Imports events into another database's log, with outbox.import_event().
 *
 * Events go in transactions of several pipelined statements, each with arrays
 * of many events, and are confirmed by a durable commit. One transaction runs at
 * a time, in the order given, so the sink keeps each key's order by itself.
 *
 * An error that an event may have caused undoes the whole transaction. Its
 * first half is then tried alone, until the event stands by itself.
 */
#include "postgres_fe.h"

#include "relay/broker.h"
#include "relay/connection.h"
#include "relay/loop.h"
#include "relay/sink.h"

#define MAX_IN_FLIGHT 4096
#define TRANSACTION_EVENTS 2048
#define TRANSACTION_BYTES ((size_t) 8 * 1024 * 1024)
#define STATEMENT_EVENTS 256

/*
 * An ack must not rest on a commit that a crash or a failover can take back.
 * The commit alone does not show that: its wait for a standby may have been
 * cancelled, and a repeated import writes nothing and so waits for nothing.
 *
 * These follow the imports before the one Sync, so that a pooler keeps them on
 * one server. BEGIN comes last, so that a failed import leaves no block open.
 */
static const char *const commit_sql[] = {"BEGIN", "COMMIT", "SELECT outbox.await_durable()"};

static const char import_sql[] =
	"SELECT count(outbox.import_event(id, topic, payload, key, type, payload_bytes,"
	" headers, version, published_at)) "
	"FROM (SELECT unnest($1::uuid[]) id, unnest($2::text[]) topic, unnest($3::jsonb[]) payload,"
	" unnest($4::text[]) key, unnest($5::text[]) type, unnest($6::bytea[]) payload_bytes,"
	" unnest($7::jsonb[]) headers, unnest($8::bigint[]) version,"
	" unnest($9::timestamptz[]) published_at) event";

enum
{
	ARRAY_ID,
	ARRAY_TOPIC,
	ARRAY_PAYLOAD,
	ARRAY_KEY,
	ARRAY_TYPE,
	ARRAY_PAYLOAD_BYTES,
	ARRAY_HEADERS,
	ARRAY_VERSION,
	ARRAY_PUBLISHED_AT,
	ARRAY_COUNT
};

/* Built-in types' OIDs never change. */
enum
{
	BYTEA_OID = 17,
	INT8_OID = 20,
	TEXT_OID = 25,
	TIMESTAMPTZ_OID = 1184,
	UUID_OID = 2950,
	JSONB_OID = 3802
};

static const unsigned int element_types[ARRAY_COUNT] = {
	UUID_OID,
	TEXT_OID,
	JSONB_OID,
	TEXT_OID,
	TEXT_OID,
	BYTEA_OID,
	JSONB_OID,
	INT8_OID,
	TIMESTAMPTZ_OID,
};

typedef struct PostgresqlSink
{
	Sink sink;
	Connection connection;
	bool has_started;
	EventQueue waiting;
	int transaction_limit; /* in events; lowered to find one that fails */

	/* The open transaction. */
	bool is_busy;
	EventQueue sent;
	PGresult *error;
	int64_t deadline;

	StringInfoData arrays[ARRAY_COUNT];
} PostgresqlSink;

/* The binary form of arrays, which needs no quoting */

static void
append_big_endian(StringInfo array, uint64_t value, size_t length)
{
	unsigned char bytes[sizeof(value)];

	for (size_t i = length; i > 0; i--, value >>= 8)
		bytes[i - 1] = (unsigned char) value;
	appendBinaryStringInfo(array, (const char *) bytes, length);
}

static void
begin_array(StringInfo array, unsigned int element_type, int count)
{
	/* dimensions, "may hold NULL", element type, length, lower bound */
	const uint32_t header[] = {1, 1, element_type, (uint32_t) count, 1};

	text_reset(array);
	for (size_t i = 0; i < lengthof(header); i++)
		append_big_endian(array, header[i], 4);
}

static void
append_bytes(StringInfo array, const char *bytes, size_t length)
{
	append_big_endian(array, bytes ? length : UINT32_MAX, 4);
	if (bytes != NULL)
		appendBinaryStringInfo(array, bytes, length);
}

static void
append_null(StringInfo array)
{
	append_bytes(array, NULL, 0);
}

static void
append_text(StringInfo array, const char *text)
{
	append_bytes(array, text, text ? strlen(text) : 0);
}

static void
append_jsonb(StringInfo array, const char *text)
{
	if (text == NULL)
	{
		append_null(array);
		return;
	}
	append_big_endian(array, strlen(text) + 1, 4);
	appendStringInfoChar(array, 1); /* the format's version */
	appendStringInfoString(array, text);
}

static void
append_int64(StringInfo array, uint64_t value)
{
	append_big_endian(array, sizeof(value), 4);
	append_big_endian(array, value, sizeof(value));
}

static int
hex_value(char digit)
{
	return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

/* The text is in lower case, with hyphens. The server's own parser would take a twentieth of an import. */
static void
append_uuid(StringInfo array, const char *text)
{
	char bytes[UUID_BYTES];

	for (size_t i = 0; i < sizeof(bytes); i++, text += 2)
	{
		text += *text == '-';
		bytes[i] = (char) (hex_value(text[0]) << 4 | hex_value(text[1]));
	}
	append_bytes(array, bytes, sizeof(bytes));
}

static void
append_event(StringInfoData *arrays, const Event *event)
{
	append_uuid(&arrays[ARRAY_ID], event->id);
	append_text(&arrays[ARRAY_TOPIC], event->topic);
	append_jsonb(&arrays[ARRAY_PAYLOAD], event->body_is_json ? event->body : NULL);
	append_text(&arrays[ARRAY_KEY], event->key);
	append_text(&arrays[ARRAY_TYPE], event->type);
	append_bytes(&arrays[ARRAY_PAYLOAD_BYTES], event->body_is_json ? NULL : event->body,
				 event->body_length);
	append_jsonb(&arrays[ARRAY_HEADERS], event->headers_json);
	if (event->has_version)
		append_int64(&arrays[ARRAY_VERSION], (uint64_t) event->version);
	else
		append_null(&arrays[ARRAY_VERSION]);
	append_int64(&arrays[ARRAY_PUBLISHED_AT],
				 (uint64_t) event->published_at - POSTGRES_EPOCH_MICROSECONDS);
}

/* Sending */

/* Sends "count" events from *next on, and moves *next past them. */
static bool
send_statement(PostgresqlSink *target, const Event **next, int count)
{
	const char *values[ARRAY_COUNT];
	int lengths[ARRAY_COUNT];
	int formats[ARRAY_COUNT];

	for (int i = 0; i < ARRAY_COUNT; i++)
		begin_array(&target->arrays[i], element_types[i], count);
	for (; count > 0; count--, *next = (*next)->next)
		append_event(target->arrays, *next);
	for (int i = 0; i < ARRAY_COUNT; i++)
	{
		values[i] = target->arrays[i].data;
		lengths[i] = (int) target->arrays[i].len;
		formats[i] = 1;
	}
	return PQsendQueryParams(target->connection.pg, import_sql, ARRAY_COUNT, NULL, values, lengths,
							 formats, 0);
}

static bool
send_transaction(PostgresqlSink *target)
{
	PGconn *pg = target->connection.pg;
	const Event *next = target->sent.head;

	if (!PQenterPipelineMode(pg))
		return false;
	for (int left = target->sent.length; left > 0; left -= STATEMENT_EVENTS)
	{
		if (!send_statement(target, &next, Min(left, STATEMENT_EVENTS)))
			return false;
	}
	for (size_t i = 0; i < lengthof(commit_sql); i++)
	{
		if (!PQsendQueryParams(pg, commit_sql[i], 0, NULL, NULL, NULL, NULL, 0))
			return false;
	}
	return PQpipelineSync(pg);
}

/* What was sent may have been committed; importing it again does nothing. */
static void
give_up_connection(PostgresqlSink *target, const char *reason)
{
	Event *event;

	sink_outage(&target->sink, "%s", reason);
	while ((event = queue_pop(&target->sent)) || (event = queue_pop(&target->waiting)))
		sink_down(event, "%s", reason);
	connection_close(&target->connection);
	PQclear(target->error);
	target->error = NULL;
	target->is_busy = false;
}

static void
begin_transaction(PostgresqlSink *target)
{
	size_t bytes = 0;

	while (target->waiting.length > 0 && target->sent.length < target->transaction_limit &&
		   bytes < TRANSACTION_BYTES)
	{
		Event *event = queue_pop(&target->waiting);

		if (sink_skip_if_held(event))
			continue;
		bytes += event->body_length + event->header_pairs_length;
		queue_push(&target->sent, event);
	}
	if (target->sent.length == 0)
		return;

	target->is_busy = true;
	target->connection.standby_wait_was_cut = false;
	target->deadline = now_ms() + target->connection.timeout_ms;
	if (!send_transaction(target))
		give_up_connection(target, "could not send to the database");
}

static void
postgresql_send(Sink *sink, Event *event)
{
	queue_push(&((PostgresqlSink *) sink)->waiting, event);
}

static void
postgresql_flush(Sink *sink)
{
	PostgresqlSink *target = (PostgresqlSink *) sink;

	/* Connect at the start, so that a wrong password shows even while there are no events. */
	if (target->waiting.length > 0 || !target->has_started)
		connection_start(&target->connection);
	target->has_started = true;
	if (target->connection.pg != NULL && !target->is_busy)
		begin_transaction(target);
	if (target->is_busy)
		waiter_wake_at(sink->waiter, target->deadline);
	connection_watch(&target->connection);
}

/* Receiving */

/* Puts the transaction's events back at the front of the queue. */
static void
retry_in_halves(PostgresqlSink *target)
{
	target->transaction_limit = target->sent.length / 2;
	queue_prepend(&target->waiting, target->sent);
	target->sent = (EventQueue){0};
}

static void
handle_error(PostgresqlSink *target, const PGresult *error)
{
	const char *message = result_message(error);

	/* Bad data, a constraint, a limit, or a key that is known with other params. */
	bool is_about_event = result_is(error, "22") || result_is(error, "23") ||
						  result_is(error, "54") || result_is(error, "OB001") ||
						  result_is(error, "OB003");

	if (result_is_transient(error))
		give_up_connection(target, message);
	else if (result_is(error, "42") || result_is(error, "3F000"))
		sink_fatal(&target->sink, "%s", message);
	else if (target->sent.length > 1)
		retry_in_halves(target);
	else if (is_about_event)
		sink_refused(queue_pop(&target->sent), "%s", message);
	else
		sink_in_doubt(queue_pop(&target->sent), "%s", message);
}

static void
end_transaction(PostgresqlSink *target)
{
	PGresult *error = target->error;
	Event *event;

	target->is_busy = false;
	target->error = NULL;
	if (error != NULL)
	{
		handle_error(target, error);
		PQclear(error);
		return;
	}

	/* The portable edition's await_durable() waits in its own commit, where a cancel is only a warning. */
	if (target->connection.standby_wait_was_cut)
	{
		give_up_connection(target, "the wait for a synchronous standby was cancelled");
		return;
	}
	while ((event = queue_pop(&target->sent)) != NULL)
		sink_confirmed(event);
	target->transaction_limit = Min(2 * target->transaction_limit, TRANSACTION_EVENTS);
}

/* Only the pipeline's end says that the commit has happened. */
static void
read_results(PostgresqlSink *target)
{
	PGconn *pg = target->connection.pg;

	while (target->is_busy && PQstatus(pg) == CONNECTION_OK && !PQisBusy(pg))
	{
		PGresult *result = PQgetResult(pg);

		if (result == NULL) /* between two statements */
			continue;
		if (PQresultStatus(result) == PGRES_FATAL_ERROR && target->error == NULL)
		{
			target->error = result;
			continue;
		}
		if (PQresultStatus(result) == PGRES_PIPELINE_SYNC)
			end_transaction(target);
		PQclear(result);
	}
}

static void
postgresql_collect(Sink *sink)
{
	PostgresqlSink *target = (PostgresqlSink *) sink;
	Connection *connection = &target->connection;

	if (connection_poll(connection))
	{
		read_results(target);
		if (target->is_busy && now_ms() >= target->deadline)
			give_up_connection(target, "the database did not answer within --timeout");
	}
	else if (connection->failure == FAILURE_REJECTED && !connection->was_ever_ready)
		sink_fatal(sink, "%s", connection->error.data);
	else
		give_up_connection(target, connection->error.data);
}

static void
postgresql_close(Sink *sink)
{
	PostgresqlSink *target = (PostgresqlSink *) sink;

	connection_close(&target->connection);
	text_free(&target->connection.error);
	PQclear(target->error);
	for (int i = 0; i < ARRAY_COUNT; i++)
		text_free(&target->arrays[i]);
	free(target);
}

Sink *
postgresql_sink_open(const char *url, const SinkOptions *options)
{
	PostgresqlSink *target;

	conninfo_check("--sink", url);
	target = pg_malloc0(sizeof(PostgresqlSink));
	target->sink = (Sink){
		.send = postgresql_send,
		.flush = postgresql_flush,
		.collect = postgresql_collect,
		.close = postgresql_close,
		.max_in_flight = options->concurrency ? options->concurrency : MAX_IN_FLIGHT,
		.keeps_order = true,
	};
	target->connection = (Connection){.conninfo = url, .waiter = options->waiter, .timeout_ms = options->timeout_ms};
	target->transaction_limit = TRANSACTION_EVENTS;
	return &target->sink;
}
