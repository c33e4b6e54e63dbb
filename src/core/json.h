/*
 * json.h
 *	  Building jsonb objects and reading their members.
 */
#ifndef OUTBOX_JSON_H
#define OUTBOX_JSON_H

#include "core/compat.h"
#include "datatype/timestamp.h"
#include "utils/jsonb.h"

/* Nothing is copied until json_finish(). */
typedef struct JsonObject
{
	JsonbParseState *state;
} JsonObject;

extern void json_begin(JsonObject *object);
extern Jsonb *json_finish(JsonObject *object);

/* A NULL pointer is JSON's null.  A time is written in UTC, whatever the session's settings. */
extern void json_add_cstring(JsonObject *object, const char *name, const char *value);
extern void json_add_text(JsonObject *object, const char *name, const text *value);
extern void json_add_jsonb(JsonObject *object, const char *name, Jsonb *value);
extern void json_add_bool(JsonObject *object, const char *name, bool value);
extern void json_add_time(JsonObject *object, const char *name, TimestampTz value);

/* An array or object whose members are in jsonb's order.  It may hold finished containers. */
extern Jsonb *json_encode(const JsonbValue *tree);

/* Raises 54000 if a jsonb of that uncompressed size nests deeper, or prints longer than outbox.max_payload. */
extern void json_check_limits(Datum value, Size size, const char *name, int max_depth);

/* Whether it is within outbox.max_payload, stored and printed, and nests at most that deeply.  It raises no error. */
extern bool json_is_within_limits(Jsonb *json, int max_depth);

/* NULL if the member is missing or null, or if this is not an object. */
extern JsonbValue *json_member(JsonbContainer *object, const char *name);

/* NULL also if the member is not a string. */
extern text *json_member_text(JsonbContainer *object, const char *name);

#endif
