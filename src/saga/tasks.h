/*
 * tasks.h
 *	  The sagas' share of maintenance.
 */
#ifndef OUTBOX_SAGA_TASKS_H
#define OUTBOX_SAGA_TASKS_H

#include "core/task.h"

extern const MaintenanceTask saga_tasks[];

/*
 * Applies the queued replies and runs the due steps until nothing is due, inside
 * the caller's transaction and as the caller.  Returns the number of moves.
 */
extern int sagas_run_in_transaction(void);

#endif
