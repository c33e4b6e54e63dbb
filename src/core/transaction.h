/*
 * transaction.h
 *	  Subtransactions that may fail, and procedures that commit.
 */
#ifndef OUTBOX_TRANSACTION_H
#define OUTBOX_TRANSACTION_H

#include "fmgr.h"

/*
 * Whether the error means that this backend's statement was cancelled, by a
 * client or by statement_timeout.  A 57014 that a function raises, or that a
 * foreign server reports, is an error like any other.
 */
extern bool error_is_cancel(const ErrorData *error);

/*
 * Runs work(arg) in a subtransaction, in the current memory context and with
 * an active snapshot.  Returns NULL, or the error after rolling the work back.
 * An error for which error_is_cancel() holds is raised, never returned.
 */
extern ErrorData *try_in_subtransaction(void (*work)(void *arg), void *arg);

/* SET CONSTRAINTS ALL. */
extern void set_all_constraints(bool deferred);

/* Gives each deferrable constraint the mode with which a transaction begins.  None may be pending. */
extern void reset_constraints(void);

/* The error that deferred constraints would raise at commit, or NULL.  They stay pending. */
extern ErrorData *rehearse_deferred_constraints(void);

/*
 * A procedure brackets its work with procedure_begin(), which raises 25001
 * inside a transaction block or function, and procedure_end().  Between them
 * the current memory context outlives commits, no snapshot is active, and
 * every transaction is READ COMMITTED.  procedure_begin() commits, so detoast
 * the arguments first.  A background worker passes a NULL fcinfo.
 * procedure_end() gives the caller its isolation level back, and may commit.
 */
extern void procedure_begin(FunctionCallInfo fcinfo, const char *name);
extern void procedure_commit(void);
extern void procedure_end(void);

/*
 * Inside a procedure, runs work(arg) as try_in_subtransaction() does, with lock
 * waits limited, and commits.  Returns NULL, or the error of the work or of the
 * commit.  A cancel is raised.  Either way a new transaction has begun.
 */
extern ErrorData *try_transaction(void (*work)(void *arg), void *arg);

/* Under the default deadlock_timeout, so that in a deadlock it is maintenance that gives way. */
#define TASK_LOCK_TIMEOUT_MS 500

/* Sets lock_timeout to that, until the transaction ends. */
extern void limit_lock_waits(void);

/* Sleeps, and answers a cancel at once.  It may return early. */
extern void pause_for(long milliseconds);

#endif
