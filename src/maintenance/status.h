/*
 * status.h
 *	  What maintenance records about itself, for outbox.health.
 */
#ifndef OUTBOX_STATUS_H
#define OUTBOX_STATUS_H

#include "core/task.h"

/* The record that maintenance runs is renewed no more often than this. */
#define HEARTBEAT_MS 60000

extern const MaintenanceTask status_steps[];

extern void status_record_failure(const char *step, const ErrorData *error);
extern void status_clear_failure(const char *step);

#endif
