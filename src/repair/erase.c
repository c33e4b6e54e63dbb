/*
 * erase.c
 *	  Removing events, whatever their state, and the error texts about them.
 *
 * An erased event stays in its lease, so that its key is busy for as long as the worker may be working on it.  Handing
 * it back stores nothing.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/intervention.h"
#include "core/names.h"
#include "delivery/operator_command.h"
#include "delivery/parked.h"
#include "delivery/passed.h"
#include "repair/erase.h"
#include "repair/place.h"
#include "utils/snapmgr.h"

/* What an erasure has to do in one subscription, from the least to the most. */
typedef enum Need
{
	NEED_NOTHING, /* no read has reached the events, and none can take them now */
	NEED_LANES,	  /* to remove what is stored of them, or to make a nack wait until they are gone */
	NEED_ALL	  /* an ack is deleting the row with a leased event's last error, and may yet roll back */
} Need;

/*
 * Deletes the last errors of the leased events, and says what is left to do.  Excluding the workers is the last resort:
 * if this transaction has kept a lane from an earlier call, a nack may be waiting for it, and the two would deadlock.
 */
static Need
forget_leased_errors(const LaneSet *lanes, const FoundEvents *events)
{
	const Place *places = places_of(lanes, events);
	Need need = NEED_NOTHING;
	Parked row;

	for (int i = 0; i < events->count; i++)
	{
		if (places[i] == PLACE_LEASED &&
			parked_get(lanes->subscription->id, event_position(&events->items[i]), SnapshotSelf, &row) &&
			!parked_try_delete_kept(&row))
			return NEED_ALL;
		if (places[i] == PLACE_LEASED || places[i] == PLACE_STORED)
			need = NEED_LANES;
	}
	return need;
}

static void
remove_from_lanes(const LaneSet *lanes, FoundEvents *events)
{
	for (int32 number = 0; number < lanes->subscription->nlanes; number++)
	{
		if (lanes->lanes[number] != NULL)
			passed_remove_if(lanes->lanes[number], found_has, events);
	}
	lane_set_save(lanes);
	alert_waiters(lanes->subscription);
}

/* It locks no more than it must, since the caller may be a request of the application, or one of these workers. */
static void
remove_from_subscription(const Subscription *owed, FoundEvents *events)
{
	const Subscription *subscription;
	LaneSet lanes;
	Need need;

	(void) subscription_share(owed->name, true);
	if ((subscription = subscription_by_id(owed->id, NULL)) == NULL)
		return;
	lanes = lock_lanes_of(subscription, events);
	need = forget_leased_errors(&lanes, events);
	if (need != NEED_LANES)
		save_or_unlock_lanes(&lanes);
	if (need == NEED_ALL)
	{
		exclude_workers(owed->name);
		if ((subscription = subscription_by_id(owed->id, NULL)) == NULL)
			return;
		lanes = lock_lanes_of(subscription, events);
	}
	if (need != NEED_NOTHING)
		remove_from_lanes(&lanes, events);
}

int64
events_erase(FoundEvents *events)
{
	SqlResult *erased;
	ListCell *cell;

	if (events->count == 0)
		return 0;
	hold_off_purging();

	/* The rows go first, so that a subscription which is made from now on cannot take them. */
	erased = sql_run_latest("DELETE FROM outbox.event WHERE position = ANY ($1)", found_positions(events));
	foreach(cell, subscriptions_owed(events))
		remove_from_subscription(lfirst(cell), events);
	return (int64) erased->count;
}

static void
report_worker(const char *node, const char *problem)
{
	ereport(ERROR,
			(errcode(ERRCODE_CONNECTION_FAILURE),
			 errmsg("could not erase the events on Citus worker %s", node),
			 errdetail_internal("%s", problem),
			 errhint("Other workers may have erased theirs. Repeat the call once every node answers.")));
}

/* Each node has a log of its own.  A worker commits by itself, whatever becomes of the caller's transaction. */
static int64
erase_on_workers(const text *topics, const text *key, const text *reason)
{
	SqlResult *disabled = sql_run_latest("SELECT nodename || ':' || nodeport FROM pg_dist_node"
										 " WHERE noderole = 'primary' AND groupid <> 0 AND NOT isactive");
	SqlResult *answers;
	int64 erased = 0;

	if (disabled->count > 0)
		report_worker(sql_cstring(disabled, 0, 0), "The node is disabled.");
	answers = sql_run("SELECT nodename || ':' || nodeport, success, result, CASE WHEN success THEN result::bigint END"
					  " FROM run_command_on_workers(format('SELECT outbox.erase_events(%L, %L, %L)', $1, $2, $3))",
					  SQL_TEXT(topics), SQL_TEXT(key), SQL_TEXT(reason));
	for (uint64 i = 0; i < answers->count; i++)
	{
		if (!sql_bool(answers, i, 1))
			report_worker(sql_cstring(answers, i, 0), sql_cstring(answers, i, 2));
		erased += sql_int8(answers, i, 3);
	}
	return erased;
}

/* subscribe() takes its topics as an array.  Written so here, they would match nothing, and the data would stay. */
static const text *
arg_one_pattern(FunctionCallInfo fcinfo, int n)
{
	const text *topics = arg_name(fcinfo, n, "topics");
	const char *bytes = VARDATA_ANY(topics);

	if (bytes[0] == '{' && bytes[VARSIZE_ANY_EXHDR(topics) - 1] == '}')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("topics must be one pattern, not an array"),
				 errhint("Leave out the braces, as in 'users.*', and make one call for each pattern.")));
	return topics;
}

PG_FUNCTION_INFO_V1(outbox_erase_events);
Datum
outbox_erase_events(PG_FUNCTION_ARGS)
{
	const text *topics = arg_one_pattern(fcinfo, 0);
	const text *key = arg_key(fcinfo, 1, "key");
	const text *reason = arg_reason(fcinfo, 2);
	FoundEvents events;
	int matching = 0;
	int64 erased = 0;

	access_require(CAP_ADMIN, NULL);
	require_writable("erase_events");
	citus_require_local_tables();

	/* The workers come first, so that no subscription here is kept waiting for them. */
	if (citus_role() == CITUS_COORDINATOR)
		erased = erase_on_workers(topics, key, reason);

	events = find_by_key(key);
	for (int i = 0; i < events.count; i++)
	{
		if (name_matches(topics, found_topic(&events.items[i])))
			events.items[matching++] = events.items[i];
	}
	events.count = matching;
	erased += events_erase(&events);

	/* The key is left out, since it may itself be what names the person. */
	intervention_record("erase_events", text_to_cstring(topics), reason, psprintf("events: " INT64_FORMAT, erased));
	PG_RETURN_INT64(erased);
}
