/*
 * capture_trigger.c
 *	  The triggers that publish a table's changes.
 *
 * The row triggers fire AFTER, so they see the row as it was stored, and only
 * rows that were.  They keep the default firing mode, so logical replication,
 * which carries the events itself, does not publish them again.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/names.h"
#include "core/restore.h"
#include "core/store.h"
#include "events/capture_change.h"
#include "events/publish.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

static void
describe_firing(void *table)
{
	errcontext("capturing a row of table %s", quoted_cstring(RelationGetRelationName((Relation) table)));
}

static bool
fired_after_row(TriggerEvent event)
{
	return TRIGGER_FIRED_AFTER(event) && TRIGGER_FIRED_FOR_ROW(event);
}

static bool
fired_before_truncate(TriggerEvent event)
{
	return TRIGGER_FIRED_BEFORE(event) && TRIGGER_FIRED_BY_TRUNCATE(event);
}

static Datum
fire(FunctionCallInfo fcinfo, bool (*is_expected)(TriggerEvent event), void (*publish)(const TriggerData *firing))
{
	TriggerData *firing = (TriggerData *) fcinfo->context;
	ErrorContextCallback context = {.previous = error_context_stack, .callback = describe_firing};

	if (!CALLED_AS_TRIGGER(fcinfo) || !is_expected(firing->tg_event))
	{
		access_require(CAP_ADMIN, NULL);
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("a capture function must be called by the trigger that it was made for"),
				 errhint("Use outbox.capture() or outbox.capture_outbox_table().")));
	}

	if (session_is_restoring() && TRIGGER_FIRED_BY_INSERT(firing->tg_event))
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("cannot restore rows into captured table %s",
						quoted_cstring(RelationGetRelationName(firing->tg_relation))),
				 errdetail("Each row would be published again."),
				 errhint(DISABLE_TRIGGERS_HINT)));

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

static void
publish_change(const TriggerData *firing)
{
	const CapturePlan *plan = plan_for_changes(firing->tg_relation, firing->tg_trigger);

	if (TRIGGER_FIRED_BY_INSERT(firing->tg_event))
		capture_publish_change(plan, firing->tg_relation, NULL, firing->tg_trigslot);
	else if (TRIGGER_FIRED_BY_UPDATE(firing->tg_event))
		capture_publish_change(plan, firing->tg_relation, firing->tg_trigslot, firing->tg_newslot);
	else
		capture_publish_change(plan, firing->tg_relation, firing->tg_trigslot, NULL);
}

PG_FUNCTION_INFO_V1(outbox_capture_change);
Datum
outbox_capture_change(PG_FUNCTION_ARGS)
{
	return fire(fcinfo, fired_after_row, publish_change);
}

static bool
would_fire_for_delete(const Trigger *trigger)
{
	char mode = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA ? TRIGGER_FIRES_ON_REPLICA
																		   : TRIGGER_FIRES_ON_ORIGIN;

	return TRIGGER_FOR_DELETE(trigger->tgtype) &&
		   (trigger->tgenabled == mode || trigger->tgenabled == TRIGGER_FIRES_ALWAYS);
}

/* Publishes what a DELETE of this table's own rows would.  Each partition and child has its own trigger. */
static void
publish_truncation(const TriggerData *firing)
{
	Relation table = firing->tg_relation;
	const Trigger *row_trigger = trigger_find(table, CHANGE_FUNCTION);
	const CapturePlan *plan;
	Snapshot snapshot;
	TableScanDesc scan;
	TupleTableSlot *row;
	MemoryContext row_memory;

	if (table->rd_rel->relkind != RELKIND_RELATION || row_trigger == NULL || !would_fire_for_delete(row_trigger))
		return;

	/* Each shard publishes its own rows.  Those here are only copies that distributing the table left behind. */
	if (citus_manages(RelationGetRelid(table)))
		return;
	plan = plan_for_changes(table, row_trigger);

	/* TRUNCATE also removes the rows that committed after the transaction's snapshot. */
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	scan = table_beginscan_strat(table, snapshot, 0, NULL, true, false);
	row = table_slot_create(table, NULL);
	row_memory = AllocSetContextCreate(CurrentMemoryContext, "outbox truncated row", ALLOCSET_DEFAULT_SIZES);
	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		MemoryContext caller = MemoryContextSwitchTo(row_memory);

		CHECK_FOR_INTERRUPTS();
		capture_publish_truncated(plan, row);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_memory);
	}
	MemoryContextDelete(row_memory);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
}

PG_FUNCTION_INFO_V1(outbox_capture_truncate);
Datum
outbox_capture_truncate(PG_FUNCTION_ARGS)
{
	return fire(fcinfo, fired_before_truncate, publish_truncation);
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
	const RowColumn *columns = plan_for_outbox_table(firing->tg_relation, firing->tg_trigger)->columns;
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
	return fire(fcinfo, fired_after_row, publish_outbox_row);
}
