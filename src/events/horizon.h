/*
 * horizon.h
 *	  What the log remembers of the events that were purged from it.
 */
#ifndef OUTBOX_HORIZON_H
#define OUTBOX_HORIZON_H

#include "datatype/timestamp.h"

typedef struct LogHorizon
{
	int64 position;		   /* no purged event had a higher one, so none up to here may be handed out again */
	TimestampTz stored_at; /* events of any topic that were stored up to then may be gone; DT_NOBEGIN for none */
} LogHorizon;

/* The latest committed state. */
extern LogHorizon horizon_read(void);

/* Neither value ever falls.  The caller holds the retention lock exclusively. */
extern void log_horizon_raise(const LogHorizon *horizon);

#endif
