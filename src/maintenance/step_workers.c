/*
 * step_workers.c
 *	  The processes in which a main worker has the functions of sagas run.
 *
 * One is enough while functions are quick.  Whenever all are inside slow ones,
 * another is started, up to outbox.max_step_workers.  They need no dispatcher:
 * each goes through the same queue, and passes over a saga that another has.
 */
#include "postgres.h"

#include "maintenance/background.h"
#include "maintenance/step_workers.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/timestamp.h"

static ChildWorker workers[MAX_STEP_WORKERS];
static int nworkers = 0;

/* When last no more than one of them was free. */
static TimestampTz all_needed_at;

static bool
add_worker(void)
{
	if (nworkers >= max_step_workers || !child_start(&workers[nworkers], STEP_WORKER, MyDatabaseId, MyProc->roleId))
		return false;
	nworkers++;
	return true;
}

bool
step_workers_start(void)
{
	return nworkers > 0 || add_worker();
}

bool
step_workers_exist(void)
{
	return nworkers > 0;
}

static void
forget_ended(void)
{
	WorkerReport report;

	for (int i = nworkers - 1; i >= 0; i--)
	{
		if (child_has_ended(&workers[i], &report))
			workers[i] = workers[--nworkers];
	}
}

void
step_workers_tend(bool must_leave)
{
	TimestampTz now = GetCurrentTimestamp();
	MailboxId a_free_one = NO_MAILBOX;
	int nfree = 0;

	forget_ended();
	for (int i = 0; i < nworkers; i++)
	{
		if (must_leave)
			mailbox_ask_to_leave(workers[i].mailbox);
		else if (mailbox_busy_since(workers[i].mailbox) > TimestampTzPlusMilliseconds(now, -STALLED_MS))
		{
			a_free_one = workers[i].mailbox;
			nfree++;
		}
	}

	if (nfree == 0 && nworkers > 0 && !must_leave)
		(void) add_worker();
	if (nfree <= 1)
		all_needed_at = now;
	else if (TimestampDifferenceExceeds(all_needed_at, now, STEP_LINGER_MS))
	{
		/* Every commit wakes them all, so under steady traffic none would leave by itself. */
		mailbox_ask_to_leave(a_free_one);
		all_needed_at = now;
	}
}

void
step_workers_terminate(int code, Datum arg)
{
	for (int i = 0; i < nworkers; i++)
	{
		TerminateBackgroundWorker(workers[i].handle);
		(void) mailbox_close(workers[i].mailbox);
	}
}
