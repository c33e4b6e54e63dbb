/*
 * args.c
 *	  Checking the arguments of SQL functions.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "common/int128.h"
#include "core/args.h"
#include "core/json.h"
#include "core/names.h"
#include "core/settings.h"
#include "core/utf8.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

void
report_null_argument(const char *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
			 errmsg("%s must not be null", name),
			 errhint("Give a value for %s.", name)));
}

static inline Size
uncompressed_size(Datum value)
{
	struct varlena *pointer = (struct varlena *) DatumGetPointer(value);

	if (VARATT_IS_EXTERNAL(pointer) || VARATT_IS_COMPRESSED(pointer))
		return toast_raw_datum_size(value) - VARHDRSZ;
	return VARSIZE_ANY_EXHDR(pointer);
}

void
check_size(Datum value, const char *name, int max_bytes)
{
	Size size = uncompressed_size(value);

	if (size > (Size) max_bytes)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s is too long", name),
				 errdetail("It has %zu bytes, and the limit is %d.", size, max_bytes),
				 errhint("Use a shorter value.")));
}

text *
check_text(Datum value, const char *name, int max_bytes)
{
	text *result;

	check_size(value, name, max_bytes);
	result = DatumGetTextPP(value);
	if (VARSIZE_ANY_EXHDR(result) == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must not be empty", name),
				 errhint("Give 1 to %d bytes.", max_bytes)));
	return result;
}

text *
arg_reason(FunctionCallInfo fcinfo, int n)
{
	text *reason = check_text(arg_required(fcinfo, n, "reason"), "reason", MAX_REASON_BYTES);
	char *string = text_to_cstring(reason);

	if (string[strspn(string, " \t\r\n")] == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("reason must not be blank"),
				 errhint("Say why, for those who read outbox.interventions later.")));
	return reason;
}

static Size
check_stored_size(Datum value, const char *name)
{
	Size size = uncompressed_size(value);

	if (size > (Size) max_payload)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s is too large", name),
				 errdetail("It has %zu bytes, and outbox.max_payload is %d.", size, max_payload),
				 errhint("Store the data elsewhere and pass a reference, or raise outbox.max_payload.")));
	return size;
}

Datum
check_bytes(Datum value, const char *name)
{
	(void) check_stored_size(value, name);
	return value;
}

Datum
check_payload(Datum value, const char *name)
{
	json_check_limits(value, check_stored_size(value, name), name, MAX_JSON_DEPTH);
	return value;
}

Datum
check_embedded_payload(Datum value, const char *name)
{
	json_check_limits(value, check_stored_size(value, name), name, MAX_EMBEDDED_JSON_DEPTH);
	utf8_require_jsonb(value, name);
	return value;
}

int64
interval_microseconds(const Interval *interval)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;
	INT128 total = int64_to_int128(interval->time);

	int128_add_int64_mul_int64(&total, days, USECS_PER_DAY);
	if (int128_compare(total, int64_to_int128(LONGEST_DURATION)) > 0)
		return LONGEST_DURATION;
	if (int128_compare(total, int64_to_int128(-LONGEST_DURATION)) < 0)
		return -LONGEST_DURATION;
	return int128_to_int64(total);
}

int64
arg_duration(FunctionCallInfo fcinfo, int n, const char *name)
{
	int64 duration = interval_microseconds(DatumGetIntervalP(arg_required(fcinfo, n, name)));

	if (duration <= 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be longer than zero", name),
				 errhint("Give an interval such as '30 seconds'.")));
	return duration;
}

int64
arg_delay(FunctionCallInfo fcinfo, int n, const char *name)
{
	int64 delay = interval_microseconds(DatumGetIntervalP(arg_required(fcinfo, n, name)));

	if (delay < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must not be negative", name),
				 errhint("Give an interval such as '0' or '30 seconds'.")));
	return delay;
}

int32
arg_positive(FunctionCallInfo fcinfo, int n, const char *name)
{
	int32 value = DatumGetInt32(arg_required(fcinfo, n, name));

	if (value <= 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be greater than zero", name),
				 errdetail("It is %d.", value),
				 errhint("Give 1 or more.")));
	return value;
}

TimestampTz
arg_finite_time(FunctionCallInfo fcinfo, int n, const char *name)
{
	TimestampTz time = DatumGetTimestampTz(arg_required(fcinfo, n, name));

	if (TIMESTAMP_NOT_FINITE(time))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s must be a finite time", name),
				 errhint("Give a date and time.")));
	return time;
}

int
check_choice(Datum value, const char *name, const char *const *choices)
{
	char *word = TextDatumGetCString(value);
	StringInfoData valid;

	for (int i = 0; choices[i] != NULL; i++)
	{
		if (pg_strcasecmp(word, choices[i]) == 0)
			return i;
	}

	initStringInfo(&valid);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&valid, "%s'%s'", i == 0 ? "" : (choices[i + 1] != NULL ? ", " : " or "), choices[i]);
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 strlen(word) <= MAX_NAME_BYTES ? errmsg("invalid %s %s", name, quoted_cstring(word))
											: errmsg("invalid %s", name),
			 errhint("Use %s.", valid.data)));
}

Datum *
arg_array(FunctionCallInfo fcinfo, int n, const char *name, int *count)
{
	ArrayType *array = DatumGetArrayTypeP(arg_required(fcinfo, n, name));
	Datum *elements;
	int16 length;
	bool by_value;
	char alignment;

	if (array_contains_nulls(array))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				 errmsg("%s must not contain null", name),
				 errhint("Take the null elements out with array_remove().")));
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements, NULL, count);
	return elements;
}
