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
#include "delivery/operator_command.h"
#include "delivery/owed.h"
#include "delivery/tasks.h"
#include "events/horizon.h"
#include "utils/snapmgr.h"

#define DEFAULT_RETENTION (3 * USECS_PER_DAY)
#define EVENTS_A_TURN 10000
#define EXAMINED_A_TURN 200000
#define PURGE_PERIOD_MS 10000

typedef struct Purge
{
	Snapshot snapshot;
	TimestampTz cutoff;
	LogHorizon horizon;
	bool moved;

	OwedEvents *owed;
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
	bool any = false;
	ListCell *cell;

	foreach(cell, subscription_list(purge->snapshot))
		any |= !((const Subscription *) lfirst(cell))->is_internal;
	purge->owed = owed_load(purge->snapshot);
	return any;
}

static bool
must_wait(const Purge *purge, const EventRow *event)
{
	return event_stored_at(event) > purge->cutoff;
}

static void
leave_behind(Purge *purge, const EventRow *event)
{
	if (purge->horizon.kept_from == 0 || event_position(event) < purge->horizon.kept_from)
		purge->horizon.kept_from = event_position(event);
}

static void
doom(Purge *purge, const EventRow *event)
{
	purge->doomed[purge->ndoomed++] = event->tuple->t_self;
	purge->horizon.stored_at = Max(purge->horizon.stored_at, event_stored_at(event));
}

/*
 * Looks again at the next stretch of what was left behind.  True if it should
 * go on at once: a stretch where all is still needed waits for the next period.
 */
static bool
sweep_leftovers(Purge *purge)
{
	LogHorizon *horizon = &purge->horizon;
	bool resumed = horizon->revisit_from != 0;
	Cursor cursor = {.high_water = (resumed ? horizon->revisit_from : horizon->kept_from) - 1};
	int64 last = horizon->cursor.high_water;
	LogReader *reader = reader_begin(&cursor, &(ReadOptions){purge->snapshot, {last, last}});
	const EventRow *event;

	if (!resumed)
		horizon->kept_from = 0;
	for (int seen = 0; seen < EVENTS_A_TURN && (event = reader_peek(reader, EXAMINED_A_TURN)) != NULL; seen++)
	{
		if (!cursor_covers(&horizon->cursor, event_position(event), event_leader(event)))
		{
			if (must_wait(purge, event) || owed_by_any(purge->owed, event))
				leave_behind(purge, event);
			else
				doom(purge, event);
		}
		reader_advance(reader);
	}
	cursor = reader_end(reader);

	horizon->revisit_from = cursor.high_water < last ? cursor.high_water + 1 : 0;
	if (horizon->kept_from == 0 && horizon->revisit_from != 0)
	{
		horizon->kept_from = horizon->revisit_from;
		horizon->revisit_from = 0;
		return true;
	}
	return purge->ndoomed > 0 && (resumed || horizon->revisit_from != 0);
}

/* Moves purging's own cursor.  True if a bound stopped it. */
static bool
sweep_onward(Purge *purge, LogExtent extent)
{
	LogReader *reader = reader_begin(&purge->horizon.cursor, &(ReadOptions){purge->snapshot, extent});
	const EventRow *event;
	int seen = 0;
	bool bounded;

	for (; seen < EVENTS_A_TURN && (event = reader_peek(reader, EXAMINED_A_TURN)) != NULL && !must_wait(purge, event); seen++)
	{
		if (owed_by_any(purge->owed, event))
			leave_behind(purge, event);
		else
			doom(purge, event);
		reader_advance(reader);
	}
	bounded = seen == EVENTS_A_TURN || reader_examined(reader) >= EXAMINED_A_TURN;
	purge->moved = seen > 0 || bounded;
	purge->horizon.cursor = reader_end(reader);
	return bounded;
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
	LogHorizon before;
	bool more = false;

	if (!lock_try(LOCK_SPACE_RETENTION, 0, ExclusiveLock))
		return false;
	purge.cutoff = GetCurrentTimestamp() - retention();
	purge.horizon = before = horizon_read();
	purge.doomed = palloc(sizeof(ItemPointerData) * 2 * EVENTS_A_TURN);
	extent = log_extent();
	purge.snapshot = RegisterSnapshot(GetLatestSnapshot());

	if (load_needs(&purge))
	{
		more = before.kept_from != 0 && sweep_leftovers(&purge);
		more |= sweep_onward(&purge, extent);
	}
	UnregisterSnapshot(purge.snapshot);

	if (purge.ndoomed > 0)
		delete_doomed(&purge);
	if (purge.ndoomed > 0 || purge.moved || purge.horizon.kept_from != before.kept_from ||
		purge.horizon.revisit_from != before.revisit_from)
		horizon_write(&purge.horizon);
	return more;
}

const MaintenanceTask delivery_tasks[] = {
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
