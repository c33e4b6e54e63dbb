/*
 * cancel.c
 *	  Withdrawing events whose deliver_at has not come.
 *
 * This runs in an application's transaction, so it locks no lane.  It locks the event's row, and then reads the clock.
 * A read does the reverse: it reads the clock, and then asks event_is_changing().  So if the time has not come here,
 * any read that finds it come also finds the lock, and leaves the event until this transaction has ended.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/names.h"
#include "core/testing.h"
#include "delivery/operator_command.h"
#include "idempotency/event_id.h"
#include "repair/find.h"

/* Keeps only the events that are not due yet and, unless that is NULL, have the topic. */
static void
keep_delayed(FoundEvents *events, const text *topic)
{
	TimestampTz now = GetCurrentTimestamp();
	int kept = 0;

	for (int i = 0; i < events->count; i++)
	{
		const EventRow *event = &events->items[i];

		if (event_deliver_at(event) > now && (topic == NULL || text_equal(found_topic(event), topic)))
			events->items[kept++] = *event;
	}
	events->count = kept;
}

static int64
withdraw(FoundEvents *events, const text *topic)
{
	SqlResult *withdrawn;

	keep_delayed(events, topic);
	if (events->count == 0)
		return 0;
	hold_off_purging();
	TEST_POINT("before_withdraw");
	sql_run_latest("SELECT FROM outbox.event WHERE position = ANY ($1) ORDER BY position FOR UPDATE",
				   found_positions(events));
	keep_delayed(events, topic);
	if (events->count == 0)
		return 0;
	withdrawn = sql_run_latest("DELETE FROM outbox.event WHERE position = ANY ($1) RETURNING id, topic",
							   found_positions(events));
	for (uint64 i = 0; i < withdrawn->count; i++)
	{
		if (event_id_was_chosen(sql_uuid(withdrawn, i, 0)))
			event_id_forget(sql_uuid(withdrawn, i, 0), sql_text(withdrawn, i, 1));
	}
	return (int64) withdrawn->count;
}

PG_FUNCTION_INFO_V1(outbox_cancel_delayed);
Datum
outbox_cancel_delayed(PG_FUNCTION_ARGS)
{
	Datum id = arg_required(fcinfo, 0, "id");
	FoundEvents events;

	access_require(CAP_PUBLISH, NULL);
	require_writable("cancel_delayed");
	citus_require_local_tables();
	events = find_delayed_by_id(DatumGetUUIDP(id));
	for (int i = 0; i < events.count; i++)
		access_require(CAP_PUBLISH, found_topic(&events.items[i]));
	PG_RETURN_BOOL(withdraw(&events, NULL) > 0);
}

PG_FUNCTION_INFO_V1(outbox_cancel_delayed_of_key);
Datum
outbox_cancel_delayed_of_key(PG_FUNCTION_ARGS)
{
	const text *topic = arg_name(fcinfo, 0, "topic");
	const text *key = arg_key(fcinfo, 1, "key");
	FoundEvents events;

	access_require(CAP_PUBLISH, topic);
	require_writable("cancel_delayed");
	citus_require_local_tables();
	events = find_delayed_by_key(key);
	PG_RETURN_INT64(withdraw(&events, topic));
}
