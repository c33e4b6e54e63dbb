/*
 * run_as.h
 *	  Running a user's code as a role other than the session's.
 */
#ifndef OUTBOX_RUN_AS_H
#define OUTBOX_RUN_AS_H

/*
 * Runs work(arg) as that role, in the current memory context, and lets nothing
 * that it did run later under another role.  Settings that it changes are put
 * back, and cursors that it leaves open are closed.  It gets 42501 if it
 * changes role, defers a trigger, prepares a statement, listens, creates a
 * temporary object or uses a session-level advisory lock.
 */
extern void run_as(Oid role, void (*work)(void *arg), void *arg);

#endif
