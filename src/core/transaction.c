/*
 * transaction.c
 *	  Subtransactions that may fail, and procedures that commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/transaction.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

/* The isolation level at which the running procedure was called. */
static int caller_isolation;

/* The SQLSTATE does not tell: a function can raise it, and a foreign server can pass its own on. */
bool
error_is_cancel(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_QUERY_CANCELED && error->funcname != NULL &&
		   strcmp(error->funcname, "ProcessInterrupts") == 0;
}

static ErrorData *
run_in_subtransaction(void (*work)(void *arg), void *arg, bool keep)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(memory);
	PG_TRY();
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		work(arg);
		PopActiveSnapshot();
		if (keep)
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;

	if (error != NULL && error_is_cancel(error))
		ReThrowError(error);
	return error;
}

ErrorData *
try_in_subtransaction(void (*work)(void *arg), void *arg)
{
	return run_in_subtransaction(work, arg, true);
}

void
set_all_constraints(bool deferred)
{
	AfterTriggerSetState(&(ConstraintsSetStmt){.type = T_ConstraintsSetStmt, .deferred = deferred});
}

/*
 * PostgreSQL cannot take SET CONSTRAINTS ALL back, so the constraints that begin
 * as immediate are named.  One stays deferred if it cannot be named, or if its
 * name is also that of one that begins as deferred.
 */
void
reset_constraints(void)
{
	ConstraintsSetStmt immediate = {.type = T_ConstraintsSetStmt, .deferred = false};
	SqlResult *names = sql_run("SELECT nspname::text, conname::text FROM pg_constraint, pg_namespace n"
							   " WHERE condeferrable AND n.oid = connamespace AND NOT pg_is_other_temp_schema(n.oid)"
							   " AND has_schema_privilege($1, n.oid, 'USAGE')"
							   " GROUP BY 1, 2 HAVING NOT bool_or(condeferred)",
							   SQL_OID(GetUserId()));

	for (uint64 i = 0; i < names->count; i++)
		immediate.constraints =
			lappend(immediate.constraints, makeRangeVar(sql_cstring(names, i, 0), sql_cstring(names, i, 1), -1));
	set_all_constraints(true);
	if (immediate.constraints != NIL)
		AfterTriggerSetState(&immediate);
}

static void
check_constraints(void *arg)
{
	set_all_constraints(false);
}

ErrorData *
rehearse_deferred_constraints(void)
{
	return run_in_subtransaction(check_constraints, NULL, false);
}

void
procedure_begin(FunctionCallInfo fcinfo, const char *name)
{
	if (fcinfo != NULL &&
		(fcinfo->context == NULL || !IsA(fcinfo->context, CallContext) ||
		 castNode(CallContext, fcinfo->context)->atomic || IsSubTransaction()))
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg("outbox.%s() cannot run inside a transaction block", name),
				 errdetail("It commits as it goes."),
				 errhint("Send the CALL as a statement of its own, with the driver's autocommit on.")));
	require_writable(name);
	caller_isolation = XactIsoLevel;
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	procedure_commit();
}

void
procedure_commit(void)
{
	SPI_commit();
	XactIsoLevel = XACT_READ_COMMITTED;
}

void
procedure_end(void)
{
	/* The level can be chosen only before a transaction's first snapshot. */
	if (XactIsoLevel != caller_isolation)
	{
		SPI_commit();
		XactIsoLevel = caller_isolation;
	}
	SPI_finish();
}

/* A failed commit has rolled back and begun another transaction by the time it raises its error. */
static ErrorData *
try_commit(void)
{
	MemoryContext memory = CurrentMemoryContext;
	ErrorData *volatile error = NULL;

	PG_TRY();
	{
		procedure_commit();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		if (error_is_cancel(error))
			PG_RE_THROW();
		FlushErrorState();
		XactIsoLevel = XACT_READ_COMMITTED;
	}
	PG_END_TRY();
	return error;
}

ErrorData *
try_transaction(void (*work)(void *arg), void *arg)
{
	ErrorData *work_error;
	ErrorData *commit_error;

	limit_lock_waits();
	work_error = try_in_subtransaction(work, arg);
	commit_error = try_commit();
	return work_error != NULL ? work_error : commit_error;
}

void
limit_lock_waits(void)
{
	(void) set_config_option("lock_timeout", CppAsString2(TASK_LOCK_TIMEOUT_MS), PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_LOCAL, true, 0, false);
}

void
pause_for(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
