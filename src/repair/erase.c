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
#include "delivery/passed.h"
#include "repair/erase.h"
#include "repair/place.h"

/* The lanes' locks would not do, since an ack deletes the row with a leased event's last error under the lease's. */
static void
remove_from_subscription(const Subscription *owed, FoundEvents *events)
{
	const Subscription *subscription;
	LaneSet lanes;

	exclude_workers(owed->name);
	subscription = subscription_by_id(owed->id, NULL);
	if (subscription == NULL)
		return;
	lanes = lock_lanes_of(subscription, events);
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		if (lanes.lanes[number] != NULL)
			passed_remove_if(lanes.lanes[number], found_has, events);
	}
	lane_set_save(&lanes);
	alert_waiters(subscription);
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

PG_FUNCTION_INFO_V1(outbox_erase_events);
Datum
outbox_erase_events(PG_FUNCTION_ARGS)
{
	const text *topics = arg_name(fcinfo, 0, "topics");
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
