/*
 * json_limits.c
 *	  Refusing JSON that could be stored but not read again.
 *
 * A jsonb of 12 bytes can print as 131,072 digits, and one that nests deeply
 * enough overflows the stack of whoever parses it next.
 */
#include "postgres.h"

#include "core/json.h"
#include "core/settings.h"
#include "utils/fmgrprotos.h"

/* A number takes at least this many bytes of a jsonb, and prints as at most this many. */
#define SMALLEST_NUMBER_BYTES 12
#define LONGEST_PRINTED_NUMBER (131072 + 16383 + 4)

/* Each level of nesting takes at least this many. */
#define SMALLEST_LEVEL_BYTES 8

static Size
printed_string_size(const char *bytes, int length)
{
	Size size = (Size) length + 2;

	for (int i = 0; i < length; i++)
	{
		unsigned char byte = bytes[i];

		if (byte < ' ')
			size += strchr("\b\f\n\r\t", byte) != NULL ? 1 : 5;
		else if (byte == '"' || byte == '\\')
			size++;
	}
	return size;
}

static Size
printed_scalar_size(const JsonbValue *value)
{
	char *digits;
	Size size;

	switch (value->type)
	{
		case jbvString:
			return printed_string_size(value->val.string.val, value->val.string.len);
		case jbvNumeric:
			digits = DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(value->val.numeric)));
			size = strlen(digits);
			pfree(digits);
			return size;
		case jbvBool:
			return value->val.boolean ? strlen("true") : strlen("false");
		default:
			return strlen("null");
	}
}

/* The brackets, and two bytes for each ", " and ": " inside them. */
static Size
printed_punctuation_size(const JsonbValue *container)
{
	if (container->type == jbvObject)
		return Max(2, 4 * (Size) container->val.object.nPairs);
	return container->val.array.rawScalar ? 0 : Max(2, 2 * (Size) container->val.array.nElems);
}

typedef enum JsonFault
{
	JSON_FITS,
	JSON_TOO_DEEP,
	JSON_TOO_LONG
} JsonFault;

static JsonFault
walk(Jsonb *json, int max_depth)
{
	JsonbIterator *iterator = JsonbIteratorInit(&json->root);
	JsonbIteratorToken token;
	JsonbValue value;
	Size printed = 0;
	int depth = 0;

	while ((token = JsonbIteratorNext(&iterator, &value, false)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_BEGIN_ARRAY || token == WJB_BEGIN_OBJECT)
		{
			depth++;
			printed += printed_punctuation_size(&value);
		}
		else if (token == WJB_END_ARRAY || token == WJB_END_OBJECT)
			depth--;
		else
			printed += printed_scalar_size(&value);

		if (depth > max_depth)
			return JSON_TOO_DEEP;
		if (printed > (Size) max_payload)
			return JSON_TOO_LONG;
	}
	return JSON_FITS;
}

static JsonFault
find_fault(Datum value, Size size, int max_depth)
{
	Jsonb *json;
	JsonFault fault;

	/* Most payloads are too small to break either limit. */
	if ((size / SMALLEST_NUMBER_BYTES + 1) * LONGEST_PRINTED_NUMBER <= (Size) max_payload &&
		size / SMALLEST_LEVEL_BYTES < (Size) max_depth)
		return JSON_FITS;
	json = DatumGetJsonbP(value);
	fault = walk(json, max_depth);
	if (PointerGetDatum(json) != value)
		pfree(json);
	return fault;
}

bool
json_is_within_limits(Jsonb *json, int max_depth)
{
	Size size = VARSIZE(json) - VARHDRSZ;

	return size <= (Size) max_payload && find_fault(JsonbPGetDatum(json), size, max_depth) == JSON_FITS;
}

void
json_check_limits(Datum value, Size size, const char *name, int max_depth)
{
	JsonFault fault = find_fault(value, size, max_depth);

	if (fault == JSON_TOO_DEEP)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s is nested too deeply", name),
				 errdetail("The limit is %d levels.", max_depth),
				 errhint("Flatten it, or pass the deep part as a string.")));
	if (fault == JSON_TOO_LONG)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("%s is too large", name),
				 errdetail("As text it is longer than outbox.max_payload, which is %d bytes.", max_payload),
				 errhint("A number such as 1e100000 prints with all of its digits. "
						 "Store the data elsewhere and pass a reference, or raise outbox.max_payload.")));
}
