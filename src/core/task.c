/*
 * task.c
 *	  Collecting the work that the current transaction leaves for maintenance.
 */
#include "postgres.h"

#include "core/task.h"

Wakeups transaction_wakeups;

void
task_wake(WorkKind kind, TimestampTz due)
{
	Wakeups *wakeups = &transaction_wakeups;

	if (!wakeups->any)
	{
		for (int i = 0; i < WORK_KINDS; i++)
			wakeups->due[i] = DT_NOEND;
		wakeups->any = true;
	}
	wakeups->due[kind] = Min(wakeups->due[kind], due);
}
