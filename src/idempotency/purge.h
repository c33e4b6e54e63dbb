/*
 * purge.h
 *	  Deleting the keys whose retention has ended.
 */
#ifndef OUTBOX_IDEMPOTENCY_PURGE_H
#define OUTBOX_IDEMPOTENCY_PURGE_H

/* Has the next round of maintenance look at every key.  The caller holds off purging. */
extern void purge_sweep_soon(void);

#endif
