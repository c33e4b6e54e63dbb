/*
 * publish.c
 *	  Appending an event to the log.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/names.h"
#include "core/task.h"
#include "core/testing.h"
#include "core/utf8.h"
#include "events/listener.h"
#include "events/log.h"
#include "events/position.h"
#include "events/publish.h"
#include "port/pg_crc32c.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"

#define MAX_HEADERS_BYTES (64 * 1024)

bool (*event_id_hook)(const Event *event) = NULL;

/* This transaction's first event that has not been rolled back. */
static struct
{
	int64 position;
	LocalTransactionId transaction;
	SubTransactionId subtransaction;
} leader;

static void
forget_aborted_leader(SubXactEvent event, SubTransactionId ended, SubTransactionId parent, void *arg)
{
	/* Ids rise, so these are the subtransaction itself and its children. */
	if (event == SUBXACT_EVENT_ABORT_SUB && leader.subtransaction >= ended)
		leader.transaction = InvalidLocalTransactionId;
}

static int64
leader_for(int64 position)
{
	if (leader.transaction != compat_local_xid())
	{
		if (leader.position == 0)
			RegisterSubXactCallback(forget_aborted_leader, NULL);
		leader.position = position;
		leader.transaction = compat_local_xid();
		leader.subtransaction = GetCurrentSubTransactionId();
	}
	return leader.position;
}

bool
is_own_leader(int64 position)
{
	return leader.position == position && leader.transaction == compat_local_xid();
}

/* Over UTF-8, so that a key keeps its lane in a database restored under another encoding. */
uint32
event_hash_key(const text *key)
{
	Utf8 utf8 = utf8_from_server(TEXT_BYTES(key));
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, utf8.bytes, utf8.length);
	FIN_CRC32C(crc);

	/* A CRC alone puts keys that differ in one digit into few lanes. */
	return murmurhash32(crc);
}

/* One event that a relay cannot read would fail the whole batch that it is in. */
static void
require_utf8_form(const Event *event)
{
	if (GetDatabaseEncoding() == PG_UTF8)
		return;
	utf8_require_text(event->topic, "topic");
	utf8_require_text(event->key, "key");
	utf8_require_text(event->type, "type");
	utf8_require_jsonb(event->payload, "payload");
	utf8_require_jsonb(event->headers, "headers");
}

pg_uuid_t
event_publish(const Event *event)
{
	uint32 key_hash = event->key != NULL ? event_hash_key(event->key) : 0;
	pg_uuid_t id;
	Datum values[EVENT_COLUMNS] = {
		[EVENT_ID] = UUIDPGetDatum(&id),
		[EVENT_TOPIC] = PointerGetDatum(event->topic),
		[EVENT_KEY] = PointerGetDatum(event->key),
		[EVENT_TYPE] = PointerGetDatum(event->type),
		[EVENT_PAYLOAD] = event->payload,
		[EVENT_PAYLOAD_BYTES] = event->payload_bytes,
		[EVENT_HEADERS] = event->headers,
		[EVENT_VERSION] = Int64GetDatum(event->version != NULL ? *event->version : 0),
		[EVENT_DELIVER_AT] = TimestampTzGetDatum(event->deliver_at != NULL ? *event->deliver_at : 0),
		[EVENT_PUBLISHED_AT] = TimestampTzGetDatum(event->published_at != NULL ? *event->published_at : 0)};
	bool nulls[EVENT_COLUMNS] = {
		[EVENT_KEY] = event->key == NULL,
		[EVENT_TYPE] = event->type == NULL,
		[EVENT_PAYLOAD] = event->payload == (Datum) 0,
		[EVENT_PAYLOAD_BYTES] = event->payload_bytes == (Datum) 0,
		[EVENT_HEADERS] = event->headers == (Datum) 0,
		[EVENT_VERSION] = event->version == NULL,
		[EVENT_DELIVER_AT] = event->deliver_at == NULL,
		[EVENT_PUBLISHED_AT] = event->published_at == NULL};
	Store log;
	int64 position;
	TimestampTz now;

	citus_require_local_tables();
	require_utf8_form(event);

	/* Maintenance reads the extension's own topics, which carry replies. */
	if (text_has_prefix(event->topic, RESERVED_PREFIX))
		task_wake(WORK_REPLIES, DUE_NOW);
	if (event->id != NULL && !event->id_is_claimed && !event_id_hook(event))
		return *event->id;
	store_open(&log, &event_table, RowExclusiveLock);
	position = position_take(&log);
	now = GetCurrentTimestamp();
	if (event->id != NULL)
		id = *event->id;
	else
		log_default_id(&id, position, now);
	values[EVENT_POSITION] = Int64GetDatum(position);
	values[EVENT_LEADER] = Int64GetDatum(leader_for(position));
	values[EVENT_STORED_AT] = TimestampTzGetDatum(now);

	/* Events with no key go round the lanes. */
	values[EVENT_KEY_HASH] = Int32GetDatum((int32) (event->key != NULL ? key_hash : (uint32) position));

	TEST_POINT("in_gate");
	(void) store_insert(&log, values, nulls);
	gate_leave();
	store_close(&log);
	listeners_note_topic(event->topic);
	return id;
}

static void
report_bad_headers(const char *problem)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("headers must be a flat object of strings"),
			 errdetail_internal("%s", problem),
			 errhint("Write them as {\"name\": \"value\"}.")));
}

Datum
arg_headers(FunctionCallInfo fcinfo, int n)
{
	Jsonb *headers;
	JsonbIterator *members;
	JsonbIteratorToken token;
	JsonbValue value;
	JsonbValue name = {0};

	if (PG_ARGISNULL(n))
		return (Datum) 0;
	check_size(PG_GETARG_DATUM(n), "headers", MAX_HEADERS_BYTES);
	headers = PG_GETARG_JSONB_P(n);
	if (!JB_ROOT_IS_OBJECT(headers))
		report_bad_headers("The value is not an object.");

	members = JsonbIteratorInit(&headers->root);
	while ((token = JsonbIteratorNext(&members, &value, true)) != WJB_DONE)
	{
		if (token == WJB_KEY)
			name = value;
		else if (token == WJB_VALUE && value.type != jbvString)
			report_bad_headers(psprintf("The value of %s is not a string.",
										quoted_cstring(pnstrdup(name.val.string.val, name.val.string.len))));
	}
	return JsonbPGetDatum(headers);
}

static Datum
publish_call(FunctionCallInfo fcinfo, const char *function, bool binary)
{
	Event event = {0};
	int64 version;
	TimestampTz deliver_at;
	pg_uuid_t *id = palloc(sizeof(pg_uuid_t));

	event.topic = arg_name(fcinfo, 0, "topic");
	if (binary)
		event.payload_bytes = arg_bytes(fcinfo, 1, "payload");
	else
		event.payload = arg_payload(fcinfo, 1, "payload");
	event.key = arg_key_or_null(fcinfo, 2, "key");
	event.type = arg_name_or_null(fcinfo, 3, "type");
	event.headers = arg_headers(fcinfo, 4);
	if (!PG_ARGISNULL(5))
	{
		version = PG_GETARG_INT64(5);
		event.version = &version;
	}
	if (!PG_ARGISNULL(6))
	{
		deliver_at = arg_finite_time(fcinfo, 6, "deliver_at");
		event.deliver_at = &deliver_at;
	}
	if (!PG_ARGISNULL(7))
		event.id = PG_GETARG_UUID_P(7);
	access_require(CAP_PUBLISH, event.topic);
	require_writable(function);
	if (event.id != NULL)
		citus_require_coordinator("event ids of your own");

	*id = event_publish(&event);
	PG_RETURN_UUID_P(id);
}

PG_FUNCTION_INFO_V1(outbox_publish);
Datum
outbox_publish(PG_FUNCTION_ARGS)
{
	return publish_call(fcinfo, "publish", false);
}

PG_FUNCTION_INFO_V1(outbox_publish_bytes);
Datum
outbox_publish_bytes(PG_FUNCTION_ARGS)
{
	return publish_call(fcinfo, "publish_bytes", true);
}
