/*
 * tasks.h
 *	  What outbox.maintain() does for idempotency keys.
 */
#ifndef OUTBOX_IDEMPOTENCY_TASKS_H
#define OUTBOX_IDEMPOTENCY_TASKS_H

#include "core/task.h"

extern const MaintenanceTask idempotency_tasks[];

#endif
