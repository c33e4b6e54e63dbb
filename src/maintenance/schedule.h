/*
 * schedule.h
 *	  Running each part's maintenance tasks as they fall due.
 */
#ifndef OUTBOX_SCHEDULE_H
#define OUTBOX_SCHEDULE_H

#include "maintenance/mailbox.h"
#include "maintenance/obstacle.h"

typedef struct ScheduleOptions
{
	/* With NO_MAILBOX, every task is polled. */
	MailboxId mailbox;
	bool for_worker;
	bool functions_only;

	/*
	 * Optional.  Called when functions of sagas are due.  If it returns true,
	 * another process runs them until schedule_resume_functions() is called.
	 */
	bool (*delegate_functions)(void);
} ScheduleOptions;

/* Callers may read the fields. */
typedef struct Schedule
{
	ScheduleOptions options;
	List *tasks;
	MemoryContext task_memory;
	Obstacle obstacle;	  /* what ended the last round early */
	TimestampTz woken_at; /* when a commit last left work */
	bool asked_to_leave;
} Schedule;

/* Every task is due at once.  The schedule lives in the current memory context. */
extern Schedule *schedule_create(ScheduleOptions options);

/*
 * Runs one piece of each task that is due, between procedure_begin() and
 * procedure_end().  True if another round would find work.
 */
extern bool schedule_run_round(Schedule *schedule);

/* Reads the mailbox, and says when the next round is due.  It needs no transaction. */
extern TimestampTz schedule_next_round(Schedule *schedule);

/* When the earliest known work is due, or DT_NOEND.  A task that is merely polled does not count. */
extern TimestampTz schedule_next_work(const Schedule *schedule);

extern void schedule_resume_functions(Schedule *schedule);

#endif
