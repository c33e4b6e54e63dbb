/*
 * tasks.h
 *	  Two-phase commit's share of maintenance.
 */
#ifndef OUTBOX_TWOPHASE_TASKS_H
#define OUTBOX_TWOPHASE_TASKS_H

#include "core/task.h"

extern const MaintenanceTask twophase_tasks[];

#endif
