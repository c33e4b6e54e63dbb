/*
 * transaction.h
 *	  Subtransactions that may fail, and procedures that commit.
 */
#ifndef OUTBOX_TRANSACTION_H
#define OUTBOX_TRANSACTION_H

#include "fmgr.h"

/*
 * Runs work(arg) in a subtransaction, in the current memory context and with
 * an active snapshot.  Returns NULL, or the error after rolling the work back.
 * A cancel or statement timeout is raised, never returned.
 */
extern ErrorData *try_in_subtransaction(void (*work)(void *arg), void *arg);

/* SET CONSTRAINTS ALL. */
extern void set_all_constraints(bool deferred);

/* The error that deferred constraints would raise at commit, or NULL.  They stay pending. */
extern ErrorData *rehearse_deferred_constraints(void);

/*
 * A procedure brackets its work with procedure_begin(), which raises 25001
 * inside a transaction block or function, and procedure_end().  Between them
 * the current memory context outlives commits, no snapshot is active, and
 * every transaction is READ COMMITTED.  procedure_begin() commits, so detoast
 * the arguments first.  A background worker passes a NULL fcinfo.
 */
extern void procedure_begin(FunctionCallInfo fcinfo, const char *name);
extern void procedure_commit(void);
extern void procedure_end(void);

/* Under the default deadlock_timeout, so that in a deadlock it is maintenance that gives way. */
#define TASK_LOCK_TIMEOUT_MS 500

/* Sets lock_timeout to that, until the transaction ends. */
extern void limit_lock_waits(void);

/* Sleeps, and answers a cancel at once.  It may return early. */
extern void pause_for(long milliseconds);

#endif
