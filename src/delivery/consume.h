/*
 * consume.h
 *	  What the guards on queries, a layer above, learn from consume(), lease() and ack().
 */
#ifndef OUTBOX_CONSUME_H
#define OUTBOX_CONSUME_H

#include "fmgr.h"
#include "utils/uuid.h"

/* Called when the function's result is filled.  The delivery_id is NULL if there was nothing to take. */
extern void (*batch_returned_hook)(FunctionCallInfo fcinfo, const pg_uuid_t *delivery_id, bool is_lease);

/* Called when outbox.ack() without ids marks events of a lease as done. */
extern void (*lease_acked_whole_hook)(const pg_uuid_t *delivery_id);

#endif
