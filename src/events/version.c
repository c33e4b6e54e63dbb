/*
 * version.c
 *	  Numbering the events of a key without gaps.
 *
 * The counter is a row.  Its row lock holds the next caller back until this
 * transaction ends, takes no room in the lock table however many keys one
 * transaction numbers, and gives 40001 above READ COMMITTED.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"

PG_FUNCTION_INFO_V1(outbox_next_version);
Datum
outbox_next_version(PG_FUNCTION_ARGS)
{
	text *topic = arg_name(fcinfo, 0, "topic");
	text *key = arg_key(fcinfo, 1, "key");
	SqlResult *counted;

	access_require(CAP_PUBLISH, topic);
	require_writable("next_version");

	counted = sql_run("INSERT INTO outbox.key_version AS v VALUES ($1, $2, 1)"
					  " ON CONFLICT (topic, key) DO UPDATE SET version = v.version + 1 WHERE v.version < $3"
					  " RETURNING version",
					  SQL_TEXT(topic), SQL_TEXT(key), SQL_INT8(PG_INT64_MAX));
	if (counted->count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("key %s of topic %s has reached the highest version", quoted(key), quoted(topic)),
				 errhint("Give it a lower one with outbox.set_version().")));
	PG_RETURN_INT64(sql_int8(counted, 0, 0));
}

PG_FUNCTION_INFO_V1(outbox_set_version);
Datum
outbox_set_version(PG_FUNCTION_ARGS)
{
	text *topic = arg_name(fcinfo, 0, "topic");
	text *key = arg_key(fcinfo, 1, "key");
	int64 version = DatumGetInt64(arg_required(fcinfo, 2, "version"));

	if (version < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("version must not be negative"),
				 errhint("Give the last version that was used, or 0 to start again at 1.")));
	access_require(CAP_ADMIN, NULL);
	require_writable("set_version");

	sql_run("INSERT INTO outbox.key_version VALUES ($1, $2, $3) ON CONFLICT (topic, key) DO UPDATE SET version = $3",
			SQL_TEXT(topic), SQL_TEXT(key), SQL_INT8(version));
	PG_RETURN_VOID();
}
