/*
 * testing.c
 *	  The calls for an application's test suite.
 */
#include "postgres.h"

#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/task.h"
#include "core/test_database.h"
#include "core/version.h"
#include "delivery/subscribe.h"
#include "idempotency/open_work.h"
#include "saga/tasks.h"

/* What an application's migrations set up.  reset() empties every other table, so a new one needs no line here. */
#define KEPT_TABLES \
	"{access_grant, applied_setup, coordinator_origin, event_policy, lane, maintenance_heartbeat, retention," \
	" saga_definition, subscription, testing_mark, topic_retention}"

/* A test runs as the application's role, whichever capabilities that has. */
static void
require_acting_role(void)
{
	require_updated_extension();
	for (Capability capability = 0; capability < CAP_ADMIN; capability++)
	{
		if (capability != CAP_MONITOR && access_has(capability, NULL))
			return;
	}
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied for outbox"),
			 errdetail("This call needs a capability other than monitor."),
			 errhint("An admin can grant one with outbox.grant_access().")));
}

static void
require_test_database(const char *function)
{
	require_acting_role();
	if (!database_is_for_tests())
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("outbox.%s() works only in a database that is marked for tests", function),
				 errhint("If this is such a database, have an admin call outbox.set_testing(true).")));
	require_writable(function);
}

PG_FUNCTION_INFO_V1(outbox_set_testing);
Datum
outbox_set_testing(PG_FUNCTION_ARGS)
{
	bool enabled = DatumGetBool(arg_required(fcinfo, 0, "enabled"));

	access_require(CAP_ADMIN, NULL);
	require_writable("set_testing");
	if (enabled)
		sql_run("INSERT INTO outbox.testing_mark DEFAULT VALUES ON CONFLICT DO NOTHING");
	else
		sql_run("DELETE FROM outbox.testing_mark");

	/* There may be work that no worker knows of. */
	task_wake(WORK_SAGA_TIMERS, DUE_NOW);
	CommandCounterIncrement();
	PG_RETURN_VOID();
}

/* TRUNCATE would be slower on small tables, and would wait for every open transaction. */
PG_FUNCTION_INFO_V1(outbox_reset);
Datum
outbox_reset(PG_FUNCTION_ARGS)
{
	SqlResult *statements;

	require_test_database("reset");
	open_work_require_finished();
	statements = sql_run("SELECT format('DELETE FROM %s', c.oid::regclass) FROM pg_class c, pg_depend d"
						 " WHERE c.relnamespace = 'outbox'::regnamespace AND c.relkind = 'r'"
						 " AND d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.deptype = 'e'"
						 " AND c.relname <> ALL ('" KEPT_TABLES "') ORDER BY c.relname");
	for (uint64 i = 0; i < statements->count; i++)
		sql_run(sql_cstring(statements, i, 0));
	subscriptions_reset();
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_run_sagas);
Datum
outbox_run_sagas(PG_FUNCTION_ARGS)
{
	require_test_database("run_sagas");
	PG_RETURN_INT32(sagas_run_in_transaction());
}

PG_FUNCTION_INFO_V1(outbox_assert_finished);
Datum
outbox_assert_finished(PG_FUNCTION_ARGS)
{
	require_acting_role();
	open_work_require_finished();
	PG_RETURN_VOID();
}
