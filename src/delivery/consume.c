/*
 * consume.c
 *	  outbox.consume() and outbox.lease().
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/store.h"
#include "delivery/consume.h"
#include "delivery/process.h"
#include "delivery/take.h"

void (*batch_returned_hook)(FunctionCallInfo fcinfo, const pg_uuid_t *delivery_id, bool is_lease);

static Datum
return_batch(FunctionCallInfo fcinfo, const char *function, TakeRequest *request)
{
	ReturnSetInfo *result;
	pg_uuid_t delivery_id;
	bool taken;

	access_require(CAP_CONSUME, request->subscription);
	require_writable(function);
	process_require_not_handling(request->subscription, function);
	result = compat_materialize(fcinfo);
	request->messages = result->setResult;
	request->message_type = result->setDesc;
	taken = take_batch(request, &delivery_id);
	batch_returned_hook(fcinfo, taken ? &delivery_id : NULL, request->lease > 0);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(outbox_consume);
Datum
outbox_consume(PG_FUNCTION_ARGS)
{
	TakeRequest request = {.subscription = arg_name(fcinfo, 0, "subscription")};

	request.max_events = arg_positive(fcinfo, 1, "max_events");
	request.for_statement = true;
	return return_batch(fcinfo, "consume", &request);
}

PG_FUNCTION_INFO_V1(outbox_lease);
Datum
outbox_lease(PG_FUNCTION_ARGS)
{
	TakeRequest request = {.subscription = arg_name(fcinfo, 0, "subscription")};

	request.max_events = arg_positive(fcinfo, 1, "max_events");
	request.lease = arg_duration(fcinfo, 2, "duration");
	return return_batch(fcinfo, "lease", &request);
}
