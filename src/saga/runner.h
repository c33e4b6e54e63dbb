/*
 * runner.h
 *	  Moving the sagas that are due, and applying replies.
 */
#ifndef OUTBOX_SAGA_RUNNER_H
#define OUTBOX_SAGA_RUNNER_H

#include "utils/uuid.h"

/* Maintenance steps.  The second commits as it goes. */
extern bool sagas_apply_replies(void);
extern bool sagas_run_due(void);

/* Raises OB006 if this backend is inside one of that saga's functions. */
extern void check_not_in_own_step(const pg_uuid_t *id);

#endif
