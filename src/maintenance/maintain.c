/*
 * maintain.c
 *	  CALL outbox.maintain(): maintenance in the caller's own session.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/transaction.h"
#include "maintenance/schedule.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

/* The bounds on a call without a duration. */
#define MAX_ROUNDS 1000
#define MAX_CALL_MS 30000

/* How often a call with a duration looks whether the database is still a subscriber. */
#define OBSTACLE_PAUSE_MS 1000

/* Open while a call runs. */
static MailboxId mailbox = NO_MAILBOX;

static void
run_what_is_due(Schedule *schedule)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MAX_CALL_MS);
	int rounds = 1;

	while (schedule_run_round(schedule) && rounds < MAX_ROUNDS && GetCurrentTimestamp() < deadline)
		rounds++;
}

/* Sleeps until a round is due, but until "earliest" at least and "deadline" at most.  False if it did not sleep. */
static bool
await_round(Schedule *schedule, TimestampTz earliest, TimestampTz deadline)
{
	for (bool slept = false;; slept = true)
	{
		TimestampTz next = schedule_next_round(schedule);
		TimestampTz now = GetCurrentTimestamp();

		next = Min(Max(next, earliest), deadline);
		if (next <= now)
			return slept;
		pause_for(TimestampDifferenceMilliseconds(now, next));
	}
}

static void
run_until(Schedule *schedule, TimestampTz deadline)
{
	do
	{
		TimestampTz earliest = DUE_NOW;

		(void) schedule_run_round(schedule);
		if (schedule->obstacle == OBSTACLE_NO_EXTENSION)
			return;
		if (schedule->obstacle != OBSTACLE_NONE)
		{
			procedure_commit();
			earliest = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), OBSTACLE_PAUSE_MS);
		}

		/* A task's transaction, and so its now(), must not date from before the pause. */
		if (await_round(schedule, earliest, deadline))
			procedure_commit();
	} while (GetCurrentTimestamp() < deadline);
}

static void
close_mailbox(int code, Datum arg)
{
	(void) mailbox_close(mailbox);
	mailbox = NO_MAILBOX;
}

/* PG_ENSURE_ERROR_CLEANUP will not do: it fails if a task registers an exit callback of its own. */
static void
open_mailbox(void)
{
	static bool closes_at_exit = false;

	if (!closes_at_exit)
		before_shmem_exit(close_mailbox, (Datum) 0);
	closes_at_exit = true;
	mailbox = mailbox_open(MyDatabaseId, false);
	(void) mailbox_listen(mailbox);
}

PG_FUNCTION_INFO_V1(outbox_maintain);
Datum
outbox_maintain(PG_FUNCTION_ARGS)
{
	int64 duration = arg_delay(fcinfo, 0, "duration");

	access_require(CAP_ADMIN, NULL);
	procedure_begin(fcinfo, "maintain");
	open_mailbox();
	PG_TRY();
	{
		Schedule *schedule = schedule_create((ScheduleOptions){.mailbox = mailbox});

		if (duration == 0)
			run_what_is_due(schedule);
		else
			run_until(schedule, GetCurrentTimestamp() + duration);
	}
	PG_FINALLY();
	{
		close_mailbox(0, (Datum) 0);
	}
	PG_END_TRY();
	procedure_end();
	PG_RETURN_VOID();
}
