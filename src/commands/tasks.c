/*
 * tasks.c
 *	  The coordinator's share of maintenance that is the same for both protocols.
 */
#include "postgres.h"

#include "commands/decision.h"
#include "commands/failure.h"
#include "commands/identity.h"
#include "commands/tasks.h"

static bool
forget_failures(void)
{
	failures_forget_stale();
	return false;
}

const MaintenanceTask commands_tasks[] = {
	{.name = "coordinator origin", .run = coordinator_record_origin, .period_ms = 60000},
	{.name = "global timeouts",
	 .run = global_abort_expired,
	 .period_ms = 200,
	 .kind = WORK_GLOBAL,
	 .next_due = global_next_deadline},
	{.name = "failed item purge", .run = forget_failures, .period_ms = 60000},
	{.name = NULL},
};
