/*
 * task.h
 *	  The work that a part hands to outbox.maintain().
 *
 * Each part exports an array of tasks that ends with a NULL name.
 */
#ifndef OUTBOX_TASK_H
#define OUTBOX_TASK_H

typedef struct MaintenanceTask
{
	const char *name;

	/*
	 * Does a small, bounded piece of work, and says whether more is due at
	 * once.  Two backends may run it at the same time.  When nothing is due it
	 * is cheap and writes nothing.
	 */
	bool (*run)(void);

	/* How long to leave it alone once nothing is due. */
	int period_ms;

	/*
	 * A task normally runs under try_in_subtransaction(), and is committed
	 * afterwards.  With this set it runs at the top level instead, where it may
	 * call procedure_commit(), and it must catch its own errors.
	 */
	bool commits;
} MaintenanceTask;

#endif
