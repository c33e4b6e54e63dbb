/*
 * capture_trigger.c
 *	  The row triggers that publish a table's changes.
 *
 * They fire AFTER, so they see the row as it was stored, and only rows that
 * were.  They keep the default firing mode, so logical replication, which
 * carries the events itself, does not publish them again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "core/access.h"
#include "core/args.h"
#include "core/json.h"
#include "core/names.h"
#include "core/store.h"
#include "events/capture_plan.h"
#include "events/publish.h"
#include "utils/builtins.h"

static void
describe_firing(void *table)
{
	errcontext("capturing a row of table %s", quoted_cstring(RelationGetRelationName((Relation) table)));
}

static Datum
fire(FunctionCallInfo fcinfo, void (*publish)(const TriggerData *firing))
{
	TriggerData *firing = (TriggerData *) fcinfo->context;
	ErrorContextCallback context = {.previous = error_context_stack, .callback = describe_firing};

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(firing->tg_event) || !TRIGGER_FIRED_FOR_ROW(firing->tg_event))
	{
		access_require(CAP_ADMIN, NULL);
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("a capture function must be called as an AFTER ROW trigger"),
				 errhint("Use outbox.capture() or outbox.capture_outbox_table().")));
	}

	/* A read-only transaction may write to a temporary table. */
	require_writable("publish");

	context.arg = firing->tg_relation;
	error_context_stack = &context;
	publish(firing);
	error_context_stack = context.previous;
	return PointerGetDatum(NULL);
}

/* NULL for a NULL. */
static text *
column_as_text(const RowColumn *column, const TupleTableSlot *row, const char *name, int max_bytes)
{
	if (row->tts_isnull[column->index])
		return NULL;
	return check_text(PointerGetDatum(value_to_text(row->tts_values[column->index], column->type)), name, max_bytes);
}

static text *
key_of(const CapturePlan *plan, const TupleTableSlot *row)
{
	JsonbValue parts;

	if (plan->nkeys == 0)
		return NULL;
	if (plan->nkeys == 1)
		return column_as_text(plan->keys, row, "key", MAX_KEY_BYTES);
	parts = row_to_json_array(plan->keys, plan->nkeys, row->tts_values, row->tts_isnull);
	return check_text(CStringGetTextDatum(JsonbToCString(NULL, &json_encode(&parts)->root, 0)), "key", MAX_KEY_BYTES);
}

static JsonbPair
row_member(char *name, const CapturePlan *plan, TupleTableSlot *row)
{
	JsonbPair member = {.key = {.type = jbvString, .val.string = {.len = (int) strlen(name), .val = name}},
						.value = {.type = jbvNull}};

	if (row != NULL)
	{
		slot_getallattrs(row);
		member.value = row_to_json_object(plan->columns, plan->ncolumns, row->tts_values, row->tts_isnull);
	}
	return member;
}

/* The writer needs no capability: an admin chose the topic. */
static void
publish_change(const TriggerData *firing)
{
	const CapturePlan *plan = plan_for_changes(firing);
	TupleTableSlot *old = firing->tg_trigslot;
	TupleTableSlot *new = NULL;
	const char *type = "delete";
	JsonbPair members[2];
	JsonbValue change = {.type = jbvObject, .val.object = {.nPairs = lengthof(members), .pairs = members}};
	Event event = {.topic = plan->topic};

	if (TRIGGER_FIRED_BY_INSERT(firing->tg_event))
	{
		type = "insert";
		old = NULL;
		new = firing->tg_trigslot;
	}
	else if (TRIGGER_FIRED_BY_UPDATE(firing->tg_event))
	{
		type = "update";
		new = firing->tg_newslot;
	}

	/* In the order in which jsonb keeps them. */
	members[0] = row_member("new", plan, new);
	members[1] = row_member("old", plan, old);

	event.payload = check_payload(JsonbPGetDatum(json_encode(&change)), "payload");
	event.key = key_of(plan, TRIGGER_FIRED_BY_UPDATE(firing->tg_event) ? firing->tg_newslot : firing->tg_trigslot);
	event.type = cstring_to_text(type);
	(void) event_publish(&event);
}

PG_FUNCTION_INFO_V1(outbox_capture_change);
Datum
outbox_capture_change(PG_FUNCTION_ARGS)
{
	return fire(fcinfo, publish_change);
}

static const pg_uuid_t *
outbox_row_id(const RowColumn *column, const TupleTableSlot *row)
{
	Datum id = row->tts_values[column->index];

	if (row->tts_isnull[column->index])
		return NULL;
	if (column->type != UUIDOID)
		id = DirectFunctionCall1(uuid_in, CStringGetDatum(text_to_cstring(value_to_text(id, column->type))));
	return DatumGetUUIDP(id);
}

/* Debezium's table makes these columns NOT NULL, so an application that has no key or type writes ''. */
static text *
outbox_row_optional_text(const RowColumn *column, const TupleTableSlot *row, int max_bytes)
{
	text *value;

	if (row->tts_isnull[column->index])
		return NULL;
	value = value_to_text(row->tts_values[column->index], column->type);
	if (VARSIZE_ANY_EXHDR(value) == 0)
		return NULL;
	return check_text(PointerGetDatum(value), column->name, max_bytes);
}

static void
set_outbox_row_payload(Event *event, const RowColumn *column, const TupleTableSlot *row)
{
	Datum payload = row->tts_values[column->index];

	if (row->tts_isnull[column->index])
		event->payload = DirectFunctionCall1(jsonb_in, CStringGetDatum("null"));
	else if (column->type == BYTEAOID)
		event->payload_bytes = check_bytes(payload, column->name);
	else if (column->type == JSONBOID)
		event->payload = check_payload(payload, column->name);
	else
	{
		char *json = TextDatumGetCString(check_bytes(payload, column->name));

		/* To Debezium a blank payload means the same as a NULL one. */
		if (json[strspn(json, " \t\r\n")] == '\0')
			json = "null";
		event->payload = check_payload(DirectFunctionCall1(jsonb_in, CStringGetDatum(json)), column->name);
	}
}

/* Here the writer chooses the topic, and so needs the capability. */
static void
publish_outbox_row(const TriggerData *firing)
{
	const RowColumn *columns = plan_for_outbox_table(firing)->columns;
	TupleTableSlot *row = firing->tg_trigslot;
	Event event = {0};

	slot_getallattrs(row);
	event.topic = column_as_text(&columns[OUTBOX_TOPIC], row, columns[OUTBOX_TOPIC].name, MAX_NAME_BYTES);
	if (event.topic == NULL)
		report_null_argument(columns[OUTBOX_TOPIC].name);
	event.key = outbox_row_optional_text(&columns[OUTBOX_KEY], row, MAX_KEY_BYTES);
	event.type = outbox_row_optional_text(&columns[OUTBOX_TYPE], row, MAX_NAME_BYTES);
	event.id = outbox_row_id(&columns[OUTBOX_ID], row);
	set_outbox_row_payload(&event, &columns[OUTBOX_PAYLOAD], row);
	access_require(CAP_PUBLISH, event.topic);
	(void) event_publish(&event);
}

PG_FUNCTION_INFO_V1(outbox_capture_outbox_row);
Datum
outbox_capture_outbox_row(PG_FUNCTION_ARGS)
{
	return fire(fcinfo, publish_outbox_row);
}
