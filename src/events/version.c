/*
 * version.c
 *	  Numbering the events of a key without gaps.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/counter.h"
#include "core/names.h"

static TableDef version_table = {"key_version", "int8 int8 text text", {"key_version_pkey"}};

PG_FUNCTION_INFO_V1(outbox_next_version);
Datum
outbox_next_version(PG_FUNCTION_ARGS)
{
	text *topic = arg_name(fcinfo, 0, "topic");
	text *key = arg_key(fcinfo, 1, "key");
	Counter counter;

	access_require(CAP_PUBLISH, topic);
	require_writable("next_version");

	counter_open(&counter, &version_table, LOCK_SPACE_VERSION, topic, key);
	if (counter.value == PG_INT64_MAX)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("key %s of topic %s has reached the highest version", quoted(key), quoted(topic)),
				 errhint("Give it a lower one with outbox.set_version().")));
	counter_set(&counter, counter.value + 1);
	counter_close(&counter);
	PG_RETURN_INT64(counter.value);
}

PG_FUNCTION_INFO_V1(outbox_set_version);
Datum
outbox_set_version(PG_FUNCTION_ARGS)
{
	text *topic = arg_name(fcinfo, 0, "topic");
	text *key = arg_key(fcinfo, 1, "key");
	int64 version = DatumGetInt64(arg_required(fcinfo, 2, "version"));
	Counter counter;

	if (version < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("version must not be negative"),
				 errhint("Give the last version that was used, or 0 to start again at 1.")));
	access_require(CAP_ADMIN, NULL);
	require_writable("set_version");

	counter_open(&counter, &version_table, LOCK_SPACE_VERSION, topic, key);
	counter_set(&counter, version);
	counter_close(&counter);
	PG_RETURN_VOID();
}
