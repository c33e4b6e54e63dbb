/*
 * steps.h
 *	  What outbox.maintain() does for events and subscriptions.
 */
#ifndef OUTBOX_DELIVERY_STEPS_H
#define OUTBOX_DELIVERY_STEPS_H

#include "core/step.h"

extern const MaintenanceStep delivery_steps[];

#endif
