/*
 * steps.h
 *	  What outbox.maintain() does for idempotency keys.
 */
#ifndef OUTBOX_IDEMPOTENCY_STEPS_H
#define OUTBOX_IDEMPOTENCY_STEPS_H

#include "core/step.h"

extern const MaintenanceStep idempotency_steps[];

#endif
