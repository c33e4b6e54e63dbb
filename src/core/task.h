/*
 * task.h
 *	  The work that a part hands to maintenance, and when it is due.
 *
 * Each part exports an array of tasks that ends with a NULL name.  A task with
 * a next_due function is not polled.  Maintenance runs it at the time that the
 * function gave, or earlier if a commit has asked for that with task_wake().
 */
#ifndef OUTBOX_TASK_H
#define OUTBOX_TASK_H

#include "datatype/timestamp.h"

/* What a commit can leave to be done.  Several tasks may share a kind. */
typedef enum WorkKind
{
	WORK_ROUTINE,		 /* purges and the like, which nobody is waiting for */
	WORK_REPLIES,		 /* publishing to a reply topic wakes this by itself */
	WORK_SAGA_TIMERS,	 /* timeouts, resends and sleeps */
	WORK_SAGA_FUNCTIONS, /* users' code, which gets a process of its own because it may be slow */
	WORK_GLOBAL,		 /* timeouts, commands and branches of TCC and two-phase commit */
	WORK_PREPARED		 /* a transaction that asked for any of these was prepared */
} WorkKind;

#define WORK_KINDS (WORK_PREPARED + 1)

typedef struct MaintenanceTask
{
	const char *name;

	/*
	 * Does a small, bounded piece of work, and says whether more is due at
	 * once.  Two backends may run it at the same time.  When nothing is due it
	 * is cheap and writes nothing.
	 */
	bool (*run)(void);

	/*
	 * Without next_due, how long to leave the task alone once nothing is due.
	 * With it, how long to pause when work is overdue and yet run() has said
	 * that there is no more, as when another transaction has it locked.
	 */
	int period_ms;

	/*
	 * A task normally runs under try_transaction().  With this set it runs at
	 * the top level instead, where it may call try_transaction() itself, and it
	 * must catch its own errors.
	 */
	bool commits;

	/* The calls of task_wake() that concern it. */
	WorkKind kind;

	/*
	 * When the earliest stored work is due, or DT_NOEND if there is none.  It is
	 * called in a transaction and only reads.  For WORK_SAGA_FUNCTIONS it is
	 * also called in a process that does not run the task.
	 */
	TimestampTz (*next_due)(void);
} MaintenanceTask;

/* For task_wake(). */
#define DUE_NOW DT_NOBEGIN

/*
 * Says that the current transaction leaves work that is due at that time.  Once
 * it commits, maintenance is woken, and is started if need be.  This only sets
 * a variable, and a call too many does no harm.  A task calls it too, when it
 * leaves work for another task.
 */
extern void task_wake(WorkKind kind, TimestampTz due);

/* What the current transaction has asked for. */
typedef struct Wakeups
{
	bool any;
	TimestampTz due[WORK_KINDS]; /* DT_NOEND for a kind that was not asked for */
} Wakeups;

/* Maintenance reads this when a transaction ends, and clears "any". */
extern Wakeups transaction_wakeups;

#endif
