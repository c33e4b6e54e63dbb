/*
 * tasks.h
 *	  The coordinator's share of maintenance.
 */
#ifndef OUTBOX_GLOBAL_TASKS_H
#define OUTBOX_GLOBAL_TASKS_H

#include "core/task.h"

extern const MaintenanceTask global_tasks[];

#endif
