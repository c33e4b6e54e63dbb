/*
 * json.c
 *	  Building jsonb objects and reading their members.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/json.h"
#include "core/names.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

static JsonbValue
string_value(const char *bytes, int length)
{
	return (JsonbValue){.type = jbvString, .val.string = {.len = length, .val = unconstify(char *, bytes)}};
}

static void
add_member(JsonObject *object, const char *name, JsonbValue value)
{
	JsonbValue key = string_value(name, (int) strlen(name));

	pushJsonbValue(&object->state, WJB_KEY, &key);
	pushJsonbValue(&object->state, WJB_VALUE, &value);
}

void
json_begin(JsonObject *object)
{
	object->state = NULL;
	pushJsonbValue(&object->state, WJB_BEGIN_OBJECT, NULL);
}

Jsonb *
json_finish(JsonObject *object)
{
	return JsonbValueToJsonb(pushJsonbValue(&object->state, WJB_END_OBJECT, NULL));
}

void
json_add_cstring(JsonObject *object, const char *name, const char *value)
{
	add_member(object, name, value == NULL ? (JsonbValue){.type = jbvNull} : string_value(value, (int) strlen(value)));
}

void
json_add_text(JsonObject *object, const char *name, const text *value)
{
	add_member(object, name, value == NULL ? (JsonbValue){.type = jbvNull} : string_value(TEXT_BYTES(value)));
}

void
json_add_jsonb(JsonObject *object, const char *name, Jsonb *value)
{
	JsonbValue member = {.type = jbvNull};

	if (value != NULL && !JsonbExtractScalar(&value->root, &member))
		JsonbToJsonbValue(value, &member);
	add_member(object, name, member);
}

void
json_add_bool(JsonObject *object, const char *name, bool value)
{
	add_member(object, name, (JsonbValue){.type = jbvBool, .val.boolean = value});
}

void
json_add_time(JsonObject *object, const char *name, TimestampTz value)
{
	const int utc = 0;

	json_add_cstring(object, name, JsonEncodeDateTime(NULL, TimestampTzGetDatum(value), TIMESTAMPTZOID, &utc));
}

JsonbValue *
json_member(JsonbContainer *object, const char *name)
{
	JsonbValue *value;

	if (!JsonContainerIsObject(object))
		return NULL;
	value = getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);
	return value == NULL || value->type == jbvNull ? NULL : value;
}

text *
json_member_text(JsonbContainer *object, const char *name)
{
	JsonbValue *value = json_member(object, name);

	if (value == NULL || value->type != jbvString)
		return NULL;
	return cstring_to_text_with_len(value->val.string.val, value->val.string.len);
}
