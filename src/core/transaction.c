/*
 * transaction.c
 *	  Subtransactions that may fail, and procedures that commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "core/store.h"
#include "core/transaction.h"
#include "executor/spi.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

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

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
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
	SPI_finish();
}

void
limit_lock_waits(void)
{
	(void) set_config_option("lock_timeout", CppAsString2(TASK_LOCK_TIMEOUT_MS), PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

void
pause_for(long milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds, PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}
