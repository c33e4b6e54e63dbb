/*
 * outlook.h
 *	  Seeing whether a lane has work, without changing it.
 */
#ifndef OUTBOX_OUTLOOK_H
#define OUTBOX_OUTLOOK_H

#include "delivery/lane.h"

/* What earlier looks at one revision of a lane have ruled out.  Start from zeroes. */
typedef struct Outlook
{
	int64 revision;
	Cursor cursor;
	TimestampTz next_due;
} Outlook;

/*
 * When the lane has work, its lease aside: DT_NOBEGIN for an unread event and
 * DT_NOEND for never.  It also says DT_NOBEGIN when there is so much to skip
 * that a read should move the cursor.  The snapshot must be an MVCC one.
 */
extern TimestampTz outlook_next_work(Outlook *outlook, const Lane *lane, Snapshot snapshot, LogExtent extent);

#endif
