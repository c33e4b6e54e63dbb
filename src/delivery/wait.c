/*
 * wait.c
 *	  Waiting for work.
 *
 * Publishers tell nobody, so this polls.  A poll reads no table unless some
 * transaction has ended since the last, or something has fallen due.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/transaction.h"
#include "delivery/outlook.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* A sleeping statement holds vacuum back. */
#define LONGEST_WAIT USECS_PER_MINUTE

/* It sleeps for this part of the time that it has waited, up to the longest pause. */
#define PAUSE_DIVISOR 4
#define LONGEST_PAUSE_MS 25

typedef struct Waiter
{
	const text *name;
	int32 subscription;
	Outlook *outlooks;	  /* one for each lane */
	uint64 completions;	  /* how many transactions had ended at the last look */
	TimestampTz look_at;  /* when to look again even so */
	MemoryContext memory; /* of the last look, which holds the outlooks' cursors */
} Waiter;

static LogExtent
extent_for_looking(void)
{
	/* The gate is on the primary. */
	return RecoveryInProgress() ? (LogExtent){position_last(), 0} : log_extent();
}

static bool
look_at_lanes(Waiter *waiter, const Subscription *subscription, Snapshot snapshot)
{
	LogExtent extent = extent_for_looking();
	TimestampTz now = GetCurrentTimestamp();

	for (int32 number = 0; number < subscription->nlanes; number++)
	{
		Lane *lane = lane_read(subscription, number, snapshot);
		Outlook *outlook = &waiter->outlooks[number];
		TimestampTz due = lane_is_leased(lane) ? lane->lease_until : outlook_next_work(outlook, lane, snapshot, extent);

		if (due <= now && !lane_is_locked_by_others(subscription->id, number))
			return true;
		waiter->look_at = Min(waiter->look_at, due);
	}
	return false;
}

static void
carry_outlooks_over(Waiter *waiter, const Subscription *subscription)
{
	Outlook *outlooks = palloc0(sizeof(Outlook) * subscription->nlanes);
	bool same = waiter->outlooks != NULL && waiter->subscription == subscription->id;

	for (int i = 0; same && i < subscription->nlanes; i++)
	{
		outlooks[i] = waiter->outlooks[i];
		outlooks[i].cursor = cursor_copy(&outlooks[i].cursor);
	}
	waiter->outlooks = outlooks;
	waiter->subscription = subscription->id;
}

static bool
has_work(Waiter *waiter)
{
	Snapshot snapshot = GetLatestSnapshot();
	uint64 completions = snapshot->snapXactCompletionCount;
	MemoryContext previous = waiter->memory;
	MemoryContext caller;
	const Subscription *subscription;
	bool found;

	if (completions != 0 && completions == waiter->completions && GetCurrentTimestamp() < waiter->look_at)
		return false;
	waiter->completions = completions;
	waiter->look_at = DT_NOEND;
	waiter->memory = AllocSetContextCreate(CurrentMemoryContext, "outbox wait", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(waiter->memory);

	/* In this order, so that a lane is never newer than the topics. */
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	subscription = subscription_require(waiter->name);
	carry_outlooks_over(waiter, subscription);
	found = !subscription->paused && look_at_lanes(waiter, subscription, snapshot);
	UnregisterSnapshot(snapshot);

	MemoryContextSwitchTo(caller);
	if (previous != NULL)
		MemoryContextDelete(previous);
	return found;
}

PG_FUNCTION_INFO_V1(outbox_wait);
Datum
outbox_wait(PG_FUNCTION_ARGS)
{
	Waiter waiter = {.name = arg_name(fcinfo, 0, "subscription")};
	int64 timeout = arg_delay(fcinfo, 1, "timeout");
	TimestampTz start = GetCurrentTimestamp();
	TimestampTz deadline = start + Min(timeout, LONGEST_WAIT);

	access_require(CAP_CONSUME, waiter.name);
	while (!has_work(&waiter))
	{
		TimestampTz now = GetCurrentTimestamp();
		long pause = Min(TimestampDifferenceMilliseconds(start, now) / PAUSE_DIVISOR + 1, LONGEST_PAUSE_MS);

		if (now >= deadline)
			PG_RETURN_BOOL(false);
		pause_for(Min(pause, TimestampDifferenceMilliseconds(now, deadline)));
	}
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(outbox_open_leases);
Datum
outbox_open_leases(PG_FUNCTION_ARGS)
{
	const text *name = arg_name(fcinfo, 0, "subscription");
	const Subscription *subscription;
	int open = 0;

	access_require(CAP_CONSUME, name);
	subscription = subscription_require(name);
	for (int32 number = 0; number < subscription->nlanes; number++)
		open += lane_is_leased(lane_read(subscription, number, NULL));
	PG_RETURN_INT32(open);
}
