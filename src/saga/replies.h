/*
 * replies.h
 *	  Applying the replies that participants have published.
 */
#ifndef OUTBOX_SAGA_REPLIES_H
#define OUTBOX_SAGA_REPLIES_H

#include "datatype/timestamp.h"
#include "utils/uuid.h"

/* Applies a batch in the current transaction, and says whether more may be due.  It adds the moves to *moves. */
extern bool saga_replies_apply(int *moves);

/* When saga_replies_apply() next has work that no new reply will announce, or DT_NOEND. */
extern TimestampTz saga_replies_next_due(void);

/* Every reply that was stored before this time has been applied or is held.  It is never later than now. */
extern TimestampTz saga_replies_read_until(void);

/* Whether this backend is working through replies, so that the time above is about to advance. */
extern bool saga_replies_are_being_read(void);

/* Whether a reply to this saga is held. */
extern bool saga_has_held_reply(const pg_uuid_t *id);

#endif
