/*
 * tasks.h
 *	  TCC's share of maintenance.
 */
#ifndef OUTBOX_TCC_TASKS_H
#define OUTBOX_TCC_TASKS_H

#include "core/task.h"

extern const MaintenanceTask tcc_tasks[];

#endif
