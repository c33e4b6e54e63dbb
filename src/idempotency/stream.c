/*
 * stream.c
 *	  Telling a stream's next version from a stale one and from a gap.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/counter.h"
#include "utils/builtins.h"

/* The counter is the last version that was applied. */
static TableDef stream_table = {"stream", "int8 int8 text text", {"stream_pkey"}};

/* Checks the call, locks and reads the stream that it names, and returns its version argument. */
static int64
open_stream(Counter *stream, FunctionCallInfo fcinfo, const char *function, const char *version_name)
{
	text *consumer = arg_name(fcinfo, 0, "consumer");
	text *name = arg_key(fcinfo, 1, "stream");
	int64 version = DatumGetInt64(arg_required(fcinfo, 2, version_name));

	if (version < 1)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be greater than zero", version_name),
				 errhint("A stream starts at version 1.")));
	access_require(CAP_CLAIM, consumer);
	require_writable(function);
	counter_open(stream, &stream_table, LOCK_SPACE_STREAM, consumer, name);
	return version;
}

PG_FUNCTION_INFO_V1(outbox_receive_version);
Datum
outbox_receive_version(PG_FUNCTION_ARGS)
{
	Counter stream;
	int64 version = open_stream(&stream, fcinfo, "receive_version", "version");
	const char *verdict = version <= stream.value ? "stale" : "gap";

	if (version - 1 == stream.value)
	{
		counter_set(&stream, version);
		verdict = "apply";
	}
	counter_close(&stream);
	PG_RETURN_TEXT_P(cstring_to_text(verdict));
}

PG_FUNCTION_INFO_V1(outbox_reset_stream);
Datum
outbox_reset_stream(PG_FUNCTION_ARGS)
{
	Counter stream;
	int64 next_version = open_stream(&stream, fcinfo, "reset_stream", "next_version");

	if (next_version - 1 != stream.value)
		counter_set(&stream, next_version - 1);
	counter_close(&stream);
	PG_RETURN_VOID();
}
