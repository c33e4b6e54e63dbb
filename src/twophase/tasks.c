/*
 * tasks.c
 *	  The coordinator's share of maintenance.
 *
 * A visit to a participant outlives the turn that began it.  Each turn moves
 * the visits on for a few milliseconds, so a participant that hangs delays the
 * other steps by that much, and the other participants not at all.
 */
#include "postgres.h"

#include "core/durability.h"
#include "core/sql.h"
#include "core/testing.h"
#include "tcc/barrier.h"
#include "commands/coordinator.h"
#include "twophase/resolver.h"
#include "twophase/tasks.h"
#include "tcc/tcc.h"
#include "idempotency/retention.h"
#include "utils/memutils.h"

#define SLICE_MS 10
#define LOOK_PERIOD_MS 200
#define SWEEP_PERIOD_MS 10000

#define RETENTION_SCOPE "outbox.global"
#define PURGE_BATCH "200"

/* A mixed outcome stays until it is closed, and a branch that may have prepared late until its participant answers. */
#define FROM_PURGEABLE \
	" FROM outbox.global_transaction g WHERE decided_at < $1" \
	" AND (SELECT bool_and(finished_at IS NOT NULL AND finished_at < $1 AND NOT mixed AND (outcome <> 'absent'" \
	"   OR (participant, enlisted_by) NOT IN (SELECT participant, enlisted_by FROM outbox.participant_failure)))" \
	"  FROM outbox.global_branch WHERE global_id = g.id) IS NOT FALSE" \
	" ORDER BY decided_at"

/* What this backend is doing about a participant.  It is not stored, so that an idle step writes nothing. */
typedef struct Watch
{
	Participant participant;
	TimestampTz swept_at;
	Visit *visit;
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
visits_under_way(void)
{
	List *visits = NIL;
	ListCell *cell;

	foreach(cell, watches)
	{
		if (((Watch *) lfirst(cell))->visit != NULL)
			visits = lappend(visits, ((Watch *) lfirst(cell))->visit);
	}
	return visits;
}

/* A sweep also tells whether a failing participant is back, when there is no other work for it. */
static bool
sweep_is_due(const Watch *watch, const KnownParticipant *known)
{
	if (known->failing)
		return !known->has_due_branches;
	return watch->swept_at < purge_began_at || TimestampDifferenceExceeds(watch->swept_at, GetCurrentTimestamp(), SWEEP_PERIOD_MS);
}

static void
start_visits(void)
{
	List *visits = NIL;
	bool applies_decisions = false;
	ListCell *cell;

	foreach(cell, resolver_participants())
	{
		const KnownParticipant *known = lfirst(cell);
		Watch *watch = watch_for(&known->participant);
		Visit *visit = NULL;

		if (watch->visit != NULL || known->backing_off)
			continue;
		if (sweep_is_due(watch, known))
			visit = resolver_sweep(&known->participant, true);
		else if (known->has_due_branches)
			visit = resolver_visit_to(&known->participant, true);
		if (visit != NULL)
		{
			visits = lappend(visits, visit);
			applies_decisions |= visit->tasks != NIL;
		}
	}

	/* If this is cancelled, the visits go with the turn's memory. */
	if (applies_decisions)
		durability_barrier();
	foreach(cell, visits)
	{
		Visit *visit = lfirst(cell);

		watch_for(&visit->participant)->visit = visit;
		MemoryContextSetParent(visit->memory, TopMemoryContext);
	}
}

static bool
resolve_branches(void)
{
	static TimestampTz looked_at = 0;
	List *visits;
	Visit *done;
	Watch *watch;

	if (visits_under_way() == NIL || TimestampDifferenceExceeds(looked_at, GetCurrentTimestamp(), LOOK_PERIOD_MS))
	{
		links_close_idle();
		start_visits();
		looked_at = GetCurrentTimestamp();
	}
	visits = visits_under_way();
	done = visits_await(visits, TEST_DISABLED("global_slices") ? INT_MAX : SLICE_MS);
	if (done == NULL)
		return visits != NIL;

	watch = watch_for(&done->participant);
	watch->visit = NULL;
	MemoryContextSetParent(done->memory, CurrentMemoryContext);
	looked_at = 0;
	resolver_record(done, true);
	if (done->pattern != NULL && done->failure == NULL)
		watch->swept_at = done->started_at;
	return true;
}

static bool
abort_expired_2pc(void)
{
	return global_abort_expired(PROTOCOL_2PC, NULL);
}

static bool
abort_expired_tcc(void)
{
	return global_abort_expired(PROTOCOL_TCC, NULL);
}

static bool
resend_commands(void)
{
	return tcc_resend(NULL);
}

static bool
sweeps_are_awaited(void)
{
	List *participants = resolver_participants();
	ListCell *cell;

	foreach(cell, participants)
	{
		const KnownParticipant *known = lfirst(cell);

		if (!known->failing && watch_for(&known->participant)->swept_at < purge_began_at)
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
	int64 retention = retention_of(cstring_to_text(RETENTION_SCOPE));

	if (purge_began_at == 0)
	{
		TimestampTz now = GetCurrentTimestamp();

		resolver_forget_retired();
		if (sql_run("SELECT id" FROM_PURGEABLE " LIMIT 1", SQL_TIME(now - retention))->count == 0)
			return false;
		purge_began_at = now;
	}
	if (!TEST_DISABLED("global_last_sweep") && sweeps_are_awaited())
		(void) resolve_branches();
	else if (sql_run("WITH old AS (SELECT id" FROM_PURGEABLE " LIMIT " PURGE_BATCH " FOR UPDATE SKIP LOCKED),"
					 " branches AS (DELETE FROM outbox.global_branch WHERE global_id = ANY (ARRAY(SELECT id FROM old)))"
					 " DELETE FROM outbox.global_transaction WHERE id = ANY (ARRAY(SELECT id FROM old))",
					 SQL_TIME(purge_began_at - retention))
				 ->count == 0)
		purge_began_at = 0;
	return purge_began_at != 0;
}

const MaintenanceTask global_tasks[] = {
	{.name = "2pc timeouts", .run = abort_expired_2pc, .period_ms = 200},
	{.name = "tcc timeouts", .run = abort_expired_tcc, .period_ms = 200},
	{.name = "tcc replies", .run = tcc_apply_replies, .period_ms = 50},
	{.name = "tcc commands", .run = resend_commands, .period_ms = 200},
	{.name = "2pc branches", .run = resolve_branches, .period_ms = LOOK_PERIOD_MS},
	{.name = "global purge", .run = purge_finished, .period_ms = 20000},
	{.name = "tcc barrier purge", .run = barrier_purge, .period_ms = 10000},
	{.name = NULL},
};
