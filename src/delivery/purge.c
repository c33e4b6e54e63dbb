/*
 * purge.c
 *	  Removing the events that are past retention and that nobody needs.
 *
 * 1. Each distinct retention has a sweep, which reads the log with a cursor of
 *    its own and stops at the first event that is younger than that.  It deals
 *    only with the events whose topic has its retention, so a long retention
 *    never holds a short one up.
 * 2. An event is still needed if a subscription is owed it, or if no
 *    subscription has ever matched it and its topic has no retention of its
 *    own.  The sweep leaves such an event behind and goes on.
 * 3. A sweep also looks again, a stretch at a time, at the log between the
 *    first event that it left and its cursor.  The more stretches a lap over
 *    those has had, the more it takes in each period, so that a lap over a
 *    million events ends in 6 minutes and one over 100 million in 15.
 *
 * What could make an event needed again (seek, subscribe, a new topic, a longer
 * retention) is kept out by the retention lock.
 */
#include "postgres.h"

#include "core/arrays.h"
#include "core/lock.h"
#include "core/sql.h"
#include "delivery/event_retention.h"
#include "delivery/hand_back.h"
#include "delivery/owed.h"
#include "delivery/tasks.h"
#include "events/horizon.h"
#include "port/pg_bitutils.h"
#include "utils/snapmgr.h"

#define PURGE_PERIOD_MS 10000

/* A sweep reads this many events at once, and more for each lane, so that reading the lanes stays a small share. */
#define EVENTS_AT_ONCE 10000
#define EVENTS_PER_LANE 20

/* How many index entries it may pass for each of those. */
#define ENTRIES_PER_EVENT 20

/* A lap over the events that were left behind doubles its pace after this many periods. */
#define PERIODS_PER_DOUBLING 8

/* A row of outbox.event_sweep. */
typedef struct Sweep
{
	int64 keep;
	Cursor cursor;		/* what it has not looked at yet */
	int64 kept_from;	/* the first event that it had to leave, or 0 */
	int64 revisit_from; /* where to go on looking at those again; 0 for the first */
	int32 stretches;	/* how many this lap over them has had */
} Sweep;

typedef struct PurgeTopic
{
	const text *name;
	int64 keep;
	bool has_own_retention;
	int64 matched_through; /* a subscription matches, or once matched, its events up to this position */
	TimestampTz purged_through;
} PurgeTopic;

typedef struct Purge
{
	Snapshot snapshot;
	LogExtent extent;
	TimestampTz now;
	Retentions retentions;

	/* These are read when the first event is old enough. */
	Subscribers *subscribers;
	OwedEvents *owed;
	List *topics;
	int batch_limit;

	/* The patterns of removed subscriptions, read when the first event matches no other. */
	const SqlResult *former;
	TopicSet *former_patterns;

	ItemPointerData *doomed;
	int ndoomed;
	int capacity;
	int64 highest_purged;
} Purge;

static Sweep
sweep_read(int64 keep)
{
	const SqlResult *row = sql_run("SELECT high_water, pending, kept_from, revisit_from, stretches"
								   " FROM outbox.event_sweep WHERE keep = $1",
								   SQL_DURATION(keep));

	if (row->count == 0)
		return (Sweep){keep};
	return (Sweep){keep, cursor_decode(sql_datum(row, 0, 0), sql_datum(row, 0, 1)), sql_int8(row, 0, 2),
				   sql_int8(row, 0, 3), sql_int4(row, 0, 4)};
}

static void
sweep_write(const Sweep *sweep)
{
	sql_run("INSERT INTO outbox.event_sweep VALUES ($1, $2, $3, nullif($4, 0), nullif($5, 0), $6)"
			" ON CONFLICT (keep) DO UPDATE SET high_water = $2, pending = $3, kept_from = nullif($4, 0),"
			" revisit_from = nullif($5, 0), stretches = $6",
			SQL_DURATION(sweep->keep), SQL_INT8(sweep->cursor.high_water),
			sql_pointer_arg(INT8ARRAYOID, DatumGetPointer(cursor_encode_pending(&sweep->cursor))),
			SQL_INT8(sweep->kept_from), SQL_INT8(sweep->revisit_from), SQL_INT4(sweep->stretches));
}

static void
load_subscribers(Purge *purge)
{
	purge->subscribers = subscribers_load(subscription_list(purge->snapshot), purge->snapshot);
	purge->owed = owed_create(purge->subscribers);
	for (int i = 0; i < purge->subscribers->count; i++)
		purge->batch_limit += EVENTS_PER_LANE * purge->subscribers->all[i].lanes.subscription->nlanes;
}

static int64
formerly_matched_through(Purge *purge, const text *topic)
{
	int64 through = 0;
	ListCell *cell;

	if (purge->former == NULL)
	{
		Datum *patterns;

		purge->former = sql_run("SELECT pattern, max(last_position)"
								" FROM outbox.former_subscription, unnest(topics) AS pattern GROUP BY pattern");
		patterns = palloc(sizeof(Datum) * purge->former->count);
		for (uint64 i = 0; i < purge->former->count; i++)
			patterns[i] = sql_datum(purge->former, i, 0);
		purge->former_patterns = topic_set_create(patterns, (int) purge->former->count);
	}
	foreach(cell, topic_set_find(purge->former_patterns, topic))
		through = Max(through, sql_int8(purge->former, lfirst_int(cell), 1));
	return through;
}

static PurgeTopic *
topic_of(Purge *purge, const EventRow *event)
{
	TopicSubscribers *entry;

	if (purge->subscribers == NULL)
		load_subscribers(purge);
	entry = subscribers_of(purge->subscribers, event);
	if (entry->state == NULL)
	{
		PurgeTopic *topic = entry->state = palloc(sizeof(PurgeTopic));

		*topic = (PurgeTopic){.name = entry->topic, .purged_through = DT_NOBEGIN};
		topic->keep = retention_of_topic(&purge->retentions, topic->name, &topic->has_own_retention);
		topic->matched_through =
			entry->subscribers != NIL ? PG_INT64_MAX : formerly_matched_through(purge, topic->name);
		purge->topics = lappend(purge->topics, topic);
	}
	return entry->state;
}

static bool
is_young(const Purge *purge, const Sweep *sweep, const EventRow *event)
{
	return event_stored_at(event) > purge->now - sweep->keep;
}

static void
purge_or_leave(Purge *purge, Sweep *sweep, const EventRow *event)
{
	PurgeTopic *topic = topic_of(purge, event);
	int64 position = event_position(event);

	if (topic->keep != sweep->keep)
		return;
	if (is_young(purge, sweep, event) || (position > topic->matched_through && !topic->has_own_retention) ||
		owed_by_any(purge->owed, event))
	{
		sweep->kept_from = sweep->kept_from == 0 ? position : Min(sweep->kept_from, position);
		return;
	}
	topic->purged_through = Max(topic->purged_through, event_stored_at(event));
	purge->highest_purged = Max(purge->highest_purged, position);
	purge->doomed = array_make_room(purge->doomed, purge->ndoomed, &purge->capacity, sizeof(ItemPointerData));
	purge->doomed[purge->ndoomed++] = event->tuple->t_self;
}

static const EventRow *
next_event(const Purge *purge, LogReader *reader, int seen)
{
	return seen < purge->batch_limit ? reader_peek(reader, (int64) purge->batch_limit * ENTRIES_PER_EVENT) : NULL;
}

/* Whether a lap that has had this many stretches has done its share for the period. */
static bool
lap_pauses(int32 stretches)
{
	return stretches % pg_prevpower2_32(Max(stretches / PERIODS_PER_DOUBLING, 1)) == 0;
}

/* Looks again at the next stretch of what was left behind.  True if it should go on at once. */
static bool
sweep_leftovers(Purge *purge, Sweep *sweep)
{
	bool resumed = sweep->revisit_from != 0;
	Cursor cursor = {.high_water = (resumed ? sweep->revisit_from : sweep->kept_from) - 1};
	int64 last = sweep->cursor.high_water;
	LogReader *reader = reader_begin(&cursor, &(ReadOptions){purge->snapshot, {last, last}});
	int doomed_before = purge->ndoomed;
	const EventRow *event;

	if (!resumed)
		sweep->kept_from = 0;
	for (int seen = 0; (event = next_event(purge, reader, seen)) != NULL; seen++)
	{
		if (!cursor_covers(&sweep->cursor, event_position(event), event_leader(event)))
			purge_or_leave(purge, sweep, event);
		reader_advance(reader);
	}
	cursor = reader_end(reader);

	sweep->revisit_from = cursor.high_water < last ? cursor.high_water + 1 : 0;
	if (sweep->kept_from == 0 && sweep->revisit_from != 0)
	{
		sweep->kept_from = sweep->revisit_from;
		sweep->revisit_from = 0;
		return true;
	}
	sweep->stretches = sweep->revisit_from != 0 ? sweep->stretches + 1 : 0;
	return !lap_pauses(sweep->stretches) || (purge->ndoomed > doomed_before && (resumed || sweep->revisit_from != 0));
}

/* Moves the sweep's cursor, and sets "moved" if that is worth saving.  True if a limit stopped it. */
static bool
sweep_onward(Purge *purge, Sweep *sweep, bool *moved)
{
	LogReader *reader = reader_begin(&sweep->cursor, &(ReadOptions){purge->snapshot, purge->extent});
	const EventRow *event;
	int seen = 0;
	bool limited;

	for (; (event = next_event(purge, reader, seen)) != NULL && !is_young(purge, sweep, event); seen++)
	{
		purge_or_leave(purge, sweep, event);
		reader_advance(reader);
	}
	limited = seen >= purge->batch_limit || reader_examined(reader) >= (int64) purge->batch_limit * ENTRIES_PER_EVENT;
	*moved = seen > 0 || limited;
	sweep->cursor = reader_end(reader);
	return limited;
}

static bool
run_sweep(Purge *purge, int64 keep)
{
	const Sweep before = sweep_read(keep);
	Sweep sweep = before;
	bool more = sweep.kept_from != 0 && sweep_leftovers(purge, &sweep);
	bool moved;

	more |= sweep_onward(purge, &sweep, &moved);
	if (moved || sweep.kept_from != before.kept_from || sweep.revisit_from != before.revisit_from)
		sweep_write(&sweep);
	return more;
}

static void
delete_doomed(const Purge *purge)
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

/*
 * What the longest retention purges moves the horizon of the whole log.  A
 * topic with a shorter one gets a horizon of its own, until the log's overtakes it.
 */
static void
raise_horizons(const Purge *purge)
{
	int64 longest = purge->retentions.distinct[purge->retentions.ndistinct - 1];
	LogHorizon horizon = {purge->highest_purged, DT_NOBEGIN};
	Datum *names = palloc(sizeof(Datum) * list_length(purge->topics));
	Datum *times = palloc(sizeof(Datum) * list_length(purge->topics));
	int count = 0;
	ListCell *cell;

	foreach(cell, purge->topics)
	{
		const PurgeTopic *topic = lfirst(cell);

		if (topic->keep == longest)
			horizon.stored_at = Max(horizon.stored_at, topic->purged_through);
		else if (topic->purged_through != DT_NOBEGIN)
		{
			names[count] = PointerGetDatum(topic->name);
			times[count++] = TimestampTzGetDatum(topic->purged_through);
		}
	}
	log_horizon_raise(&horizon);
	if (count > 0)
		topic_horizons_raise(names, times, count);
	if (horizon.stored_at != DT_NOBEGIN)
		sql_run("DELETE FROM outbox.topic_horizon WHERE stored_at <= $1", SQL_TIME(horizon.stored_at));
}

static bool
purge_events(void)
{
	Purge purge = {.batch_limit = EVENTS_AT_ONCE};
	bool more = false;

	if (!lock_try(LOCK_SPACE_RETENTION, 0, ExclusiveLock))
		return false;
	purge.now = GetCurrentTimestamp();
	purge.retentions = retentions_load();
	purge.extent = log_extent();
	purge.snapshot = RegisterSnapshot(GetLatestSnapshot());
	for (int i = 0; i < purge.retentions.ndistinct; i++)
		more |= run_sweep(&purge, purge.retentions.distinct[i]);
	UnregisterSnapshot(purge.snapshot);

	if (purge.ndoomed > 0)
	{
		delete_doomed(&purge);
		raise_horizons(&purge);
	}
	return more;
}

const MaintenanceTask delivery_tasks[] = {
	{"purge events", purge_events, PURGE_PERIOD_MS},
	{"purge lost leases", purge_lost_leases, PURGE_PERIOD_MS},
	{NULL},
};
