/*
 * tasks.h
 *	  A Citus coordinator's share of maintenance.
 */
#ifndef OUTBOX_CLUSTER_TASKS_H
#define OUTBOX_CLUSTER_TASKS_H

#include "core/task.h"

extern const MaintenanceTask cluster_tasks[];

#endif
