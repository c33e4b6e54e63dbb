/*
 * maintain.c
 *	  Running each part's maintenance steps as they fall due.
 *
 * The steps take turns, each with one bounded piece of work in a transaction of
 * its own, so a step with a long backlog delays the others by one piece at most.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/extension.h"
#include "commands/tasks.h"
#include "core/access.h"
#include "core/args.h"
#include "core/task.h"
#include "core/transaction.h"
#include "delivery/tasks.h"
#include "idempotency/tasks.h"
#include "maintenance/maintain.h"
#include "maintenance/status.h"
#include "portability/instr_time.h"
#include "saga/tasks.h"
#include "tcc/tasks.h"
#include "twophase/tasks.h"
#include "utils/memutils.h"

/* A line for each part.  Those that somebody is waiting for come first. */
static const MaintenanceTask *const parts[] = {
	saga_tasks,
	commands_tasks,
	tcc_tasks,
	twophase_tasks,
	delivery_tasks,
	idempotency_tasks,
	status_steps,
};

/* The bounds on a call without a duration. */
#define ROUND_TURNS 1000
#define ROUND_MS 30000

#define FIRST_RETRY_MS 250
#define LAST_RETRY_MS 16000

typedef struct ScheduledStep
{
	const MaintenanceTask *step;
	int64 due_ms;
	bool more;
	int retry_ms;	  /* zero unless its last turn failed */
	bool known_good;  /* no failure of it is on record */
	int64 checked_ms; /* when that was last made sure */
	ErrorData *error; /* of this turn */
} ScheduledStep;

struct Schedule
{
	List *steps;
	MemoryContext turn_memory;
	bool extension_dropped;
};

int64
monotonic_ms(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MILLISEC(now);
}

Oid
extension_oid(void)
{
	return get_extension_oid("outbox", true);
}

Schedule *
schedule_create(void)
{
	Schedule *schedule = palloc0(sizeof(Schedule));

	schedule->turn_memory = AllocSetContextCreate(CurrentMemoryContext, "outbox maintenance step", ALLOCSET_DEFAULT_SIZES);
	for (size_t part = 0; part < lengthof(parts); part++)
	{
		for (const MaintenanceTask *step = parts[part]; step->name != NULL; step++)
		{
			ScheduledStep *scheduled = palloc0(sizeof(ScheduledStep));

			scheduled->step = step;
			schedule->steps = lappend(schedule->steps, scheduled);
		}
	}
	return schedule;
}

static void
run_step(void *arg)
{
	ScheduledStep *scheduled = arg;

	scheduled->more = scheduled->step->run();
}

static void
record_outcome(void *arg)
{
	ScheduledStep *scheduled = arg;

	if (scheduled->error != NULL)
		status_record_failure(scheduled->step->name, scheduled->error);
	else
		status_clear_failure(scheduled->step->name);
}

static void
step_succeeded(ScheduledStep *scheduled)
{
	int64 now = monotonic_ms();

	scheduled->retry_ms = 0;
	scheduled->due_ms = scheduled->more ? now : now + scheduled->step->period_ms;

	/* Another backend may have recorded a failure, and be gone. */
	if (!scheduled->known_good || now - scheduled->checked_ms >= HEARTBEAT_MS)
	{
		scheduled->known_good = try_transaction(record_outcome, scheduled) == NULL;
		scheduled->checked_ms = now;
	}
}

static void
step_failed(ScheduledStep *scheduled)
{
	const ErrorData *error = scheduled->error;

	ereport(WARNING,
			(errcode(error->sqlerrcode),
			 errmsg("outbox maintenance step \"%s\" failed: %s", scheduled->step->name, error->message),
			 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
			 errhint("The other steps go on, and this one will be tried again.")));
	scheduled->more = false;
	scheduled->known_good = false;
	scheduled->retry_ms = Min(Max(scheduled->retry_ms * 2, FIRST_RETRY_MS), LAST_RETRY_MS);
	scheduled->due_ms = monotonic_ms() + scheduled->retry_ms;
	(void) try_transaction(record_outcome, scheduled);
}

static void
take_turn(Schedule *schedule, ScheduledStep *scheduled)
{
	MemoryContext caller = MemoryContextSwitchTo(schedule->turn_memory);

	if (scheduled->step->commits)
	{
		run_step(scheduled);
		scheduled->error = NULL;
		procedure_commit();
	}
	else
		scheduled->error = try_transaction(run_step, scheduled);

	if (scheduled->error == NULL)
		step_succeeded(scheduled);
	else if (OidIsValid(extension_oid()))
		step_failed(scheduled);
	else
		schedule->extension_dropped = true;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(schedule->turn_memory);
}

/* Gives each due step one turn.  True if one has more to do at once. */
static bool
schedule_run(Schedule *schedule)
{
	bool more = false;
	ListCell *cell;

	foreach(cell, schedule->steps)
	{
		ScheduledStep *scheduled = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (scheduled->due_ms > monotonic_ms())
			continue;
		take_turn(schedule, scheduled);
		if (schedule->extension_dropped)
			return false;
		more |= scheduled->more;
	}
	return more;
}

/* Milliseconds until a step is due. */
static long
schedule_delay(const Schedule *schedule)
{
	int64 now = monotonic_ms();
	int64 due = now + HEARTBEAT_MS;
	ListCell *cell;

	foreach(cell, schedule->steps)
		due = Min(due, ((const ScheduledStep *) lfirst(cell))->due_ms);
	return (long) Max(due - now, 0);
}

static void
run_one_round(Schedule *schedule)
{
	int64 deadline = monotonic_ms() + ROUND_MS;
	int turns = 1;

	while (schedule_run(schedule) && turns < ROUND_TURNS && monotonic_ms() < deadline)
		turns++;
}

bool
schedule_run_for(Schedule *schedule, int64 milliseconds)
{
	int64 deadline = monotonic_ms() + milliseconds;

	for (;;)
	{
		bool more = schedule_run(schedule);
		int64 left = deadline - monotonic_ms();
		long delay = schedule_delay(schedule);

		if (left <= 0 || schedule->extension_dropped)
			return more;
		if (delay > 0)
		{
			pause_for((long) Min(delay, left));

			/* A step's transaction, and so its now(), must not date from before the pause. */
			procedure_commit();
		}
	}
}

PG_FUNCTION_INFO_V1(outbox_maintain);
Datum
outbox_maintain(PG_FUNCTION_ARGS)
{
	int64 duration = arg_delay(fcinfo, 0, "duration");

	access_require(CAP_ADMIN, NULL);
	procedure_begin(fcinfo, "maintain");
	if (duration == 0)
		run_one_round(schedule_create());
	else
		(void) schedule_run_for(schedule_create(), (duration + 999) / 1000 + 1);
	procedure_end();
	PG_RETURN_VOID();
}
