/*
 * sweep.c
 *	  Going through a queue of timers, a short piece at a time.
 *
 * A sweep goes through the timers that were due when it began, in order, and
 * keeps its place from one piece to the next.  So any number of sagas can be
 * busy, and those behind them still move.
 *
 * A full sweep starts at the head of the queue.  That can be slow: the head has
 * every busy saga, and under a long snapshot every timer that has fired since.
 * So most sweeps start about where the last one ended.  Full ones, which find
 * sagas that were busy or committed late, get a fixed share of the time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "core/version.h"
#include "miscadmin.h"
#include "saga/replies.h"
#include "saga/runner.h"
#include "saga/sweep.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#define BATCH 128
#define PIECE_DURATION (USECS_PER_SEC / 50)
#define USUAL_COMMIT_DELAY (USECS_PER_SEC / 10)

/* Full sweeps may spend one part in this many of the time on other things than moves. */
#define FULL_SWEEP_TIME_SHARE 20

typedef struct Sweep
{
	TimerQueue queue;
	bool is_under_way;
	bool is_full;
	bool has_moved;
	bool awaits_replies; /* it left out timers that are due, because earlier replies are unread */
	DueTimer place;
	TimestampTz until;
	int64 overhead; /* microseconds spent on finding timers and on sagas that did not move */

	TimestampTz next_full_at;
	TimestampTz last_full_statement;

	DueTimer batch[BATCH];
	int count;
} Sweep;

static Sweep sweeps[] = {{.queue = QUEUE_TIMEOUTS}, {.queue = QUEUE_CALLS}};

/* Each CALL outbox.maintain() promises to do all that is due, so its first sweep is a full one.  A worker does not. */
static bool
owes_full_sweep(const Sweep *sweep)
{
	return MyBackendType != B_BG_WORKER && sweep->last_full_statement != GetCurrentStatementStartTimestamp();
}

static void
begin_sweep(Sweep *sweep)
{
	TimestampTz now = GetCurrentTimestamp();

	sweep->is_full = now >= sweep->next_full_at || owes_full_sweep(sweep) || sweep->until == DT_NOBEGIN;
	sweep->place = (DueTimer){.due_at = sweep->is_full ? DT_NOBEGIN : sweep->until - USUAL_COMMIT_DELAY};
	sweep->until = now;
	sweep->has_moved = sweep->awaits_replies = false;
	sweep->overhead = 0;
	if (sweep->is_full)
		sweep->last_full_statement = GetCurrentStatementStartTimestamp();
}

static void
find_batch(void *arg)
{
	Sweep *sweep = arg;
	bool begins = !sweep->is_under_way;

	if (begins)
		begin_sweep(sweep);
	sweep->count = timers_due(sweep->queue, &sweep->place, sweep->until, sweep->batch, BATCH);

	/* A command has not timed out while a reply that came before its timer is still unread. */
	if (begins && sweep->count > 0 && sweep->queue == QUEUE_TIMEOUTS && !TEST_DISABLED("saga_replies_first"))
	{
		TimestampTz read_until = saga_replies_read_until();

		sweep->awaits_replies = read_until < sweep->until;
		sweep->until = Min(sweep->until, read_until);
		while (sweep->count > 0 && sweep->batch[sweep->count - 1].due_at > sweep->until)
			sweep->count--;
	}
	sweep->is_under_way = true;
}

/* A run of function steps goes on while the piece lasts. */
static bool
run_until(const Sweep *sweep, const pg_uuid_t *id, TimestampTz deadline)
{
	TimestampTz until = sweep->queue == QUEUE_CALLS ? DT_NOEND : sweep->until;
	MoveOutcome outcome = saga_run(id, sweep->queue, until, RUN_AS_MAINTENANCE);
	bool moved = outcome != MOVE_NONE;

	while (outcome == MOVE_MADE_MORE_DUE && GetCurrentTimestamp() < deadline)
		outcome = saga_run(id, sweep->queue, until, RUN_AS_MAINTENANCE);
	return moved;
}

/* False if the time ran out first. */
static bool
run_batch(Sweep *sweep)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "outbox saga move", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz deadline = now + PIECE_DURATION;
	int done = 0;

	for (; done < sweep->count && now < deadline; done++)
	{
		TimestampTz began = now;
		bool moved;

		CHECK_FOR_INTERRUPTS();
		sweep->place = sweep->batch[done];
		moved = run_until(sweep, &sweep->place.saga_id, deadline);
		MemoryContextReset(memory);
		now = GetCurrentTimestamp();
		sweep->has_moved |= moved;
		sweep->overhead += moved ? 0 : now - began;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return done == sweep->count;
}

bool
sweep_continue(TimerQueue queue)
{
	Sweep *sweep = &sweeps[queue];
	TimestampTz began = GetCurrentTimestamp();
	ErrorData *error = try_transaction(find_batch, sweep);

	if (error != NULL)
	{
		/* It is no fault that the extension was dropped. */
		if (extension_is_updated())
			ereport(WARNING,
					(errcode(error->sqlerrcode),
					 errmsg("outbox could not look for sagas that are due: %s", error->message),
					 errhint("It will try again.")));
		return false;
	}
	sweep->overhead += GetCurrentTimestamp() - began;
	if (sweep->count > 0 && (!run_batch(sweep) || sweep->count == BATCH))
		return true;

	sweep->is_under_way = false;
	if (sweep->is_full)
		sweep->next_full_at = GetCurrentTimestamp() + sweep->overhead * FULL_SWEEP_TIME_SHARE;
	return sweep->has_moved || owes_full_sweep(sweep) || (sweep->awaits_replies && saga_replies_are_being_read());
}

int
sweep_as_caller(TimerQueue queue)
{
	TimestampTz until = GetCurrentTimestamp();
	DueTimer timer = {.due_at = DT_NOBEGIN};
	DueTimer next;
	int moves = 0;

	while (timers_due(queue, &timer, until, &next, 1) == 1)
	{
		CHECK_FOR_INTERRUPTS();
		timer = next;
		moves += saga_run(&timer.saga_id, queue, until, RUN_AS_CALLER) != MOVE_NONE;
	}
	return moves;
}
