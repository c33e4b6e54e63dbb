/*
 * inbox.c
 *	  The SQL functions for events that take effect once.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/durability.h"
#include "core/ids.h"
#include "core/lock.h"
#include "idempotency/event_id.h"
#include "idempotency/request.h"
#include "idempotency/retention.h"
#include "idempotency/statement_answer.h"
#include "utils/builtins.h"

static Datum
receive(FunctionCallInfo fcinfo, const text *consumer, const text *event_id)
{
	Datum params = arg_payload(fcinfo, 2, "params");
	Request request = {
		.scope = consumer, .key = event_id, .issued_at = arg_issued_at(fcinfo, 3, "issued_at"), .wait = true};
	Key key;
	bool is_new;

	access_require(CAP_CLAIM, consumer);
	require_writable("receive");
	digest_jsonb(&request.digest, params);
	is_new = request_receive(&request, &key) || (key.is_from_statement && is_rechecking_row(fcinfo));
	PG_RETURN_BOOL(is_new_to_statement(fcinfo, 2, lock_id(consumer, event_id), is_new));
}

PG_FUNCTION_INFO_V1(outbox_receive);
Datum
outbox_receive(PG_FUNCTION_ARGS)
{
	text *consumer = arg_name(fcinfo, 0, "consumer");

	return receive(fcinfo, consumer, arg_key(fcinfo, 1, "event_id"));
}

PG_FUNCTION_INFO_V1(outbox_receive_uuid);
Datum
outbox_receive_uuid(PG_FUNCTION_ARGS)
{
	text *consumer = arg_name(fcinfo, 0, "consumer");

	return receive(fcinfo, consumer,
				   cstring_to_text(uuid_to_cstring(DatumGetUUIDP(arg_required(fcinfo, 1, "event_id")))));
}

static void
read_imported_event(FunctionCallInfo fcinfo, Event *event)
{
	event->id = DatumGetUUIDP(arg_required(fcinfo, 0, "id"));
	event->topic = arg_name(fcinfo, 1, "topic");
	event->payload = arg_payload_or_null(fcinfo, 2, "payload");
	event->key = arg_key_or_null(fcinfo, 3, "key");
	event->type = arg_name_or_null(fcinfo, 4, "type");
	event->payload_bytes = arg_bytes_or_null(fcinfo, 5, "payload_bytes");
	event->headers = arg_headers(fcinfo, 6);

	if (event->payload == (Datum) 0 && event->payload_bytes == (Datum) 0)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("payload and payload_bytes must not both be null"),
				 errhint("Give exactly one of them.")));
	if (event->payload != (Datum) 0 && event->payload_bytes != (Datum) 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("payload and payload_bytes must not both be given"),
				 errhint("Give exactly one of them.")));
}

PG_FUNCTION_INFO_V1(outbox_import_event);
Datum
outbox_import_event(PG_FUNCTION_ARGS)
{
	Event event = {.id_is_claimed = true};
	int64 version;
	TimestampTz published_at;

	read_imported_event(fcinfo, &event);
	if (!PG_ARGISNULL(7))
	{
		version = PG_GETARG_INT64(7);
		event.version = &version;
	}
	if (!PG_ARGISNULL(8))
	{
		published_at = arg_finite_time(fcinfo, 8, "published_at");
		event.published_at = &published_at;
	}
	access_require(CAP_PUBLISH, event.topic);
	require_writable("import_event");
	citus_require_coordinator("imported events");

	if (!event_id_claim_imported(&event))
		PG_RETURN_BOOL(false);
	(void) event_publish(&event);
	PG_RETURN_BOOL(true);
}

/* The relay calls this after its imports have committed, and before it acknowledges them. */
PG_FUNCTION_INFO_V1(outbox_await_durable);
Datum
outbox_await_durable(PG_FUNCTION_ARGS)
{
	access_require_some();
	require_writable("await_durable");
	durability_barrier();
	PG_RETURN_VOID();
}
