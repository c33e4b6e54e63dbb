/*
 * schedule.c
 *	  Running each part's maintenance tasks as they fall due.
 *
 * In a round, each task that is due does one bounded piece of work, in a
 * transaction of its own.  So a long backlog delays the other tasks by one piece
 * at most, and a task that fails stops no other.
 */
#include "postgres.h"

#include "cluster/tasks.h"
#include "commands/tasks.h"
#include "core/backoff.h"
#include "core/compat.h"
#include "core/transaction.h"
#include "delivery/tasks.h"
#include "idempotency/tasks.h"
#include "maintenance/schedule.h"
#include "maintenance/status.h"
#include "maintenance/wake.h"
#include "saga/tasks.h"
#include "tcc/tasks.h"
#include "twophase/tasks.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* A line for each part.  Those that somebody is waiting for come first. */
static const MaintenanceTask *const parts[] = {
	prepared_tasks, /* before the tasks that it wakes, so that none misses a commit between the two looks */
	saga_tasks,
	commands_tasks,
	tcc_tasks,
	twophase_tasks,
	delivery_tasks,
	idempotency_tasks,
	cluster_tasks,
	status_tasks,
};

/* Even a task that expects no work is run this often, in case its rows were changed by hand. */
#define LONGEST_PAUSE_MS 60000

#define FIRST_RETRY_MS 250
#define LAST_RETRY_MS 16000

/* In a process that runs both, functions of sagas give way to a backlog of replies and timeouts for this long. */
#define FUNCTIONS_YIELD_MS 200

/* A step worker that keeps dying is started no more often than this. */
#define RESUME_PAUSE_MS 50

typedef struct ScheduledTask
{
	const MaintenanceTask *task;
	Schedule *schedule;
	TimestampTz ran_at;	   /* when its last piece ended */
	TimestampTz work_at;   /* when it is known to have work, or DT_NOEND */
	TimestampTz poll_at;   /* when to run it even so */
	TimestampTz retry_at;  /* after a failure, it does not run before this */
	int failures;		   /* in a row */
	TimestampTz looked_at; /* when it last looked for a recorded failure */
	bool has_more;		   /* what its last piece said */
	bool failure_is_recorded;
	bool is_delegated;
	ErrorData *error; /* of the piece that has just run */
} ScheduledTask;

static bool
runs_functions(const ScheduledTask *scheduled)
{
	return scheduled->task->kind == WORK_SAGA_FUNCTIONS;
}

Schedule *
schedule_create(ScheduleOptions options)
{
	Schedule *schedule = palloc0(sizeof(Schedule));

	schedule->options = options;
	schedule->task_memory = AllocSetContextCreate(CurrentMemoryContext, "outbox task", ALLOCSET_DEFAULT_SIZES);
	for (size_t part = 0; part < lengthof(parts); part++)
	{
		for (const MaintenanceTask *task = parts[part]; task->name != NULL; task++)
		{
			ScheduledTask *scheduled;

			/* Whoever looks for functions too early, between PREPARE and its commit, must itself watch for that. */
			if (options.functions_only && task->kind != WORK_SAGA_FUNCTIONS && task->kind != WORK_PREPARED)
				continue;
			scheduled = palloc(sizeof(ScheduledTask));
			*scheduled = (ScheduledTask){.task = task, .schedule = schedule, .work_at = DUE_NOW};
			schedule->tasks = lappend(schedule->tasks, scheduled);
		}
	}
	return schedule;
}

static TimestampTz
due_at(const ScheduledTask *scheduled)
{
	if (scheduled->is_delegated)
		return DT_NOEND;
	return Max(Min(scheduled->work_at, scheduled->poll_at), scheduled->retry_at);
}

/* A purge runs a little early if the process is awake anyway, which keeps the purges of an idle database together. */
static bool
is_due(const ScheduledTask *scheduled, TimestampTz now)
{
	if (scheduled->task->next_due == NULL && scheduled->failures == 0)
		now = TimestampTzPlusMilliseconds(now, scheduled->task->period_ms / 10);
	return due_at(scheduled) <= now;
}

static void
read_mail(Schedule *schedule)
{
	Mail mail = mailbox_take(schedule->options.mailbox);
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	schedule->asked_to_leave = mail.leave;
	foreach(cell, schedule->tasks)
	{
		ScheduledTask *scheduled = lfirst(cell);
		WorkKind kind = scheduled->task->kind;

		if (mail.due[kind] != DT_NOEND)
			schedule->woken_at = now;
		if (kind != WORK_ROUTINE)
			scheduled->work_at = Min(scheduled->work_at, mail.due[kind]);

		/* The clock was set back. */
		if (scheduled->ran_at > now)
			scheduled->ran_at = scheduled->poll_at = scheduled->retry_at = 0;
	}
}

static void
find_obstacle(void *arg)
{
	Schedule *schedule = arg;

	schedule->obstacle = obstacle_find(schedule->options.for_worker);
}

/* Finds out when the task is next due, and whether some process has recorded a failure of it. */
static void
look_ahead(void *arg)
{
	ScheduledTask *scheduled = arg;
	TimestampTz now = GetCurrentTimestamp();

	if (scheduled->has_more)
		scheduled->work_at = now;
	else
		scheduled->work_at = scheduled->task->next_due != NULL ? scheduled->task->next_due() : DT_NOEND;
	if (TimestampDifferenceExceeds(scheduled->looked_at, now, LONGEST_PAUSE_MS))
	{
		scheduled->failure_is_recorded = status_has_failure(scheduled->task->name);
		scheduled->looked_at = now;
	}
}

static void
run_piece(void *arg)
{
	ScheduledTask *scheduled = arg;

	scheduled->has_more = scheduled->task->run();
	if (!scheduled->task->commits)
		look_ahead(scheduled);
}

/* Runs a piece of the task, or has another process do that.  Returns the error, if there was one. */
static ErrorData *
run_or_delegate(ScheduledTask *scheduled)
{
	bool (*delegate)(void) = scheduled->schedule->options.delegate_functions;

	if (runs_functions(scheduled) && delegate != NULL)
	{
		ErrorData *error = try_transaction(look_ahead, scheduled);

		if (error != NULL || scheduled->work_at > GetCurrentTimestamp())
			return error;
		scheduled->is_delegated = delegate();
		if (scheduled->is_delegated)
			return NULL;
	}
	if (!scheduled->task->commits)
		return try_transaction(run_piece, scheduled);
	run_piece(scheduled);
	return try_transaction(look_ahead, scheduled);
}

static void
record_outcome(void *arg)
{
	ScheduledTask *scheduled = arg;

	if (scheduled->error != NULL)
		status_record_failure(scheduled->task->name, scheduled->error);
	else
		status_clear_failure(scheduled->task->name);
}

static void
task_succeeded(ScheduledTask *scheduled, TimestampTz began_at)
{
	const MaintenanceTask *task = scheduled->task;
	TimestampTz after_period = TimestampTzPlusMilliseconds(scheduled->ran_at, task->period_ms);
	bool is_polled = task->next_due == NULL || scheduled->schedule->options.mailbox == NO_MAILBOX;

	scheduled->failures = 0;
	scheduled->poll_at = is_polled ? after_period : TimestampTzPlusMilliseconds(scheduled->ran_at, LONGEST_PAUSE_MS);

	/* This work was due already and the task left it, so running it again at once would only spin. */
	if (scheduled->work_at <= began_at && !scheduled->has_more)
		scheduled->work_at = after_period;

	if (scheduled->failure_is_recorded)
		scheduled->failure_is_recorded = try_transaction(record_outcome, scheduled) != NULL;
}

static void
task_failed(ScheduledTask *scheduled)
{
	const ErrorData *error = scheduled->error;

	ereport(WARNING,
			(errcode(error->sqlerrcode),
			 errmsg("outbox maintenance task \"%s\" failed: %s", scheduled->task->name, error->message),
			 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
			 errhint("The other tasks go on, and this one will be tried again.")));
	scheduled->has_more = false;
	scheduled->failures++;
	scheduled->retry_at = TimestampTzPlusMilliseconds(
		scheduled->ran_at, backoff_delay(FIRST_RETRY_MS, LAST_RETRY_MS, scheduled->failures));
	scheduled->work_at = scheduled->retry_at;
	scheduled->failure_is_recorded = true;
	(void) try_transaction(record_outcome, scheduled);
}

static void
run_task(Schedule *schedule, ScheduledTask *scheduled)
{
	MemoryContext caller = MemoryContextSwitchTo(schedule->task_memory);
	TimestampTz began_at = GetCurrentTimestamp();

	limit_lock_waits();
	scheduled->has_more = false;
	scheduled->error = try_in_subtransaction(find_obstacle, schedule);
	if (schedule->obstacle == OBSTACLE_NONE)
	{
		if (scheduled->error == NULL)
			scheduled->error = run_or_delegate(scheduled);
		scheduled->ran_at = GetCurrentTimestamp();
		if (scheduled->error == NULL)
			task_succeeded(scheduled, began_at);
		else if (extension_exists())
			task_failed(scheduled);
		else
			schedule->obstacle = OBSTACLE_NO_EXTENSION;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(schedule->task_memory);
}

/* Whether a task that somebody is waiting for, other than the functions of sagas, has more to do. */
static bool
has_urgent_backlog(const Schedule *schedule)
{
	ListCell *cell;

	foreach(cell, schedule->tasks)
	{
		const ScheduledTask *scheduled = lfirst(cell);

		if (scheduled->has_more && scheduled->task->kind != WORK_ROUTINE && !runs_functions(scheduled))
			return true;
	}
	return false;
}

/* A failing task does not count, or it could keep a call without a duration going. */
static bool
has_work_now(const Schedule *schedule)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	foreach(cell, schedule->tasks)
	{
		const ScheduledTask *scheduled = lfirst(cell);

		if (scheduled->failures == 0 && scheduled->work_at <= now && due_at(scheduled) <= now)
			return true;
	}
	return false;
}

bool
schedule_run_round(Schedule *schedule)
{
	ListCell *cell;

	schedule->obstacle = OBSTACLE_NONE;
	read_mail(schedule);
	foreach(cell, schedule->tasks)
	{
		ScheduledTask *scheduled = lfirst(cell);
		TimestampTz now = GetCurrentTimestamp();

		CHECK_FOR_INTERRUPTS();
		if (!is_due(scheduled, now))
			continue;
		if (runs_functions(scheduled) && has_urgent_backlog(schedule) &&
			!TimestampDifferenceExceeds(scheduled->ran_at, now, FUNCTIONS_YIELD_MS))
			continue;
		run_task(schedule, scheduled);
		if (schedule->obstacle != OBSTACLE_NONE)
			return false;
	}
	read_mail(schedule);
	return has_work_now(schedule);
}

TimestampTz
schedule_next_round(Schedule *schedule)
{
	TimestampTz earliest = DT_NOEND;
	ListCell *cell;

	read_mail(schedule);
	foreach(cell, schedule->tasks)
		earliest = Min(earliest, due_at(lfirst(cell)));
	return earliest;
}

TimestampTz
schedule_next_work(const Schedule *schedule)
{
	TimestampTz earliest = DT_NOEND;
	ListCell *cell;

	foreach(cell, schedule->tasks)
	{
		const ScheduledTask *scheduled = lfirst(cell);

		if (schedule->options.functions_only ? runs_functions(scheduled) : !scheduled->is_delegated)
			earliest = Min(earliest, Max(scheduled->work_at, scheduled->retry_at));
	}
	return earliest;
}

void
schedule_resume_functions(Schedule *schedule)
{
	ListCell *cell;

	foreach(cell, schedule->tasks)
	{
		ScheduledTask *scheduled = lfirst(cell);

		if (scheduled->is_delegated)
		{
			scheduled->is_delegated = false;
			scheduled->work_at = DUE_NOW;
			scheduled->retry_at = TimestampTzPlusMilliseconds(scheduled->ran_at, RESUME_PAUSE_MS);
		}
	}
}
