/*
 * row_json.c
 *	  The values of users' columns as JSON and as text.
 *
 * to_jsonb() itself will not do: it follows the session's settings, runs a
 * user's cast as whoever wrote the row, and takes most of a trigger's time in
 * looking types up and printing numbers in order to parse them again.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "core/names.h"
#include "core/row_json.h"
#include "core/run_as.h"
#include "core/transaction.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

static const struct
{
	const char *name;
	const char *value;
} output_settings[] = {
	{"TimeZone", "UTC"},
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"extra_float_digits", "1"},
	{"bytea_output", "hex"},
	{"lc_monetary", "C"},
	{"quote_all_identifiers", "off"},
	{"search_path", "pg_catalog, pg_temp"},
};

static JsonbValue value_to_json(Datum value, bool isnull, Oid type);

/* Returns the level to give AtEOXact_GUC().  After an error, the abort does that. */
static int
pin_output_settings(void)
{
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(output_settings); i++)
	{
		if (strcmp(GetConfigOption(output_settings[i].name, false, false), output_settings[i].value) != 0)
			(void) set_config_option(output_settings[i].name, output_settings[i].value,
									 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
	}
	return level;
}

/* Only a superuser can supply an output function, so it may run as anybody. */
static char *
print_value(Datum value, Oid type)
{
	Oid function;
	bool is_varlena;
	int level;
	char *result;

	getTypeOutputInfo(type, &function, &is_varlena);
	if (type == NUMERICOID || type_is_enum(type))
		return OidOutputFunctionCall(function, value);
	level = pin_output_settings();
	result = OidOutputFunctionCall(function, value);
	AtEOXact_GUC(true, level);
	return result;
}

text *
value_to_text(Datum value, Oid type)
{
	char digits[MAXINT8LEN + 1];
	Oid cast;

	switch (type)
	{
		case TEXTOID:
		case VARCHAROID:
			return DatumGetTextPP(value);
		case INT4OID:
			return cstring_to_text_with_len(digits, pg_ltoa(DatumGetInt32(value), digits));
		case INT8OID:
			return cstring_to_text_with_len(digits, pg_lltoa(DatumGetInt64(value), digits));
		case UUIDOID:
			return cstring_to_text(DatumGetCString(DirectFunctionCall1(uuid_out, value)));
		default:
			break;
	}

	/* A few built-in types, such as boolean and char(n), are cast otherwise than they are printed. */
	if (find_coercion_pathway(TEXTOID, type, COERCION_EXPLICIT, &cast) == COERCION_PATH_FUNC &&
		cast < FirstNormalObjectId)
		return DatumGetTextPP(OidFunctionCall1(cast, value));
	return cstring_to_text(print_value(value, type));
}

static JsonbValue
from_bytes(char *bytes, int length)
{
	return (JsonbValue){.type = jbvString, .val.string = {.len = length, .val = bytes}};
}

static JsonbValue
from_cstring(char *string)
{
	return from_bytes(string, (int) strlen(string));
}

/* JSON has no NaN or infinity, so they become strings. */
static JsonbValue
from_numeric(Numeric number)
{
	if (numeric_is_nan(number) || numeric_is_inf(number))
		return from_cstring(print_value(NumericGetDatum(number), NUMERICOID));
	return (JsonbValue){.type = jbvNumeric, .val.numeric = number};
}

static JsonbValue
from_float(Datum value, Oid type)
{
	char *digits = type == FLOAT4OID ? float_to_shortest_decimal(DatumGetFloat4(value))
									 : double_to_shortest_decimal(DatumGetFloat8(value));

	return from_numeric(DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(digits),
															ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))));
}

static JsonbValue
from_jsonb(Jsonb *jsonb)
{
	JsonbValue value;

	if (!JsonbExtractScalar(&jsonb->root, &value))
		JsonbToJsonbValue(jsonb, &value);
	return value;
}

typedef struct JsonParse
{
	char *source;
	Jsonb *result;
} JsonParse;

static void
parse_json(void *arg)
{
	JsonParse *parse = arg;

	parse->result = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(parse->source)));
}

/*
 * The type json accepts more than jsonb does: \u0000, half of a surrogate pair,
 * a character that the database's encoding lacks, a number beyond numeric.  Such
 * a value becomes a string that holds its text, so nothing of it is lost.
 */
static JsonbValue
from_json(Datum json)
{
	JsonParse parse = {TextDatumGetCString(json)};
	ErrorData *error = try_in_subtransaction(parse_json, &parse);

	if (error == NULL)
		return from_jsonb(parse.result);
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
		error->sqlerrcode != ERRCODE_FEATURE_NOT_SUPPORTED)
		ReThrowError(error);
	return from_cstring(parse.source);
}

static JsonbValue
new_array(int count)
{
	return (JsonbValue){.type = jbvArray, .val.array = {.nElems = count, .elems = palloc(sizeof(JsonbValue) * count)}};
}

static JsonbValue
from_dimensions(ArrayIterator elements, Oid type, const int *lengths, int ndimensions)
{
	JsonbValue result;
	Datum value;
	bool isnull;

	if (ndimensions == 0)
	{
		CHECK_FOR_INTERRUPTS();
		array_iterate(elements, &value, &isnull);
		return value_to_json(value, isnull, type);
	}
	result = new_array(lengths[0]);
	for (int i = 0; i < lengths[0]; i++)
		result.val.array.elems[i] = from_dimensions(elements, type, lengths + 1, ndimensions - 1);
	return result;
}

static JsonbValue
from_array(ArrayType *array)
{
	if (ARR_NDIM(array) == 0)
		return new_array(0);
	return from_dimensions(array_create_iterator(array, 0, NULL), getBaseType(ARR_ELEMTYPE(array)),
						   ARR_DIMS(array), ARR_NDIM(array));
}

static JsonbValue
from_composite(HeapTupleHeader header)
{
	TupleDesc row = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(sizeof(Datum) * row->natts);
	bool *nulls = palloc(sizeof(bool) * row->natts);
	int count;
	RowColumn *columns = row_columns(row, NIL, &count);

	heap_deform_tuple(&tuple, row, values, nulls);
	ReleaseTupleDesc(row);
	return row_to_json_object(columns, count, values, nulls);
}

static Oid
type_owner(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	owner = ((Form_pg_type) GETSTRUCT(tuple))->typowner;
	ReleaseSysCache(tuple);
	return owner;
}

typedef struct CastCall
{
	Datum value;
	Oid type;
	Oid function;
	JsonbValue result;
} CastCall;

static void
call_cast(void *arg)
{
	CastCall *cast = arg;
	FmgrInfo function;
	Datum json;

	LOCAL_FCINFO(call, 3);

	/* A cast's function may also take a type modifier and "is explicit". */
	fmgr_info(cast->function, &function);
	InitFunctionCallInfoData(*call, &function, function.fn_nargs, get_typcollation(cast->type), NULL, NULL);
	call->args[0] = (NullableDatum){.value = cast->value};
	call->args[1] = (NullableDatum){.value = Int32GetDatum(-1)};
	call->args[2] = (NullableDatum){.value = BoolGetDatum(true)};

	/* run_as() puts the settings back. */
	(void) pin_output_settings();
	json = FunctionCallInvoke(call);
	cast->result = call->isnull ? (JsonbValue){.type = jbvNull} : from_json(json);
}

/* It is the type's owner who may create the cast, and who must not gain the writer's rights by it. */
static JsonbValue
from_cast(Datum value, Oid type, Oid function)
{
	CastCall cast = {.value = value, .type = type, .function = function};

	run_as(type_owner(type), call_cast, &cast);
	return cast.result;
}

static JsonbValue
from_other(Datum value, Oid type)
{
	Oid cast;

	check_stack_depth();
	if (type_is_array(type))
		return from_array(DatumGetArrayTypeP(value));
	if (type_is_rowtype(type))
		return from_composite(DatumGetHeapTupleHeader(value));
	if (type >= FirstNormalObjectId &&
		find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &cast) == COERCION_PATH_FUNC)
		return from_cast(value, type, cast);
	return from_cstring(print_value(value, type));
}

static JsonbValue
value_to_json(Datum value, bool isnull, Oid type)
{
	const int utc = 0;
	text *string;

	if (isnull)
		return (JsonbValue){.type = jbvNull};
	switch (type)
	{
		case BOOLOID:
			return (JsonbValue){.type = jbvBool, .val.boolean = DatumGetBool(value)};
		case INT2OID:
			return from_numeric(int64_to_numeric(DatumGetInt16(value)));
		case INT4OID:
			return from_numeric(int64_to_numeric(DatumGetInt32(value)));
		case INT8OID:
			return from_numeric(int64_to_numeric(DatumGetInt64(value)));
		case NUMERICOID:
			return from_numeric(DatumGetNumeric(value));
		case FLOAT4OID:
		case FLOAT8OID:
			return from_float(value, type);
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
			string = DatumGetTextPP(value);
			return from_bytes(TEXT_BYTES(string));
		case UUIDOID:
			return from_cstring(DatumGetCString(DirectFunctionCall1(uuid_out, value)));
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return from_cstring(JsonEncodeDateTime(NULL, value, type, &utc));
		case JSONBOID:
			return from_jsonb(DatumGetJsonbP(value));
		case JSONOID:
			return from_json(value);
		default:
			return from_other(value, type);
	}
}

RowColumn
row_column(TupleDesc row, int index)
{
	Form_pg_attribute column = TupleDescAttr(row, index);

	return (RowColumn){pstrdup(NameStr(column->attname)), index, getBaseType(column->atttypid)};
}

/* A virtual generated column has no value in the row that a trigger gets. */
static bool
is_stored(Form_pg_attribute column)
{
	return !column->attisdropped &&
		   (column->attgenerated == '\0' || column->attgenerated == ATTRIBUTE_GENERATED_STORED);
}

int
row_column_index(TupleDesc row, const char *name)
{
	for (int i = 0; i < row->natts; i++)
	{
		if (is_stored(TupleDescAttr(row, i)) && strcmp(NameStr(TupleDescAttr(row, i)->attname), name) == 0)
			return i;
	}
	return -1;
}

/* The order in which jsonb keeps an object's members. */
static int
compare_as_members(const void *a, const void *b)
{
	const char *first = ((const RowColumn *) a)->name;
	const char *second = ((const RowColumn *) b)->name;
	int longer = (int) strlen(first) - (int) strlen(second);

	return longer != 0 ? longer : strcmp(first, second);
}

static bool
is_listed(const List *names, const char *name)
{
	const ListCell *cell;

	foreach(cell, names)
	{
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	}
	return false;
}

RowColumn *
row_columns(TupleDesc row, const List *names, int *count)
{
	RowColumn *columns = palloc(sizeof(RowColumn) * row->natts);

	*count = 0;
	for (int i = 0; i < row->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row, i);

		if (is_stored(column) && (names == NIL || is_listed(names, NameStr(column->attname))))
			columns[(*count)++] = row_column(row, i);
	}
	qsort(columns, *count, sizeof(RowColumn), compare_as_members);
	return columns;
}

JsonbValue
row_to_json_object(const RowColumn *columns, int count, const Datum *values, const bool *nulls)
{
	JsonbPair *pairs = palloc(sizeof(JsonbPair) * count);

	for (int i = 0; i < count; i++)
	{
		pairs[i].key = from_cstring(columns[i].name);
		pairs[i].value = value_to_json(values[columns[i].index], nulls[columns[i].index], columns[i].type);
	}
	return (JsonbValue){.type = jbvObject, .val.object = {.nPairs = count, .pairs = pairs}};
}

JsonbValue
row_to_json_array(const RowColumn *columns, int count, const Datum *values, const bool *nulls)
{
	JsonbValue result = new_array(count);

	for (int i = 0; i < count; i++)
		result.val.array.elems[i] = value_to_json(values[columns[i].index], nulls[columns[i].index], columns[i].type);
	return result;
}
