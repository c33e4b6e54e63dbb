/*
 * early_unlock.h
 *	  Letting go of a lane before its lease's commit is on disk.
 */
#ifndef OUTBOX_EARLY_UNLOCK_H
#define OUTBOX_EARLY_UNLOCK_H

/*
 * Says that all that this transaction has written so far is one read's bookkeeping.  If it writes nothing more, its
 * commit releases its locks first and flushes WAL afterwards.  The commit still returns only when it is on disk.
 */
extern void early_unlock_allow(void);

#endif
