/*
 * stream.c
 *	  Telling a stream's next version from a stale one and from a gap.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/counter.h"
#include "executor/executor.h"
#include "idempotency/statement_answer.h"
#include "utils/builtins.h"

/* The counter is the last version that was applied. */
static TableDef stream_table = {"stream", "int8 int8 text text", {"stream_pkey"}};

/* Checks the call, and locks and reads the stream. */
static void
open_stream(Counter *stream, const text *consumer, const text *name, const char *function)
{
	access_require(CAP_CLAIM, consumer);
	require_writable(function);
	counter_open(stream, &stream_table, LOCK_SPACE_STREAM, consumer, name);
}

static int64
check_version(Datum value, const char *name)
{
	if (DatumGetInt64(value) < 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be greater than zero", name),
				 errhint("A stream starts at version 1.")));
	return DatumGetInt64(value);
}

static Datum
receive_version(FunctionCallInfo fcinfo, const text *consumer, const text *name, int64 version)
{
	Counter stream;
	const char *verdict;
	bool is_next;

	open_stream(&stream, consumer, name, "receive_version");
	verdict = version <= stream.value ? "stale" : "gap";
	is_next = version - 1 == stream.value;
	if (is_next)
		counter_set(&stream, version);
	else if (version <= stream.value && stream.is_from_statement)
		is_next = is_rechecking_row(fcinfo);
	counter_close(&stream);
	if (is_new_to_statement(fcinfo, PG_NARGS(), stream.lock + (uint64) version, is_next))
		verdict = "apply";
	PG_RETURN_TEXT_P(cstring_to_text(verdict));
}

PG_FUNCTION_INFO_V1(outbox_receive_version);
Datum
outbox_receive_version(PG_FUNCTION_ARGS)
{
	text *consumer = arg_name(fcinfo, 0, "consumer");
	text *name = arg_key(fcinfo, 1, "stream");

	return receive_version(fcinfo, consumer, name, check_version(arg_required(fcinfo, 2, "version"), "version"));
}

static Datum
event_field(HeapTupleHeader event, const char *name)
{
	bool isnull;
	Datum value = GetAttributeByName(event, name, &isnull);

	if (isnull)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("the event has no %s", name),
				 errhint("Publish it with a key, and with version => outbox.next_version(topic, key).")));
	return value;
}

/* "topic/key".  The topic is escaped, so that no two pairs get one name. */
static text *
stream_name(const text *topic, const text *key)
{
	StringInfoData name;

	initStringInfo(&name);
	for (const char *byte = text_to_cstring(topic); *byte != '\0'; byte++)
	{
		if (*byte == '/' || *byte == '%')
			appendStringInfo(&name, "%%%02X", *byte);
		else
			appendStringInfoChar(&name, *byte);
	}
	appendStringInfo(&name, "/%s", text_to_cstring(key));
	return cstring_to_text(name.data);
}

PG_FUNCTION_INFO_V1(outbox_receive_event_version);
Datum
outbox_receive_event_version(PG_FUNCTION_ARGS)
{
	text *consumer = arg_name(fcinfo, 0, "consumer");
	HeapTupleHeader event = DatumGetHeapTupleHeader(arg_required(fcinfo, 1, "event"));
	text *topic = check_text(event_field(event, "topic"), "topic", MAX_NAME_BYTES);
	text *key = check_text(event_field(event, "key"), "key", MAX_KEY_BYTES);

	return receive_version(fcinfo, consumer, stream_name(topic, key),
						   check_version(event_field(event, "version"), "version"));
}

PG_FUNCTION_INFO_V1(outbox_reset_stream);
Datum
outbox_reset_stream(PG_FUNCTION_ARGS)
{
	text *consumer = arg_name(fcinfo, 0, "consumer");
	text *name = arg_key(fcinfo, 1, "stream");
	int64 next_version = check_version(arg_required(fcinfo, 2, "next_version"), "next_version");
	Counter stream;

	open_stream(&stream, consumer, name, "reset_stream");
	if (next_version - 1 != stream.value)
		counter_set(&stream, next_version - 1);
	counter_close(&stream);
	PG_RETURN_VOID();
}
