/*
 * consume.h
 *	  What the guards on queries, a layer above, learn from outbox.consume() and outbox.lease().
 */
#ifndef OUTBOX_CONSUME_H
#define OUTBOX_CONSUME_H

#include "fmgr.h"
#include "utils/uuid.h"

/* Called when the function's result is filled.  The delivery_id is NULL if there was nothing to take. */
extern void (*batch_returned_hook)(FunctionCallInfo fcinfo, const pg_uuid_t *delivery_id, bool is_lease);

#endif
