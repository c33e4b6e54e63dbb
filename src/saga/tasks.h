/*
 * tasks.h
 *	  The sagas' share of maintenance.
 */
#ifndef OUTBOX_SAGA_TASKS_H
#define OUTBOX_SAGA_TASKS_H

#include "core/task.h"

extern const MaintenanceTask saga_tasks[];

#endif
