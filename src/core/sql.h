/*
 * sql.h
 *	  Running the extension's own statements, for cold paths.
 *
 *	SqlResult *found = sql_run("SELECT id FROM outbox.subscription WHERE name = $1", SQL_TEXT(name));
 *
 *	if (found->count > 0)
 *		id = sql_int4(found, 0, 0);
 *
 * A statement runs as the extension's owner with search_path pinned, so it
 * names tables as outbox.x and must never run code that a user supplied.  Its
 * plan is kept under its text: pass values as arguments.  The result is copied,
 * detoasted, into the current memory context.
 */
#ifndef OUTBOX_SQL_H
#define OUTBOX_SQL_H

#include "catalog/pg_type.h"
#include "core/compat.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/timestamp.h"
#include "utils/uuid.h"

typedef struct SqlArg
{
	Oid type;
	bool isnull;
	Datum value;
} SqlArg;

typedef struct SqlResult
{
	uint64 count; /* rows returned, or else changed */
	int ncolumns;
	Datum *values;
	bool *nulls;
} SqlResult;

typedef enum SqlSnapshot
{
	SQL_SNAPSHOT_NORMAL, /* as a statement of the caller's would have */
	SQL_SNAPSHOT_LATEST, /* a fresh one at every isolation level */
	SQL_ONCE			 /* a normal one, for a command that is built at run time: its plan is not kept */
} SqlSnapshot;

#define SQL_ARG(type_, value_, isnull_) ((SqlArg){.type = (type_), .isnull = (isnull_), .value = (value_)})

static inline SqlArg
sql_pointer_arg(Oid type, const void *value)
{
	return SQL_ARG(type, PointerGetDatum(value), value == NULL);
}

/* A NULL pointer, or a zero Datum for jsonb, is SQL's NULL. */
#define SQL_TEXT(value) sql_pointer_arg(TEXTOID, value)
#define SQL_BYTEA(value) sql_pointer_arg(BYTEAOID, value)
#define SQL_UUID(value) sql_pointer_arg(UUIDOID, value)
#define SQL_JSONB(datum) sql_pointer_arg(JSONBOID, DatumGetPointer(datum))
#define SQL_CSTRING(value) sql_cstring_arg(value)
#define SQL_BOOL(value) SQL_ARG(BOOLOID, BoolGetDatum(value), false)
#define SQL_INT4(value) SQL_ARG(INT4OID, Int32GetDatum(value), false)
#define SQL_INT8(value) SQL_ARG(INT8OID, Int64GetDatum(value), false)
#define SQL_OID(value) SQL_ARG(OIDOID, ObjectIdGetDatum(value), false)
#define SQL_TIME(value) SQL_ARG(TIMESTAMPTZOID, TimestampTzGetDatum(value), false)
#define SQL_DURATION(microseconds) sql_duration_arg(microseconds)

extern SqlArg sql_cstring_arg(const char *value);
extern SqlArg sql_duration_arg(int64 microseconds);

#define sql_run(...) sql_run_list(SQL_SNAPSHOT_NORMAL, __VA_ARGS__, SQL_ARG(InvalidOid, 0, true))
#define sql_run_latest(...) sql_run_list(SQL_SNAPSHOT_LATEST, __VA_ARGS__, SQL_ARG(InvalidOid, 0, true))
#define sql_run_once(command) sql_run_array(SQL_ONCE, command, NULL, 0)

extern SqlResult *sql_run_list(SqlSnapshot snapshot, const char *query, ...);
extern SqlResult *sql_run_array(SqlSnapshot snapshot, const char *query, const SqlArg *args, int nargs);

/* A NULL reads as zero, or as a NULL pointer. */
#define sql_datum(result, row, column) ((result)->values[(uint64) (row) * (result)->ncolumns + (column)])
#define sql_isnull(result, row, column) ((result)->nulls[(uint64) (row) * (result)->ncolumns + (column)])
#define sql_bool(result, row, column) DatumGetBool(sql_datum(result, row, column))
#define sql_int4(result, row, column) DatumGetInt32(sql_datum(result, row, column))
#define sql_int8(result, row, column) DatumGetInt64(sql_datum(result, row, column))
#define sql_time(result, row, column) DatumGetTimestampTz(sql_datum(result, row, column))
#define sql_text(result, row, column) ((text *) DatumGetPointer(sql_datum(result, row, column)))
#define sql_jsonb(result, row, column) ((Jsonb *) DatumGetPointer(sql_datum(result, row, column)))
#define sql_uuid(result, row, column) DatumGetUUIDP(sql_datum(result, row, column))
#define sql_cstring(result, row, column) \
	(sql_isnull(result, row, column) ? NULL : text_to_cstring(sql_text(result, row, column)))

#endif
