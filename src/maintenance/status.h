/*
 * status.h
 *	  What maintenance records about itself, for outbox.health.
 */
#ifndef OUTBOX_STATUS_H
#define OUTBOX_STATUS_H

#include "core/task.h"

/* Records that maintenance runs. */
extern const MaintenanceTask status_tasks[];

/* Whether some process has recorded that the task's last piece failed. */
extern bool status_has_failure(const char *task);

/* Give each of these a transaction of its own: its commit waits for no standby. */
extern void status_record_failure(const char *task, const ErrorData *error);
extern void status_clear_failure(const char *task);

#endif
