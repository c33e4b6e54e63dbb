/*
 * wake.h
 *	  Waking maintenance when a transaction that leaves work for it commits.
 */
#ifndef OUTBOX_WAKE_H
#define OUTBOX_WAKE_H

#include "core/task.h"

/* Watches for the end of prepared transactions. */
extern const MaintenanceTask prepared_tasks[];

/* From now on, each commit passes on what task_wake() has collected. */
extern void wake_init(void);

#endif
