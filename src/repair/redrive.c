/*
 * redrive.c
 *	  Making one subscription try events again, or give them up.
 */
#include "postgres.h"

#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/retention.h"
#include "core/version.h"
#include "delivery/dead_letters.h"
#include "delivery/discarded.h"
#include "delivery/operator_command.h"
#include "delivery/parked.h"
#include "delivery/passed.h"
#include "repair/place.h"

typedef struct Command
{
	const char *function;
	bool has_ids; /* otherwise it is for all dead letters */
	FoundEvents events;
	LaneSet lanes;

	/* What it has acted on. */
	int64 count;
	StringInfoData ids;
} Command;

/* Finds the events before it locks their lanes, since that may take a pass over the log. */
static Command
command_begin(FunctionCallInfo fcinfo, const char *function, bool has_ids)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	int nids = 0;
	const Datum *ids = has_ids ? arg_array(fcinfo, 1, "ids", &nids) : NULL;
	Command command = {function, has_ids};
	const Subscription *subscription;

	operator_command_begin(name, function);
	subscription = subscription_require(name, NULL);
	command.events = has_ids ? require_by_ids(ids, nids) : find_by_positions(dead_letters_of(subscription));
	command.lanes = lock_lanes_of(subscription, &command.events);
	initStringInfo(&command.ids);
	return command;
}

static void
command_count(Command *command, const EventRow *event)
{
	command->count++;
	if (command->has_ids)
		appendStringInfo(&command->ids, " %s", uuid_to_cstring(found_id(event)));
}

static Datum
command_end(const Command *command)
{
	const Subscription *subscription = command->lanes.subscription;

	lane_set_save(&command->lanes);
	if (command->count > 0)
	{
		alert_waiters(subscription);
		intervention_record(command->function, text_to_cstring(subscription->name), NULL,
							command->has_ids ? psprintf("ids%s", command->ids.data)
											 : psprintf("all dead letters: " INT64_FORMAT, command->count));
	}
	return Int64GetDatum(command->count);
}

/*
 * The default of redrive's ids is an array that holds only the max UUID, which stands for all.  NULL cannot, since it
 * is what array_agg() gives for no rows.
 */
static bool
means_all(FunctionCallInfo fcinfo)
{
	pg_uuid_t max;
	int nids;
	const Datum *ids = arg_array(fcinfo, 1, "ids", &nids);

	memset(max.data, 0xFF, UUID_LEN);
	return nids == 1 && uuid_equal(DatumGetUUIDP(ids[0]), &max);
}

/* A failed attempt may have had its effect, and a consumer remembers that only for the default key retention. */
static void
require_remembered(const EventRow *event, const Failure *failure, TimestampTz forgotten_before)
{
	if (failure->first_failed_at != 0 && failure->first_failed_at < forgotten_before)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PURGED),
				 errmsg("event %s could take effect twice", uuid_to_cstring(found_id(event))),
				 errdetail("It first failed at %s, and consumers remember an id only for the default key retention.",
						   timestamptz_to_str(failure->first_failed_at)),
				 errhint("If a repeat would do no harm, pass force => true. Otherwise discard the event.")));
}

/* The row keeps its place in its queue.  A dead letter starts its attempts again. */
static void
make_due(Lane *lane, const Parked *row, TimestampTz now)
{
	Parked due = *row;

	due.not_before = now;
	if (row->not_before == DEAD)
	{
		due.attempts = due.batch_limit = 0;
		due.failure = (Failure){.first_failed_at = row->failure.first_failed_at};
	}
	parked_revise(lane, &due, row);
}

PG_FUNCTION_INFO_V1(outbox_redrive);
Datum
outbox_redrive(PG_FUNCTION_ARGS)
{
	bool force;
	Command command;
	TimestampTz now;
	TimestampTz forgotten_before;

	require_updated_extension();
	force = DatumGetBool(arg_required(fcinfo, 2, "force"));
	command = command_begin(fcinfo, "redrive", !means_all(fcinfo));
	now = GetCurrentTimestamp();
	forgotten_before = force ? DT_NOBEGIN : now - retention_default();

	/* Last first, so that the front of a key's queue stays easy to find. */
	for (int i = command.events.count - 1; i >= 0; i--)
	{
		const EventRow *event = &command.events.items[i];
		Lane *lane = lane_of_event(&command.lanes, event);
		Parked row;

		CHECK_FOR_INTERRUPTS();
		if (!parked_get(lane->subscription->id, event_position(event), SnapshotSelf, &row) ||
			(row.not_before != DEAD && !parked_is_retry(&row)) || parked_is_leased(&row))
			continue;
		require_remembered(event, &row.failure, forgotten_before);
		make_due(lane, &row, now);
		command_count(&command, event);
	}
	return command_end(&command);
}

PG_FUNCTION_INFO_V1(outbox_discard);
Datum
outbox_discard(PG_FUNCTION_ARGS)
{
	Command command = command_begin(fcinfo, "discard", PG_NARGS() > 1);
	const Subscription *subscription = command.lanes.subscription;
	const Place *places = require_not_leased(&command.lanes, &command.events, "discarded");
	bool *has_stored = palloc0(sizeof(bool) * subscription->nlanes);

	for (int i = command.events.count - 1; i >= 0; i--)
	{
		const EventRow *event = &command.events.items[i];
		Lane *lane = lane_of_event(&command.lanes, event);

		CHECK_FOR_INTERRUPTS();
		if (places[i] == PLACE_UNREAD)
			discarded_add(lane, event_position(event));
		else if (places[i] == PLACE_STORED)
			has_stored[lane->number] = true;
		else
			continue;
		command_count(&command, event);
	}
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		if (has_stored[number])
			passed_remove_if(command.lanes.lanes[number], found_has, &command.events);
	}
	discarded_prune(subscription->id);
	return command_end(&command);
}
