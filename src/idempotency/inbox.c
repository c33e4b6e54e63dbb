/*
 * inbox.c
 *	  The SQL functions for events that take effect once.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/ids.h"
#include "core/names.h"
#include "events/publish.h"
#include "idempotency/request.h"
#include "idempotency/retention.h"
#include "utils/builtins.h"

#define IMPORT_SCOPE RESERVED_PREFIX "import"

static text *
uuid_as_key(const pg_uuid_t *id)
{
	return cstring_to_text(uuid_to_cstring(id));
}

static Datum
receive(FunctionCallInfo fcinfo, const text *consumer, const text *event_id)
{
	Datum		params = arg_payload(fcinfo, 2, "params");
	Request		request = {.scope = consumer, .key = event_id, .issued_at = arg_issued_at(fcinfo, 3, "issued_at"), .wait = true};
	Key			key;

	access_require(CAP_CLAIM, consumer);
	require_writable("receive");
	digest_jsonb(&request.digest, params);
	PG_RETURN_BOOL(request_receive(&request, &key));
}

PG_FUNCTION_INFO_V1(outbox_receive);
Datum
outbox_receive(PG_FUNCTION_ARGS)
{
	text	   *consumer = arg_name(fcinfo, 0, "consumer");

	return receive(fcinfo, consumer, arg_key(fcinfo, 1, "event_id"));
}

PG_FUNCTION_INFO_V1(outbox_receive_uuid);
Datum
outbox_receive_uuid(PG_FUNCTION_ARGS)
{
	text	   *consumer = arg_name(fcinfo, 0, "consumer");

	return receive(fcinfo, consumer, uuid_as_key(DatumGetUUIDP(arg_required(fcinfo, 1, "event_id"))));
}
