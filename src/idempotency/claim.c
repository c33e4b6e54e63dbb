/*
 * claim.c
 *	  The SQL functions for requests that take effect once.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "core/access.h"
#include "core/args.h"
#include "core/handler.h"
#include "core/intervention.h"
#include "core/names.h"
#include "idempotency/request.h"
#include "idempotency/retention.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#define CLAIM_RESULT_COLUMNS 4

static void
require_claim(const text *scope, const char *function)
{
	access_require(CAP_CLAIM, scope);
	require_writable(function);
}

/* The scope, key and params that claim and once begin with. */
static void
read_request(FunctionCallInfo fcinfo, Request *request)
{
	*request = (Request){.issued_at = UNDATED, .wait = true};
	request->scope = arg_name(fcinfo, 0, "scope");
	request->key = arg_key(fcinfo, 1, "key");
	request->params = arg_payload(fcinfo, 2, "params");
}

/* Fetches a toasted result now, since its row may be purged while the caller holds it. */
static Datum
return_result(FunctionCallInfo fcinfo, Datum result)
{
	if (result == (Datum) 0)
		PG_RETURN_NULL();
	PG_RETURN_POINTER(PG_DETOAST_DATUM(result));
}

/* The earliest that a key could be purged if it were completed now. */
static TimestampTz
expiry_if_completed(const text *scope, TimestampTz issued_at)
{
	return retention_end(GetCurrentTimestamp(), issued_at, retention_of(scope));
}

static Datum
claim_result(FunctionCallInfo fcinfo, bool is_new, const Key *key, TimestampTz expires_at)
{
	Datum values[CLAIM_RESULT_COLUMNS] = {BoolGetDatum(is_new), key->result, Int32GetDatum(key->attempt),
										  TimestampTzGetDatum(expires_at)};
	bool nulls[CLAIM_RESULT_COLUMNS] = {false, key->result == (Datum) 0, false, false};
	Oid type = get_fn_expr_rettype(fcinfo->flinfo);
	TupleDesc columns = lookup_rowtype_tupdesc(OidIsValid(type) ? type : get_func_rettype(fcinfo->flinfo->fn_oid), -1);
	HeapTuple tuple;

	if (columns->natts != CLAIM_RESULT_COLUMNS)
		elog(ERROR, "type outbox.claim_result is not as the extension made it");
	tuple = heap_form_tuple(columns, values, nulls);
	ReleaseTupleDesc(columns);
	return HeapTupleGetDatum(tuple);
}

PG_FUNCTION_INFO_V1(outbox_claim);
Datum
outbox_claim(PG_FUNCTION_ARGS)
{
	Request request;
	Key key;
	bool is_new;

	read_request(fcinfo, &request);
	request.wait = DatumGetBool(arg_required(fcinfo, 3, "wait"));
	request.issued_at = arg_issued_at(fcinfo, 4, "issued_at");
	request.lease = PG_ARGISNULL(5) ? 0 : arg_duration(fcinfo, 5, "lease");
	require_claim(request.scope, "claim");

	digest_jsonb(&request.digest, request.params);
	is_new = request_claim(&request, &key);
	if (is_new && request.lease == 0)
		return claim_result(fcinfo, is_new, &key, expiry_if_completed(key.scope, key.issued_at));
	return claim_result(fcinfo, is_new, &key, key_expires_at(&key));
}

PG_FUNCTION_INFO_V1(outbox_complete);
Datum
outbox_complete(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_key(fcinfo, 1, "key");
	Datum result = arg_payload_or_null(fcinfo, 2, "result");
	int32 attempt = PG_ARGISNULL(3) ? 0 : arg_positive(fcinfo, 3, "attempt");

	require_claim(scope, "complete");
	return return_result(fcinfo, request_complete(scope, key, result, attempt));
}

PG_FUNCTION_INFO_V1(outbox_extend_claim);
Datum
outbox_extend_claim(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_key(fcinfo, 1, "key");
	int32 attempt = arg_positive(fcinfo, 2, "attempt");
	int64 lease = arg_duration(fcinfo, 3, "lease");

	require_claim(scope, "extend_claim");
	PG_RETURN_TIMESTAMPTZ(request_extend(scope, key, attempt, lease));
}

PG_FUNCTION_INFO_V1(outbox_abandon);
Datum
outbox_abandon(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_key(fcinfo, 1, "key");
	int32 attempt = arg_positive(fcinfo, 2, "attempt");

	require_claim(scope, "abandon");
	request_abandon(scope, key, attempt);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_once);
Datum
outbox_once(PG_FUNCTION_ARGS)
{
	Request request;
	text *handler_name;
	FmgrInfo handler;
	Key key;
	Datum result;
	bool isnull;

	read_request(fcinfo, &request);
	handler_name = arg_name(fcinfo, 3, "handler");
	request.issued_at = arg_issued_at(fcinfo, 4, "issued_at");
	require_claim(request.scope, "once");
	handler_lookup(&handler, handler_name, JSONBOID, JSONBOID);

	digest_jsonb(&request.digest, request.params);
	if (!request_claim(&request, &key))
		return return_result(fcinfo, key.result);
	result = handler_call(&handler, request.params, &isnull);
	result = isnull ? (Datum) 0 : check_payload(result, "result");
	return return_result(fcinfo, request_complete(request.scope, request.key, result, 0));
}

static void
add_lookup_row(ReturnSetInfo *rows, const char *state, Datum result, TimestampTz created_at, TimestampTz expires_at)
{
	Datum values[] = {CStringGetTextDatum(state), result, TimestampTzGetDatum(created_at),
					  TimestampTzGetDatum(expires_at)};
	bool nulls[] = {false, result == (Datum) 0, false, expires_at == NO_TIME};

	if (result != (Datum) 0)
		values[1] = PointerGetDatum(PG_DETOAST_DATUM(result));
	tuplestore_putvalues(rows->setResult, rows->setDesc, values, nulls);
}

static const char *
state_name(const Key *key)
{
	if (key->state == KEY_IS_COMPLETED)
		return "completed";
	return key->abandoned || key->lease_until <= GetCurrentTimestamp() ? "lapsed" : "open";
}

PG_FUNCTION_INFO_V1(outbox_lookup);
Datum
outbox_lookup(PG_FUNCTION_ARGS)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *name = arg_key(fcinfo, 1, "key");
	ReturnSetInfo *rows;
	TimestampTz created_at;
	Store store;
	Key key;

	access_require(CAP_CLAIM, scope);
	rows = compat_materialize(fcinfo);
	if (request_is_open_here(scope, name, &created_at))
	{
		add_lookup_row(rows, "open", (Datum) 0, created_at, expiry_if_completed(scope, UNDATED));
		return (Datum) 0;
	}

	key_init(&key, scope, name);
	store_open(&store, &key_table, AccessShareLock);
	key_read(&store, &key);
	store_close(&store);
	if (key.state == KEY_IS_COMPLETED && scope_is_listed(scopes_kept_for_good(), scope))
		add_lookup_row(rows, state_name(&key), key.result, key.created_at, NO_TIME);
	else if (key.state != KEY_IS_UNKNOWN)
		add_lookup_row(rows, state_name(&key), key.result, key.created_at, key_expires_at(&key));
	return (Datum) 0;
}

/* An operator's command on one key, which is logged if there is such a key. */
static Datum
change_key(FunctionCallInfo fcinfo, const char *function, bool (*change)(const text *scope, const text *key))
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_key(fcinfo, 1, "key");
	text *reason = arg_reason(fcinfo, 2);
	const char *target;

	access_require(CAP_ADMIN, NULL);
	require_writable(function);
	if (!change(scope, key))
		PG_RETURN_BOOL(false);

	/* The log is kept for good, and an erased key's name may itself be what names the person. */
	target = change == request_erase ? "a key" : psprintf("key %s", quoted(key));
	intervention_record(function, psprintf("%s in scope %s", target, quoted(scope)), reason, NULL);
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(outbox_forget);
Datum
outbox_forget(PG_FUNCTION_ARGS)
{
	return change_key(fcinfo, "forget", request_forget);
}

PG_FUNCTION_INFO_V1(outbox_erase_result);
Datum
outbox_erase_result(PG_FUNCTION_ARGS)
{
	return change_key(fcinfo, "erase_result", request_erase);
}
