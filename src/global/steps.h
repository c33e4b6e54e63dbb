/*
 * steps.h
 *	  The coordinator's share of maintenance.
 */
#ifndef OUTBOX_GLOBAL_STEPS_H
#define OUTBOX_GLOBAL_STEPS_H

#include "core/step.h"

extern const MaintenanceStep global_steps[];

#endif
