/*
 * tasks.c
 *	  TCC's share of maintenance.
 */
#include "postgres.h"

#include "commands/finished.h"
#include "tcc/barrier.h"
#include "tcc/tasks.h"
#include "tcc/tcc.h"

static bool
send_commands(void)
{
	return tcc_send_due(NULL);
}

static bool
purge_finished(void)
{
	return global_delete_finished(global_find_finished(&tcc_protocol, SELECT_FINISHED("true"), GetCurrentTimestamp()));
}

/*
 * Replies come first, so that a command that has been answered is not sent again.
 * A new reply wakes its task, and one that failed is tried before the next send.
 */
const MaintenanceTask tcc_tasks[] = {
	{.name = "tcc replies",
	 .run = tcc_apply_replies,
	 .period_ms = 50,
	 .kind = WORK_REPLIES,
	 .next_due = tcc_next_send},
	{.name = TCC_COMMANDS_TASK,
	 .run = send_commands,
	 .period_ms = 200,
	 .kind = WORK_GLOBAL,
	 .next_due = tcc_next_send},
	{.name = "tcc purge", .run = purge_finished, .period_ms = GLOBAL_PURGE_PERIOD_MS},
	{.name = "tcc barrier purge", .run = tcc_barrier_purge, .period_ms = 10000},
	{.name = NULL},
};
