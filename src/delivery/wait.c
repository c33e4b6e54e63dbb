/*
 * wait.c
 *	  Waiting for work.
 *
 * Work comes in many ways, so this polls.  A poll reads no table unless some transaction has ended since the last, or
 * something has fallen due.  Whether a lane has work is found by a dry run of a read.
 *
 * The pauses grow.  Once they are longer than the shortest, the waiter also listens for the commit of a new event.  So
 * an idle worker is woken at once, and a busy one costs publishers nothing.
 *
 * Most lanes of an idle subscription are quiet: they have no lease and nothing pending.  A quiet lane gets work only
 * from a new event, a time that comes, or an operator command.  So one pass over the log's new entries and one look at
 * the subscription's row serve all quiet lanes, and only the others are watched with dry runs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "core/access.h"
#include "core/args.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "delivery/fill.h"
#include "delivery/lease.h"
#include "events/listener.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* A sleeping statement holds vacuum back. */
#define LONGEST_WAIT USECS_PER_MINUTE

/* It sleeps for this part of the time that it has waited, up to the longest pause. */
#define PAUSE_DIVISOR 4
#define SHORTEST_PAUSE_MS 1
#define LONGEST_PAUSE_MS 25

/* A lane with this many entries to skip counts as having work, so that a read moves its cursor. */
#define LOOK_BOUND 50000

#define MAX_NAMES 10000

typedef struct LaneWatch
{
	bool is_quiet;
	TimestampTz due_at; /* when a quiet lane must be looked at again */

	/* How far dry runs of that revision have skipped. */
	int64 revision;
	Cursor cursor;
} LaneWatch;

typedef struct Watch
{
	const text *name;
	int32 subscription;
	TransactionId version;
	LaneWatch *lanes; /* NULL before the first look */
	Cursor cursor;	  /* of the pass that serves all lanes */
} Watch;

typedef struct Waiter
{
	MemoryContext memory;
	uint64 completions;	 /* how many transactions had ended at the last look */
	TimestampTz look_at; /* when to look again even so */
	TopicBits topics;	 /* of all the subscriptions */

	/* Of the current look. */
	Snapshot snapshot;
	LogExtent extent;
	TimestampTz now;
} Waiter;

/* Replaces a cursor that outlives the current look. */
static void
keep_cursor(const Waiter *waiter, Cursor *kept, const Cursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(waiter->memory);
	Size size = sizeof(Pending) * cursor->pending.count;

	if (kept->pending.items != NULL)
		pfree(kept->pending.items);
	*kept = (Cursor){cursor->high_water};
	if (size > 0)
		kept->pending = (PendingList){memcpy(palloc(size), cursor->pending.items, size), cursor->pending.count,
									  cursor->pending.count};
	MemoryContextSwitchTo(caller);
}

/* Could the lane come to have work in any way but through an event above its high water? */
static bool
is_stirring(const Lane *lane)
{
	return lane->cursor.pending.count > 0 || lane->nleases > 0 || lane->inline_lease != NULL || lane->heads.count > 0 ||
		   lane->waiting.count > 0 || lane->is_foreign;
}

static void
begin_watch(Waiter *waiter, Watch *watch, const Subscription *subscription)
{
	Cursor slowest = {.high_water = PG_INT64_MAX};

	for (int i = 0; i < subscription->ntopics; i++)
		waiter->topics |= topic_bits_of_pattern(DatumGetTextPP(subscription->topics[i]));
	watch->subscription = subscription->id;
	watch->version = subscription->version;
	watch->lanes = MemoryContextAllocZero(waiter->memory, sizeof(LaneWatch) * subscription->nlanes);
	if (subscription->nlanes == 1)
		return;
	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		const Lane *lane = lane_read(subscription, number, waiter->snapshot);

		watch->lanes[number].is_quiet = !is_stirring(lane);
		watch->lanes[number].due_at = Min(lane->next_parked.at, lane->next_delayed.at);
		watch->lanes[number].cursor.high_water = lane->cursor.high_water;
		slowest.high_water = Min(slowest.high_water, lane->cursor.high_water);
	}
	keep_cursor(waiter, &watch->cursor, &slowest);
}

/* A lane stops being quiet when a new event belongs to it.  If there is too much to pass, all do. */
static void
notice_new_events(const Waiter *waiter, Watch *watch, const Subscription *subscription)
{
	ReadOptions options = {waiter->snapshot, waiter->extent, subscription_filter(subscription, EVERY_LANE)};
	LogReader *reader;
	const EventRow *event;
	Cursor cursor;
	bool too_much;

	if (cursor_is_past(&watch->cursor, waiter->extent.last))
		return;
	reader = reader_begin(&watch->cursor, &options);
	for (; (event = reader_peek(reader, LOOK_BOUND)) != NULL; reader_advance(reader))
	{
		LaneWatch *lane = &watch->lanes[lane_of_hash(subscription, event_key_hash(event))];

		lane->is_quiet &= event_position(event) <= lane->cursor.high_water;
	}
	too_much = reader_examined(reader) >= LOOK_BOUND;
	cursor = reader_end(reader);
	for (int32 number = 0; too_much && number < subscription->nlanes; number++)
		watch->lanes[number].is_quiet = false;
	keep_cursor(waiter, &watch->cursor, too_much ? &(Cursor){waiter->extent.last} : &cursor);
}

/* Says whether a read would find work.  "expired" is set if a read would end a lease. */
static bool
try_lane(const Waiter *waiter, LaneWatch *watch, Lane *lane, bool *expired)
{
	Outgoing outgoing = {.max_events = 1};
	Fill fill = {.lane = lane, .outgoing = &outgoing, .snapshot = waiter->snapshot, .extent = waiter->extent};
	ListCell *cell;
	List *open = NIL;

	lane_require_own(lane);
	watch->is_quiet = false;
	watch->due_at = DT_NOEND;
	foreach(cell, leases_of_lane(lane))
	{
		Lease *lease = lfirst(cell);

		if (!lease_is_open(lease))
			continue;
		open = lappend(open, lease);
		*expired |= lease->until <= waiter->now && !lease->is_locked;
		watch->due_at = Min(watch->due_at, lease->until);
	}
	if (*expired)
		return true;

	if (watch->revision == lane->revision)
		lane->cursor = cursor_copy(&watch->cursor);
	fill.leases = open;
	fill.deadline = DT_NOEND;
	fill.bound = LOOK_BOUND;
	fill_batch(&fill);
	if (fill_found_work(&fill))
		return true;

	watch->due_at = Min(watch->due_at, Min(lane->next_parked.at, lane->next_delayed.at));
	watch->is_quiet = lane->subscription->nlanes > 1 && open == NIL && lane->cursor.pending.count == 0 &&
					  fill.met_changing == 0;
	if (fill.passed == 0)
	{
		watch->revision = lane->revision;
		keep_cursor(waiter, &watch->cursor, &lane->cursor);
	}
	return false;
}

static bool
is_open_to_workers(const Subscription *subscription, int32 number)
{
	if (lane_has_other_consumer(subscription->id, number) || !subscription_share(subscription->name, false))
		return false;
	subscription_unshare(subscription->name);
	return true;
}

static bool
has_work(Waiter *waiter, Watch *watch)
{
	const Subscription *subscription = subscription_require(watch->name, waiter->snapshot);
	int open_leases = -1;

	if (subscription->paused)
		return false;
	if (watch->lanes == NULL || watch->subscription != subscription->id || watch->version != subscription->version)
		begin_watch(waiter, watch, subscription);
	if (subscription->nlanes > 1)
		notice_new_events(waiter, watch, subscription);

	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		LaneWatch *lane = &watch->lanes[number];
		bool expired = false;

		if ((!lane->is_quiet || lane->due_at <= waiter->now) &&
			try_lane(waiter, lane, lane_read(subscription, number, waiter->snapshot), &expired))
		{
			if (subscription->max_leases > 0 && open_leases < 0)
				open_leases = leases_count_open(subscription, waiter->snapshot);
			if (expired || open_leases < subscription->max_leases)
			{
				if (is_open_to_workers(subscription, number))
					return true;

				/* A lock can be let go without any transaction ending. */
				lane->due_at = waiter->now;
			}
		}
		waiter->look_at = Min(waiter->look_at, lane->due_at);
	}
	return false;
}

/* Puts in "ready" the names of those that have work, and returns how many. */
static int
look(Waiter *waiter, Watch *watches, int count, Datum *ready)
{
	uint64 completions = GetLatestSnapshot()->snapXactCompletionCount;
	MemoryContext scratch;
	int nready = 0;

	waiter->now = GetCurrentTimestamp();
	if (completions != 0 && completions == waiter->completions && waiter->now < waiter->look_at)
		return 0;
	waiter->completions = completions;
	waiter->look_at = DT_NOEND;
	scratch = AllocSetContextCreate(waiter->memory, "outbox wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(scratch);

	/* The gate is on the primary. */
	waiter->extent = RecoveryInProgress() ? (LogExtent){position_last(), 0} : log_extent();
	waiter->snapshot = RegisterSnapshot(GetLatestSnapshot());
	for (int i = 0; i < count; i++)
	{
		if (has_work(waiter, &watches[i]))
			ready[nready++] = PointerGetDatum(watches[i].name);
	}
	UnregisterSnapshot(waiter->snapshot);

	MemoryContextSwitchTo(waiter->memory);
	MemoryContextDelete(scratch);
	return nready;
}

/* Waits until some of the subscriptions have work.  It moves their names to the front, and returns how many. */
static int
wait_for_work(Datum *names, int count, int64 timeout)
{
	Waiter waiter = {.memory = CurrentMemoryContext};
	Watch *watches = palloc0(sizeof(Watch) * count);
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz deadline = start + Min(timeout, LONGEST_WAIT);
	bool listens = false;
	int nready;

	for (int i = 0; i < count; i++)
	{
		watches[i].name = check_text(names[i], "a name in subscriptions", MAX_NAME_BYTES);
		access_require(CAP_CONSUME, watches[i].name);
	}
	CommandCounterIncrement();
	while ((nready = look(&waiter, watches, count, names)) == 0)
	{
		TimestampTz now = GetCurrentTimestamp();
		long pause = TimestampDifferenceMilliseconds(start, now) / PAUSE_DIVISOR + SHORTEST_PAUSE_MS;

		if (now >= deadline)
			break;

		/* Listening begins with another look.  A waiter that was woken for nothing sleeps one pause out first. */
		if (!listens && pause > SHORTEST_PAUSE_MS)
		{
			listens = true;
			listen_for(waiter.topics);
			continue;
		}
		listens = is_listening();
		pause_for(Min(Min(pause, LONGEST_PAUSE_MS), TimestampDifferenceMilliseconds(now, deadline)));
		while (TEST_DISABLED("polls") && is_listening() && GetCurrentTimestamp() < deadline)
			pause_for(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline));
	}
	stop_listening();
	return nready;
}

PG_FUNCTION_INFO_V1(outbox_wait);
Datum
outbox_wait(PG_FUNCTION_ARGS)
{
	Datum name = PointerGetDatum(arg_name(fcinfo, 0, "subscription"));

	PG_RETURN_BOOL(wait_for_work(&name, 1, arg_delay(fcinfo, 1, "timeout")) > 0);
}

PG_FUNCTION_INFO_V1(outbox_wait_any);
Datum
outbox_wait_any(PG_FUNCTION_ARGS)
{
	int count;
	Datum *names = arg_array(fcinfo, 0, "subscriptions", &count);
	int64 timeout = arg_delay(fcinfo, 1, "timeout");

	if (count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("subscriptions must not be empty"),
				 errhint("Name at least one subscription.")));
	if (count > MAX_NAMES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("subscriptions has %d names, and the limit is %d", count, MAX_NAMES),
				 errhint("Share the subscriptions among several connections.")));
	count = wait_for_work(names, count, timeout);
	PG_RETURN_ARRAYTYPE_P(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
}
