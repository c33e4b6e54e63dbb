/*
 * args.h
 *	  Checking the arguments of SQL functions.
 *
 * Each takes the name to show in the error: 22004 for NULL, 22023 for an empty
 * or invalid value, 54000 for one over its limit.  An arg_* function reads an
 * argument of the call; a check_* function takes a value from anywhere.
 */
#ifndef OUTBOX_ARGS_H
#define OUTBOX_ARGS_H

#include "core/compat.h"
#include "datatype/timestamp.h"
#include "fmgr.h"

#define MAX_NAME_BYTES 255
#define MAX_KEY_BYTES 1024
#define MAX_REASON_BYTES 8192
#define MAX_JSON_DEPTH 1000
#define MAX_EMBEDDED_JSON_DEPTH 990

/* Longer durations count as this one, so that adding one to a time cannot overflow. */
#define LONGEST_DURATION (INT64CONST(10000) * 365 * USECS_PER_DAY)

extern void report_null_argument(const char *name) pg_attribute_noreturn();

/* False for NULL, and for an argument that the last release's signature lacks. */
static inline bool
arg_is_given(FunctionCallInfo fcinfo, int n)
{
	return n < PG_NARGS() && !PG_ARGISNULL(n);
}

static inline Datum
arg_required(FunctionCallInfo fcinfo, int n, const char *name)
{
	if (PG_ARGISNULL(n))
		report_null_argument(name);
	return PG_GETARG_DATUM(n);
}

/* Text of 1 to max_bytes bytes.  The result is detoasted, and may have a short header. */
extern text *check_text(Datum value, const char *name, int max_bytes);

#define arg_name(fcinfo, n, name) check_text(arg_required(fcinfo, n, name), name, MAX_NAME_BYTES)
#define arg_key(fcinfo, n, name) check_text(arg_required(fcinfo, n, name), name, MAX_KEY_BYTES)
#define arg_name_or_null(fcinfo, n, name) ((fcinfo)->args[n].isnull ? NULL : arg_name(fcinfo, n, name))
#define arg_key_or_null(fcinfo, n, name) ((fcinfo)->args[n].isnull ? NULL : arg_key(fcinfo, n, name))

/* An operator's reason: not blank. */
extern text *arg_reason(FunctionCallInfo fcinfo, int n);

/* Refuses a varlena over max_bytes uncompressed, without detoasting it. */
extern void check_size(Datum value, const char *name, int max_bytes);

/*
 * A jsonb that is within outbox.max_payload both as it is stored and as it is
 * printed, and nests at most MAX_JSON_DEPTH levels.  It is returned as it came,
 * so it may be toasted.  The _or_null forms give (Datum) 0 for NULL.
 */
extern Datum check_payload(Datum value, const char *name);

/* The same for a jsonb that will travel inside an event: it leaves room for more levels, and has a UTF-8 form. */
extern Datum check_embedded_payload(Datum value, const char *name);

/* A bytea within outbox.max_payload. */
extern Datum check_bytes(Datum value, const char *name);

#define arg_bytes(fcinfo, n, name) check_bytes(arg_required(fcinfo, n, name), name)
#define arg_bytes_or_null(fcinfo, n, name) ((fcinfo)->args[n].isnull ? (Datum) 0 : arg_bytes(fcinfo, n, name))
#define arg_payload(fcinfo, n, name) check_payload(arg_required(fcinfo, n, name), name)
#define arg_payload_or_null(fcinfo, n, name) ((fcinfo)->args[n].isnull ? (Datum) 0 : arg_payload(fcinfo, n, name))

/* Microseconds, with a month as 30 days.  A duration is above zero; a delay may be zero. */
extern int64 interval_microseconds(const Interval *interval);
extern int64 arg_duration(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 arg_delay(FunctionCallInfo fcinfo, int n, const char *name);

extern int32 arg_positive(FunctionCallInfo fcinfo, int n, const char *name);

/* A time other than infinity. */
extern TimestampTz arg_finite_time(FunctionCallInfo fcinfo, int n, const char *name);

/* The index of a word, in any letter case, in a list that ends with NULL. */
extern int check_choice(Datum value, const char *name, const char *const *choices);

#define arg_choice(fcinfo, n, name, choices) check_choice(arg_required(fcinfo, n, name), name, choices)

/* The elements of an array, none of them NULL. */
extern Datum *arg_array(FunctionCallInfo fcinfo, int n, const char *name, int *count);

#endif
