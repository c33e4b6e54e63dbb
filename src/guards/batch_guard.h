/*
 * batch_guard.h
 *	  Watching the queries that call outbox.consume() or outbox.lease().
 */
#ifndef OUTBOX_GUARDS_BATCH_GUARD_H
#define OUTBOX_GUARDS_BATCH_GUARD_H

/* Sets the hooks.  Call it once, when the library loads. */
extern void batch_guard_init(void);

#endif
