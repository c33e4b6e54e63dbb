/*
 * steps.h
 *	  The sagas' share of maintenance.
 */
#ifndef OUTBOX_SAGA_STEPS_H
#define OUTBOX_SAGA_STEPS_H

#include "core/step.h"

extern const MaintenanceStep saga_steps[];

#endif
