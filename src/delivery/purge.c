/*
 * purge.c
 *	  Removing the events that are past retention and that nobody needs.
 *
 * Purging reads the log with a cursor of its own, and stops at the first event
 * that is too young or that a lane has yet to read.  Events that are parked or
 * leased it leaves behind, and comes back for.
 *
 * One snapshot shows all lanes and parked events.  An event moves between a
 * cursor, a lease and the parked table within one transaction, so the snapshot
 * finds it in one of them.  What could make it needed again after that (seek,
 * subscribe, a new topic) is kept out by the retention lock.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/lock.h"
#include "core/sql.h"
#include "delivery/hand_back.h"
#include "delivery/orders.h"
#include "delivery/parked.h"
#include "delivery/steps.h"
#include "events/horizon.h"
#include "utils/snapmgr.h"

#define DEFAULT_RETENTION (3 * USECS_PER_DAY)
#define EVENTS_A_TURN 10000
#define EXAMINED_A_TURN 200000
#define PURGE_PERIOD_MS 10000

typedef struct Reading
{
	LogFilter filter;
	int32 nlanes;
	Cursor *cursors;
} Reading;

typedef struct Purge
{
	Snapshot snapshot;
	TimestampTz cutoff;
	LogHorizon horizon;

	/* Who needs what. */
	List *readings;
	HTAB *leased;
	int64 next_parked;

	ItemPointerData *doomed;
	int ndoomed;
} Purge;

static int64
retention(void)
{
	SqlResult *policy = sql_run("SELECT keep FROM outbox.event_policy");

	return policy->count == 0 ? DEFAULT_RETENTION : interval_microseconds(DatumGetIntervalP(sql_datum(policy, 0, 0)));
}

/* False if no user has a subscription: the first one must find every event. */
static bool
load_needs(Purge *purge)
{
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};
	bool any = false;
	ListCell *cell;

	purge->leased = hash_create("outbox leased events", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	foreach(cell, subscription_list(purge->snapshot))
	{
		const Subscription *subscription = lfirst(cell);
		Reading *reading = palloc(sizeof(Reading));

		*reading = (Reading){subscription_filter(subscription, EVERY_LANE), subscription->nlanes,
							 palloc(sizeof(Cursor) * subscription->nlanes)};
		for (int32 number = 0; number < subscription->nlanes; number++)
		{
			const Lane *lane = lane_read(subscription, number, purge->snapshot);

			reading->cursors[number] = lane->cursor;

			/* Those that are done as well, since a repeated ack looks them up. */
			for (int i = 0; lane_is_leased(lane) && i < lane->leased.count; i++)
				(void) hash_search(purge->leased, &lane->leased.items[i].position, HASH_ENTER, NULL);
		}
		purge->readings = lappend(purge->readings, reading);
		any |= !subscription->is_internal;
	}
	return any;
}

static bool
is_unread(const Purge *purge, const EventRow *event)
{
	ListCell *cell;

	foreach(cell, purge->readings)
	{
		const Reading *reading = lfirst(cell);

		if (cursor_covers(&reading->cursors[event_key_hash(event) % reading->nlanes], event_position(event), event_leader(event)) &&
			filter_wants_topic(&reading->filter, DatumGetTextPP(event->values[EVENT_TOPIC])))
			return true;
	}
	return false;
}

static bool
is_parked_or_leased(Purge *purge, int64 position)
{
	if (purge->next_parked < position)
		purge->next_parked = parked_anywhere(position, purge->snapshot);
	return purge->next_parked == position || hash_search(purge->leased, &position, HASH_FIND, NULL) != NULL;
}

static void
leave_behind(Purge *purge, int64 position)
{
	if (purge->horizon.kept_from == 0 || position < purge->horizon.kept_from)
		purge->horizon.kept_from = position;
}

static void
judge(Purge *purge, const EventRow *event)
{
	if (is_parked_or_leased(purge, event_position(event)))
		leave_behind(purge, event_position(event));
	else
	{
		purge->doomed[purge->ndoomed++] = event->tuple->t_self;
		purge->horizon.stored_at = Max(purge->horizon.stored_at, event_stored_at(event));
	}
}

/* Judges events until one has to stay unjudged, and returns its position, or 0. */
static int64
sweep(Purge *purge, LogReader *reader, int64 bound)
{
	const EventRow *event;

	purge->next_parked = 0;
	for (; (event = reader_peek(reader, bound)) != NULL; reader_advance(reader))
	{
		if (purge->ndoomed == EVENTS_A_TURN || event_stored_at(event) > purge->cutoff || is_unread(purge, event))
			return event_position(event);
		judge(purge, event);
	}
	return 0;
}

/* Moves purging's own cursor, and says how many index entries that took. */
static int64
sweep_onward(Purge *purge, LogExtent extent)
{
	LogReader *reader = reader_begin(&purge->horizon.cursor, &(ReadOptions){purge->snapshot, extent});
	bool stopped = sweep(purge, reader, EXAMINED_A_TURN) != 0;
	int64 passed = reader_examined(reader) - stopped;

	purge->horizon.cursor = reader_end(reader);
	return passed;
}

static void
sweep_leftovers(Purge *purge)
{
	Cursor cursor = {.high_water = purge->horizon.kept_from - 1};
	int64 last = purge->horizon.cursor.high_water;
	LogReader *reader = reader_begin(&cursor, &(ReadOptions){purge->snapshot, {last, last}});
	int64 stopped_at;

	purge->horizon.kept_from = 0;
	stopped_at = sweep(purge, reader, UNBOUNDED);
	if (stopped_at != 0)
		leave_behind(purge, stopped_at);
	(void) reader_end(reader);
}

static void
delete_doomed(Purge *purge)
{
	Store log;

	store_open(&log, &event_table, RowExclusiveLock);
	for (int i = 0; i < purge->ndoomed; i++)
	{
		CHECK_FOR_INTERRUPTS();
		store_delete(&log, &purge->doomed[i]);
	}
	store_close(&log);
}

static bool
purge_events(void)
{
	Purge purge = {0};
	LogExtent extent;
	int64 kept_from;
	int64 passed = 0;

	if (!lock_try(LOCK_SPACE_RETENTION, 0, ExclusiveLock))
		return false;
	purge.cutoff = GetCurrentTimestamp() - retention();
	purge.horizon = horizon_read();
	purge.doomed = palloc(sizeof(ItemPointerData) * EVENTS_A_TURN);
	kept_from = purge.horizon.kept_from;
	extent = log_extent();
	purge.snapshot = RegisterSnapshot(GetLatestSnapshot());

	if (load_needs(&purge))
	{
		passed = sweep_onward(&purge, extent);

		/* Only in a turn that has nothing else to do, so that no event is judged twice. */
		if (purge.ndoomed == 0 && passed < EXAMINED_A_TURN - 1 && kept_from != 0)
			sweep_leftovers(&purge);
	}
	UnregisterSnapshot(purge.snapshot);

	if (purge.ndoomed > 0)
		delete_doomed(&purge);
	if (purge.ndoomed > 0 || purge.horizon.kept_from != kept_from || passed >= EXAMINED_A_TURN - 1)
		horizon_write(&purge.horizon);
	return purge.ndoomed == EVENTS_A_TURN || passed >= EXAMINED_A_TURN - 1 || (purge.ndoomed > 0 && kept_from != 0);
}

const MaintenanceStep delivery_steps[] = {
	{"purge events", purge_events, PURGE_PERIOD_MS},
	{"purge lost leases", purge_lost_leases, PURGE_PERIOD_MS},
	{NULL},
};

PG_FUNCTION_INFO_V1(outbox_set_event_retention);
Datum
outbox_set_event_retention(PG_FUNCTION_ARGS)
{
	(void) arg_duration(fcinfo, 0, "keep");
	access_require(CAP_ADMIN, NULL);
	require_writable("set_event_retention");

	/* Waits out a purge that still goes by a shorter one. */
	hold_off_purging();
	sql_run("INSERT INTO outbox.event_policy VALUES (true, $1) ON CONFLICT (singleton) DO UPDATE SET keep = $1",
			SQL_ARG(INTERVALOID, PG_GETARG_DATUM(0), false));
	PG_RETURN_VOID();
}
