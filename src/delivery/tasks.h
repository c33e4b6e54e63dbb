/*
 * tasks.h
 *	  What outbox.maintain() does for events and subscriptions.
 */
#ifndef OUTBOX_DELIVERY_TASKS_H
#define OUTBOX_DELIVERY_TASKS_H

#include "core/task.h"

extern const MaintenanceTask delivery_tasks[];

#endif
