/*
 * tasks.c
 *	  Two-phase commit's share of maintenance.
 *
 * A job at a participant outlives the run of the task that began it.  Each run
 * moves the jobs on for a few milliseconds, so a participant that hangs delays
 * the other tasks by that much, and the other participants not at all.
 */
#include "postgres.h"

#include "commands/finished.h"
#include "core/durability.h"
#include "core/sql.h"
#include "twophase/resolver.h"
#include "twophase/tasks.h"
#include "twophase/twophase.h"
#include "utils/memutils.h"

#define SLICE_MS 10
#define LOOK_PERIOD_MS 200
#define SWEEP_PERIOD_MS 10000
#define SWEEP_EARLY_MS 2000 /* a polled task may be run a little early */
#define BRANCHES_PER_JOB 200

/* A branch that may have prepared late is kept until its participant answers. */
#define SELECT_PURGEABLE \
	SELECT_FINISHED("outcome <> 'absent' OR (participant, enlisted_by) NOT IN" \
					" (SELECT participant, enlisted_by FROM outbox.participant_failure)")

/* What this backend is doing about a participant.  It is not stored, so that an idle task writes nothing. */
typedef struct Watch
{
	Participant participant;
	TimestampTz swept_at;
	Job *job;
} Watch;

static List *watches = NIL;

/* Zero between purges. */
static TimestampTz purge_began_at = 0;

static Watch *
watch_for(const Participant *participant)
{
	MemoryContext caller;
	ListCell *cell;
	Watch *watch;

	foreach(cell, watches)
	{
		watch = lfirst(cell);
		if (participant_equal(&watch->participant, participant))
			return watch;
	}
	caller = MemoryContextSwitchTo(TopMemoryContext);
	watch = palloc0(sizeof(Watch));
	watch->participant = (Participant){pstrdup(participant->server), pstrdup(participant->role)};
	watches = lappend(watches, watch);
	MemoryContextSwitchTo(caller);
	return watch;
}

static List *
jobs_under_way(void)
{
	List *jobs = NIL;
	ListCell *cell;

	foreach(cell, watches)
	{
		if (((Watch *) lfirst(cell))->job != NULL)
			jobs = lappend(jobs, ((Watch *) lfirst(cell))->job);
	}
	return jobs;
}

static bool
is_failing(const KnownParticipant *known)
{
	return known->retry_at != DT_NOBEGIN;
}

/* A sweep also tells whether a failing participant is back, when there is no other work for it. */
static TimestampTz
next_sweep(const Watch *watch, const KnownParticipant *known, TimestampTz now)
{
	if (is_failing(known))
		return known->due_at > now ? now : DT_NOEND;
	if (watch->swept_at < purge_began_at)
		return now;
	return TimestampTzPlusMilliseconds(watch->swept_at, (int64) SWEEP_PERIOD_MS - SWEEP_EARLY_MS);
}

/* A regular sweep is polled for, like a purge.  If it counted as work, a retained record would keep the worker. */
static TimestampTz
next_job(void)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz first = links_next_close();
	List *participants;
	ListCell *cell;

	if (jobs_under_way() != NIL)
		return now;
	participants = resolver_participants();
	foreach(cell, participants)
	{
		const KnownParticipant *known = lfirst(cell);
		TimestampTz sweep_at = next_sweep(watch_for(&known->participant), known, now);
		TimestampTz work_at = sweep_at <= now ? Min(known->due_at, sweep_at) : known->due_at;

		first = Min(first, Max(known->retry_at, work_at));
	}
	return first;
}

static void
start_jobs(void)
{
	List *participants = resolver_participants();
	TimestampTz now = GetCurrentTimestamp();
	List *jobs = NIL;
	bool applies_decisions = false;
	ListCell *cell;

	foreach(cell, participants)
	{
		const KnownParticipant *known = lfirst(cell);
		Watch *watch = watch_for(&known->participant);
		Job *job = NULL;

		if (watch->job != NULL || known->retry_at > now)
			continue;
		if (next_sweep(watch, known, now) <= now)
			job = resolver_sweep(&known->participant);
		else if (known->due_at <= now)
			job = resolver_job_at(&known->participant, now, BRANCHES_PER_JOB);
		if (job != NULL)
		{
			jobs = lappend(jobs, job);
			applies_decisions |= job->branches != NIL;
		}
	}

	/* If this is cancelled, the jobs go with the task's memory. */
	if (applies_decisions)
		durability_barrier();
	foreach(cell, jobs)
	{
		Job *job = lfirst(cell);

		watch_for(&job->participant)->job = job;
		MemoryContextSetParent(job->memory, TopMemoryContext);
	}
}

static bool
resolve_branches(void)
{
	static TimestampTz looked_at = 0;
	List *jobs;
	Job *done;
	Watch *watch;

	if (jobs_under_way() == NIL || TimestampDifferenceExceeds(looked_at, GetCurrentTimestamp(), LOOK_PERIOD_MS))
	{
		links_close_idle();
		start_jobs();
		looked_at = GetCurrentTimestamp();
	}
	jobs = jobs_under_way();
	done = jobs_await(jobs, SLICE_MS);
	if (done == NULL)
		return jobs != NIL;

	watch = watch_for(&done->participant);
	watch->job = NULL;
	MemoryContextSetParent(done->memory, CurrentMemoryContext);
	looked_at = 0;
	resolver_record(done);
	if (done->pattern != NULL && done->failure == NULL)
		watch->swept_at = done->started_at;
	return true;
}

static bool
sweeps_are_awaited(void)
{
	List *participants = resolver_participants();
	ListCell *cell;

	foreach(cell, participants)
	{
		const KnownParticipant *known = lfirst(cell);

		if (!is_failing(known) && watch_for(&known->participant)->swept_at < purge_began_at)
			return true;
	}
	return false;
}

/*
 * An abort is the only warrant for rolling back a late prepare, so every
 * participant is swept once more before anything is purged.
 */
static bool
purge_finished(void)
{
	if (purge_began_at == 0)
	{
		TimestampTz now = GetCurrentTimestamp();

		resolver_forget_retired();
		if (global_find_finished(&twophase_protocol, SELECT_PURGEABLE, now)->count == 0)
			return false;
		purge_began_at = now;
	}
	if (sweeps_are_awaited())
		(void) resolve_branches();
	else if (!global_delete_finished(global_find_finished(&twophase_protocol, SELECT_PURGEABLE, purge_began_at)))
		purge_began_at = 0;
	return purge_began_at != 0;
}

const MaintenanceTask twophase_tasks[] = {
	{.name = "2pc branches",
	 .run = resolve_branches,
	 .period_ms = LOOK_PERIOD_MS,
	 .kind = WORK_GLOBAL,
	 .next_due = next_job},
	{.name = "2pc sweeps", .run = resolve_branches, .period_ms = SWEEP_PERIOD_MS},
	{.name = "2pc purge", .run = purge_finished, .period_ms = GLOBAL_PURGE_PERIOD_MS},
	{.name = NULL},
};
