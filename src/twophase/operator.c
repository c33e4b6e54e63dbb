/*
 * operator.c
 *	  Operators' orders: ending a prepared transaction, and closing a global one.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "core/access.h"
#include "core/args.h"
#include "core/durability.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/transaction.h"
#include "commands/coordinator.h"
#include "commands/identity.h"
#include "twophase/resolver.h"

/* Makes the checks of COMMIT PREPARED, so that an order which cannot be carried out is not logged. */
static void
check_may_finish(const char *gid)
{
	SqlResult *prepared = sql_run("SELECT ownerid = $2, dbid = $3, (SELECT datname::text FROM pg_database WHERE oid = dbid)"
								  " FROM pg_prepared_xact() WHERE gid = $1",
								  SQL_CSTRING(gid), SQL_OID(GetUserId()), SQL_OID(MyDatabaseId));

	if (prepared->count == 0 || !sql_bool(prepared, 0, 1))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("prepared transaction %s does not exist in this database", quoted_cstring(gid)),
				 prepared->count == 0 ? errhint("Give a gid from outbox.prepared.")
									  : errhint("Connect to database %s to finish it.", quoted(sql_text(prepared, 0, 2)))));
	if (!sql_bool(prepared, 0, 0) && !superuser())
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied to finish prepared transaction %s", quoted_cstring(gid)),
				 errhint("Call it as the role that prepared the transaction, or as a superuser.")));
}

/*
 * If the gid is a branch, notes its transaction id first, so that a resolver
 * learns how it ended even if this backend dies.  Returns its global transaction.
 */
static pg_uuid_t *
note_branch(const char *gid)
{
	Visit *visit = visit_create(&(Participant){"", ""}, false);
	const Sighting *sighting;
	SqlResult *branch;

	visit_list(visit, BRANCH_ID_PATTERN);
	sighting = visit_sighting(visits_await_any(list_make1(visit)), gid);
	branch = sql_run("SELECT global_id, participant FROM outbox.global_branch WHERE branch_id = $1", SQL_CSTRING(gid));
	if (sighting == NULL || branch->count == 0 ||
		!resolver_record_sighting(&(Participant){sql_cstring(branch, 0, 1), ""}, sighting, visit->started_at))
		return NULL;
	return sql_uuid(branch, 0, 0);
}

PG_FUNCTION_INFO_V1(outbox_force_resolve);
Datum
outbox_force_resolve(PG_FUNCTION_ARGS)
{
	char *gid = text_to_cstring(check_text(arg_required(fcinfo, 0, "gid"), "gid", GIDSIZE - 1));
	Decision order = arg_choice(fcinfo, 1, "outcome", decision_names);
	text *reason = cstring_to_text(text_to_cstring(arg_reason(fcinfo, 2)));
	const char *outcome = order == DECISION_COMMIT ? "committed" : "aborted";
	pg_uuid_t *global_id;

	access_require(CAP_ADMIN, NULL);
	procedure_begin(fcinfo, "force_resolve");

	check_may_finish(gid);
	global_id = note_branch(gid);
	intervention_record("force_resolve", gid, reason, decision_names[order]);
	procedure_commit();
	durability_barrier();

	FinishPreparedTransaction(gid, order == DECISION_COMMIT);

	if (global_id != NULL && global_lock(global_id).decision != DECISION_NONE)
		resolver_record_outcome(gid, outcome);
	else if (global_id != NULL)
		sql_run("UPDATE outbox.global_branch SET outcome = $2 WHERE branch_id = $1", SQL_CSTRING(gid), SQL_CSTRING(outcome));
	procedure_end();
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_close_global);
Datum
outbox_close_global(PG_FUNCTION_ARGS)
{
	pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "global_id"));
	text *reason = arg_reason(fcinfo, 1);
	SqlResult *closed;

	access_require(CAP_ADMIN, NULL);
	require_writable("close_global");
	if (global_lock(id).decision == DECISION_NONE)
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("global transaction %s is not decided", uuid_to_cstring(id)),
				 errhint("Call outbox.decide() first.")));

	/* The rows are locked in a resolver's order. */
	closed = sql_run_latest("WITH closed AS (UPDATE outbox.global_branch"
							" SET due_at = NULL, mixed = false, outcome = coalesce(outcome, 'unknown'), finished_at = clock_timestamp()"
							" WHERE branch_id = ANY (ARRAY(SELECT branch_id FROM outbox.global_branch"
							"  WHERE global_id = $1 AND (finished_at IS NULL OR mixed) ORDER BY branch_id FOR UPDATE)) RETURNING branch, outcome)"
							" SELECT string_agg(format('%I: %s', branch, outcome), ', ' ORDER BY branch) FROM closed",
							SQL_UUID(id));
	if (!sql_isnull(closed, 0, 0))
		intervention_record("close_global", uuid_to_cstring(id), reason, sql_cstring(closed, 0, 0));
	PG_RETURN_VOID();
}
