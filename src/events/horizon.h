/*
 * horizon.h
 *	  How far the log has been purged.
 */
#ifndef OUTBOX_HORIZON_H
#define OUTBOX_HORIZON_H

#include "datatype/timestamp.h"
#include "events/cursor.h"

typedef struct LogHorizon
{
	Cursor cursor;		   /* what purging has not looked at yet */
	int64 kept_from;	   /* the first event that it passed and had to leave, or 0 */
	int64 revisit_from;	   /* where to go on looking at those again; 0 for the first */
	TimestampTz stored_at; /* of the youngest event purged, or DT_NOBEGIN */
} LogHorizon;

/* The latest committed state. */
extern LogHorizon horizon_read(void);

/* The caller holds the retention lock exclusively. */
extern void horizon_write(const LogHorizon *horizon);

#endif
