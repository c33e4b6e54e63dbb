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

/*
 * Has this backend pass over a saga whose function is due while that many calls
 * for sagas of the same name are running in backends that have such a limit.
 */
extern void sagas_limit_calls(int per_name);

#endif
