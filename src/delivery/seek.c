/*
 * seek.c
 *	  Moving a subscription to another place in the log.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/errors.h"
#include "core/intervention.h"
#include "core/retention.h"
#include "core/sql.h"
#include "delivery/event_retention.h"
#include "delivery/consumed.h"
#include "delivery/delayed.h"
#include "delivery/former_lanes.h"
#include "delivery/hand_back.h"
#include "delivery/operator_command.h"
#include "delivery/passed.h"
#include "utils/snapmgr.h"

static void
require_retained(const Subscription *subscription, TimestampTz since)
{
	TimestampTz purged_through = subscription_horizon(subscription);

	if (since != DT_NOBEGIN && since <= purged_through)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PURGED),
				 errmsg("events since %s have been purged", pstrdup(timestamptz_to_str(since))),
				 errdetail("The youngest event purged was stored at %s.", pstrdup(timestamptz_to_str(purged_through))),
				 errhint("Seek to a later time, or to '-infinity' for all that is retained.")));
}

/* Reads the subscription's events from above one position up to another. */
static LogReader *
begin_pass(const LaneSet *lanes, int64 above, int64 through, Snapshot snapshot)
{
	ReadOptions options = {snapshot, {through, through}, subscription_filter(lanes->subscription, EVERY_LANE)};

	options.is_latest = true;
	return reader_begin(&(Cursor){above}, &options);
}

static void
note_if_alive(const PassedEvent *event, void *positions)
{
	if (event->place != PASSED_ANSWERED && event->not_before != DT_NOEND)
		(void) hash_search(positions, &event->position, HASH_ENTER, NULL);
}

/* The positions of the passed events that will be delivered in any case. */
static HTAB *
find_still_coming(const LaneSet *lanes)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};
	HTAB *positions = hash_create("outbox owed events", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	passed_walk(lanes, note_if_alive, positions);
	return positions;
}

/* A consumer remembers an id only for the default key retention, so it would apply an older event again. */
static void
require_remembered(const LaneSet *lanes, const Cursor *cursor, Snapshot snapshot)
{
	const Subscription *subscription = lanes->subscription;
	TimestampTz forgotten_before = GetCurrentTimestamp() - retention_default();
	int64 last_forgotten = log_position_at(forgotten_before, position_last()) - 1;
	LogReader *reader = begin_pass(lanes, Max(cursor->high_water, subscription->never_read_through), last_forgotten,
								   snapshot);
	HTAB *still_coming = NULL;
	const EventRow *event;

	for (; (event = reader_peek(reader, UNBOUNDED)) != NULL; reader_advance(reader))
	{
		int64 position = event_position(event);

		if (lane_has_unread(lanes->lanes[lane_of_hash(subscription, event_key_hash(event))], event))
			continue;
		if (still_coming == NULL)
			still_coming = find_still_coming(lanes);
		if (hash_search(still_coming, &position, HASH_FIND, NULL) == NULL)
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_PURGED),
					 errmsg("the events to be replayed could take effect twice"),
					 errdetail("One was stored at %s, and consumers remember an id only for the default key retention.",
							   timestamptz_to_str(event_stored_at(event))),
					 errhint("Seek to a time after %s. If repeats would do no harm, pass force => true.",
							 timestamptz_to_str(forgotten_before))));
	}
	(void) reader_end(reader);
}

/* Of the unread events that the new cursor skips, those that are due after that time are still owed. */
static void
keep_delayed(const LaneSet *lanes, const Cursor *cursor, TimestampTz due_after, Snapshot snapshot)
{
	int32 nlanes = lanes->subscription->nlanes;
	DelayedEvents *delayed = palloc0(sizeof(DelayedEvents) * nlanes);
	int64 read_through = PG_INT64_MAX;
	LogReader *reader;
	const EventRow *event;

	for (int32 number = 0; number < nlanes; number++)
	{
		delayed[number].lane = lanes->lanes[number];
		read_through = Min(read_through, lane_read_through(lanes->lanes[number]));
	}
	reader = begin_pass(lanes, read_through, cursor->high_water, snapshot);
	for (; (event = reader_peek(reader, UNBOUNDED)) != NULL; reader_advance(reader))
	{
		DelayedEvents *of_lane = &delayed[lane_of_hash(lanes->subscription, event_key_hash(event))];

		if (event_deliver_at(event) > due_after && lane_has_unread(of_lane->lane, event) &&
			!cursor_covers(cursor, event_position(event), event_leader(event)))
			delayed_add(of_lane, (DelayedEvent){event_deliver_at(event), event_position(event)});
	}
	(void) reader_end(reader);
	for (int32 number = 0; number < nlanes; number++)
		delayed_flush(&delayed[number]);
}

static bool
is_above(int64 position, void *high_water)
{
	return position > *(const int64 *) high_water;
}

/* What was passed and will be read again is forgotten.  What was passed before that is still owed. */
static void
move_lanes(LaneSet *lanes, Cursor cursor)
{
	const Subscription *subscription = lanes->subscription;
	ListCell *cell;

	for (int32 number = 0; number < subscription->nlanes; number++)
		lease_move_out_of_lane(lanes->lanes[number]);
	foreach(cell, leases_of_lanes(lanes->lanes, subscription->nlanes))
		lease_void(lanes, &((const Lease *) lfirst(cell))->id);
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		Lane *lane = lanes->lanes[number];

		consumed_void(subscription->id, number);
		passed_remove_if(lane, is_above, &cursor.high_water);
		lane->cursor = cursor;
		lane->former_through = lane->retry_debt = lane->nleases = 0;
		lane_save(lane);
	}
	former_lanes_clear(subscription->id);
	sql_run_latest("UPDATE outbox.subscription SET rewinds = coalesce(rewinds, 0) + 1,"
				   " never_read_through = least(coalesce(never_read_through, 0), $2) WHERE id = $1",
				   SQL_INT4(subscription->id), SQL_INT8(lane_read_through(lanes->lanes[0])));
}

PG_FUNCTION_INFO_V1(outbox_seek);
Datum
outbox_seek(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	TimestampTz since = DatumGetTimestampTz(arg_required(fcinfo, 1, "since"));
	bool force = PG_NARGS() > 2 && DatumGetBool(arg_required(fcinfo, 2, "force"));
	TimestampTz now = GetCurrentTimestamp();
	LaneSet lanes;
	Cursor cursor;
	Snapshot snapshot;

	/* The workers first, so that the new cursor is no older than anything that they have passed. */
	operator_command_begin(name, "seek");
	exclude_workers(name);
	lanes = lane_set_all(subscription_require(name, NULL));
	rewind_begin();
	require_retained(lanes.subscription, since);
	cursor = since == DT_NOBEGIN ? (Cursor){0} : cursor_since(since);

	snapshot = RegisterSnapshot(GetLatestSnapshot());
	if (!force)
		require_remembered(&lanes, &cursor, snapshot);
	keep_delayed(&lanes, &cursor, Min(since, now), snapshot);
	UnregisterSnapshot(snapshot);
	move_lanes(&lanes, cursor);

	intervention_record("seek", text_to_cstring(name), NULL,
						psprintf("since %s%s", timestamptz_to_str(since), force ? ", forced" : ""));
	PG_RETURN_VOID();
}
