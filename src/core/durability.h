/*
 * durability.h
 *	  Making sure that what a backend has seen cannot be taken back.
 *
 * A commit becomes visible before it is on disk when synchronous_commit is off,
 * and before a synchronous standby has it when that is "local" or the wait for
 * the standby was cancelled.
 */
#ifndef OUTBOX_DURABILITY_H
#define OUTBOX_DURABILITY_H

#include "access/htup.h"

/* Flushes WAL past the commit that made this visible row.  Cheap if it is flushed already. */
extern void durability_flush_row(HeapTupleHeader row);

/* Waits until the synchronous standbys, if any, have all flushed WAL.  A cancel is an error. */
extern void durability_await_standbys(void);

/* Flushes every commit so far, then waits for the standbys.  Call it after reading, before acting. */
extern void durability_barrier(void);

/* Makes this transaction's commit wait for the disk and the synchronous standbys, by raising synchronous_commit. */
extern void durability_commit_synchronously(void);

#endif
