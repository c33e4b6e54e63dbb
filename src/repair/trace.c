/*
 * trace.c
 *	  Showing what has become of an event in each subscription.
 *
 * It takes no lock and writes nothing.  All subscriptions are read under one snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/names.h"
#include "core/sql.h"
#include "delivery/lease.h"
#include "delivery/parked.h"
#include "repair/place.h"
#include "utils/snapmgr.h"

/* One event in one subscription. */
typedef struct Standing
{
	const char *state; /* NULL if the subscription has nothing to do with the event */
	int32 attempts;
	const text *error;
	TimestampTz next_attempt_at; /* or 0 */
	const pg_uuid_t *held_by;
} Standing;

/* The first event of a key that keeps the later ones from being delivered. */
typedef struct Holder
{
	pg_uuid_t *id;	/* NULL if the key is free */
	bool *is_ahead; /* for each traced event, whether it is the holder or comes before it */
} Holder;

typedef struct Trace
{
	ReturnSetInfo *result;
	Snapshot snapshot;
	TimestampTz now;
	bool shows_errors; /* an error can quote the payload */
	LogFetcher fetcher;
} Trace;

/* A copy of the id of the event at that position, if it exists and has that key. */
static pg_uuid_t *
id_if_of_key(Trace *trace, int64 position, const text *key)
{
	const EventRow *event = log_fetch(&trace->fetcher, position);

	if (event == NULL || event->nulls[EVENT_KEY] || !text_equal(DatumGetTextPP(event->values[EVENT_KEY]), key))
		return NULL;
	return memcpy(palloc(UUID_LEN), found_id(event), UUID_LEN);
}

static pg_uuid_t *
first_leased_of_key(Trace *trace, Lane *lane, const text *key, uint32 key_hash)
{
	ListCell *cell;

	foreach(cell, leases_of_lane(lane))
	{
		const Batch *batch = &((const Lease *) lfirst(cell))->batch;

		for (const BatchItem *item = batch->items; item < batch->items + batch->count; item++)
		{
			pg_uuid_t *id;

			if (item->state == ITEM_OPEN && item->key_hash == key_hash &&
				(id = id_if_of_key(trace, item->position, key)) != NULL)
				return id;
		}
	}
	return NULL;
}

/* A key's lease comes before its parked queue, and that before all its other events. */
static Holder
find_holder(Trace *trace, Lane *lane, const FoundEvents *events)
{
	const text *key = event_key(&events->items[0]);
	Parked row = {.key_hash = event_key_hash(&events->items[0]), .held_key = key, .place = PG_INT64_MIN};
	Holder holder = {.is_ahead = palloc0(sizeof(bool) * events->count)};
	Parked next;

	if (key == NULL)
		return holder;
	holder.id = first_leased_of_key(trace, lane, key, row.key_hash);
	for (; holder.id == NULL && parked_next_in_queue(lane, &row, &next); row = next)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < next.count; i++)
		{
			int index = found_index(events, next.positions[i]);

			if (index >= 0)
				holder.is_ahead[index] = true;
		}
		if (parked_is_retry(&next) || next.not_before > trace->now)
			holder.id = id_if_of_key(trace, next.positions[0], key);
	}
	return holder;
}

/* A role that may not see payloads gets as much of an error as the views show it. */
static const text *
visible_error(const Trace *trace, const Lane *lane, const EventRow *event, const text *error)
{
	SqlResult *failure;

	if (trace->shows_errors || error == NULL)
		return error;
	failure = sql_run("SELECT error_code FROM outbox._failures WHERE position = $1 AND subscription = $2",
					  SQL_INT8(event_position(event)), SQL_INT4(lane->subscription->id));
	return failure->count > 0 ? sql_text(failure, 0, 0) : NULL;
}

static Standing
describe_owed(const Trace *trace, const Lane *lane, const EventRow *event, Place place, const pg_uuid_t *held_by)
{
	Parked row = {.not_before = event_deliver_at(event)};
	Standing standing;

	if (place != PLACE_UNREAD)
		(void) parked_get(lane->subscription->id, event_position(event), trace->snapshot, &row);
	standing = (Standing){.attempts = row.attempts, .error = visible_error(trace, lane, event, row.failure.error)};

	if (place == PLACE_LEASED)
		standing.state = "leased";
	else if (row.not_before == DEAD)
		standing.state = "dead";
	else if (parked_is_retry(&row) || row.not_before > trace->now)
	{
		standing.state = parked_is_retry(&row) ? "retrying" : "delayed";
		standing.next_attempt_at = row.not_before;
		standing.held_by = row.held_key != NULL ? held_by : NULL;
	}
	else
	{
		standing.state = held_by != NULL ? "held" : "waiting";
		standing.held_by = held_by;
	}
	return standing;
}

static Standing *
standings_in(Trace *trace, const Subscription *subscription, const FoundEvents *events)
{
	LaneSet lanes = read_lanes_of(subscription, events, trace->snapshot);
	Lane *lane = lane_of_event(&lanes, &events->items[0]);
	const Place *places = places_of(&lanes, events);
	Standing *standings = palloc0(sizeof(Standing) * events->count);
	Holder holder = {0};

	for (int i = 0; i < events->count; i++)
	{
		const EventRow *event = &events->items[i];

		CHECK_FOR_INTERRUPTS();
		if (places[i] == PLACE_NONE)
		{
			standings[i].state = subscription_matches(subscription, event) ? "done" : NULL;
			continue;
		}
		if (holder.is_ahead == NULL)
			holder = find_holder(trace, lane, events);
		standings[i] = describe_owed(trace, lane, event, places[i], holder.is_ahead[i] ? NULL : holder.id);
	}
	return standings;
}

static void
put_row(const Trace *trace, const EventRow *event, const text *subscription, const Standing *standing)
{
	Datum values[] = {
		event->values[EVENT_ID], event->values[EVENT_TOPIC], event->values[EVENT_KEY], event->values[EVENT_STORED_AT],
		PointerGetDatum(subscription), CStringGetTextDatum(standing->state), Int32GetDatum(standing->attempts),
		PointerGetDatum(standing->error), TimestampTzGetDatum(standing->next_attempt_at),
		PointerGetDatum(standing->held_by)};
	bool nulls[] = {
		false, false, event->nulls[EVENT_KEY], false,
		subscription == NULL, false, subscription == NULL || strcmp(standing->state, "done") == 0,
		standing->error == NULL, standing->next_attempt_at == 0,
		standing->held_by == NULL};

	tuplestore_putvalues(trace->result->setResult, trace->result->setDesc, values, nulls);
}

/* The events are either all of one key, or a single one. */
static void
trace_events(Trace *trace, const List *subscriptions, const FoundEvents *events)
{
	int count = list_length(subscriptions);
	Standing **standings = (Standing **) palloc(sizeof(Standing *) * count);

	for (int s = 0; s < count; s++)
		standings[s] = standings_in(trace, list_nth(subscriptions, s), events);
	for (int i = 0; i < events->count; i++)
	{
		bool is_matched = false;

		CHECK_FOR_INTERRUPTS();
		for (int s = 0; s < count; s++)
		{
			const Subscription *subscription = list_nth(subscriptions, s);

			if (standings[s][i].state == NULL)
				continue;
			put_row(trace, &events->items[i], subscription->name, &standings[s][i]);
			is_matched = true;
		}
		if (!is_matched)
			put_row(trace, &events->items[i], NULL, &(Standing){.state = "unmatched"});
	}
}

PG_FUNCTION_INFO_V1(outbox_trace);
Datum
outbox_trace(PG_FUNCTION_ARGS)
{
	const text *key = arg_key_or_null(fcinfo, 1, "key");
	Trace trace = {0};
	FoundEvents events;
	const List *subscriptions;

	access_require(CAP_MONITOR, NULL);
	if (PG_ARGISNULL(0) == (key == NULL))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("exactly one of id and key must be given"),
				 errhint("Call outbox.trace(id => ...) for one event, or outbox.trace(key => ...) for all of a key.")));
	trace.result = compat_materialize(fcinfo);
	trace.shows_errors = access_has(CAP_ADMIN, NULL);
	events = key != NULL ? find_by_key(key) : find_by_ids(&PG_GETARG_DATUM(0), 1);

	/* Taken after the search, so that it shows all that had happened to the events that were found. */
	CommandCounterIncrement();
	trace.snapshot = RegisterSnapshot(GetLatestSnapshot());
	trace.now = GetCurrentTimestamp();
	subscriptions = subscription_list(trace.snapshot);
	if (key != NULL && events.count > 0)
		trace_events(&trace, subscriptions, &events);
	for (int i = 0; key == NULL && i < events.count; i++)
		trace_events(&trace, subscriptions, &(FoundEvents){&events.items[i], 1});
	log_fetcher_end(&trace.fetcher);
	UnregisterSnapshot(trace.snapshot);
	return (Datum) 0;
}
