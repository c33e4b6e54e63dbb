/*
 * tasks.h
 *	  The coordinator's share of maintenance that is the same for both protocols.
 */
#ifndef OUTBOX_COMMANDS_TASKS_H
#define OUTBOX_COMMANDS_TASKS_H

#include "core/task.h"

extern const MaintenanceTask commands_tasks[];

#endif
