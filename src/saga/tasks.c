/*
 * tasks.c
 *	  The sagas' share of maintenance.
 */
#include "postgres.h"

#include "core/transaction.h"
#include "saga/barrier.h"
#include "saga/erase.h"
#include "saga/replies.h"
#include "saga/runner.h"
#include "saga/sweep.h"
#include "saga/tasks.h"
#include "utils/timestamp.h"

#define BUSY_PERIOD_MS 50
#define PURGE_PERIOD_MS 10000

static bool
apply_replies(void)
{
	int moves = 0;

	return saga_replies_apply(&moves);
}

static bool
fire_timers(void)
{
	return sweep_continue(QUEUE_TIMEOUTS);
}

static TimestampTz
next_timer(void)
{
	return timers_next_due(QUEUE_TIMEOUTS);
}

static bool
call_functions(void)
{
	return sweep_continue(QUEUE_CALLS);
}

static TimestampTz
next_call(void)
{
	return timers_next_due(QUEUE_CALLS);
}

const MaintenanceTask saga_tasks[] = {
	{.name = "saga replies",
	 .run = apply_replies,
	 .period_ms = BUSY_PERIOD_MS,
	 .kind = WORK_REPLIES,
	 .next_due = saga_replies_next_due},
	{.name = "saga timers",
	 .run = fire_timers,
	 .period_ms = BUSY_PERIOD_MS,
	 .commits = true,
	 .kind = WORK_SAGA_TIMERS,
	 .next_due = next_timer},
	{.name = "saga functions",
	 .run = call_functions,
	 .period_ms = BUSY_PERIOD_MS,
	 .commits = true,
	 .kind = WORK_SAGA_FUNCTIONS,
	 .next_due = next_call},
	{.name = "saga purge", .run = sagas_purge, .period_ms = PURGE_PERIOD_MS},
	{.name = "saga barrier purge", .run = saga_barrier_purge, .period_ms = PURGE_PERIOD_MS},
	{.name = NULL},
};

void
sagas_limit_calls(int per_name)
{
	calls_per_name = per_name;
}

/* A call makes all constraints immediate.  The caller's own are checked first, or a step would be blamed for them. */
static int
call_functions_as_caller(void)
{
	int moves;

	if (next_call() > GetCurrentTimestamp())
		return 0;
	set_all_constraints(false);
	moves = sweep_as_caller(QUEUE_CALLS);
	reset_constraints();
	return moves;
}

int
sagas_run_in_transaction(void)
{
	int moves = 0;
	int moves_before;

	do
	{
		moves_before = moves;
		while (saga_replies_apply(&moves))
			CHECK_FOR_INTERRUPTS();
		moves += sweep_as_caller(QUEUE_TIMEOUTS);
		moves += call_functions_as_caller();
	} while (moves > moves_before);
	return moves;
}
