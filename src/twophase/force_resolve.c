/*
 * force_resolve.c
 *	  force_resolve(): the operator command that ends a prepared transaction.
 */
#include "postgres.h"

#include "access/twophase.h"
#include "access/xact.h"
#include "commands/branch_id.h"
#include "commands/coordinator.h"
#include "core/access.h"
#include "core/args.h"
#include "core/durability.h"
#include "core/intervention.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "core/transaction.h"
#include "twophase/resolver.h"

/* Makes the checks of COMMIT PREPARED, so that a command which cannot be carried out is not logged. */
static void
check_may_finish(const char *gid)
{
	SqlResult *prepared = sql_run("SELECT ownerid = $2, dbid = $3,"
								  " (SELECT datname::text FROM pg_database WHERE oid = dbid)"
								  " FROM pg_prepared_xact() WHERE gid = $1",
								  SQL_CSTRING(gid), SQL_OID(GetUserId()), SQL_OID(MyDatabaseId));

	if (prepared->count == 0 || !sql_bool(prepared, 0, 1))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("prepared transaction %s does not exist in this database", quoted_cstring(gid)),
				 prepared->count == 0 ? errhint("Give a gid from outbox.prepared.")
									  : errhint("Connect to database %s to finish it.",
												quoted(sql_text(prepared, 0, 2)))));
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
	Job *job = job_create(&(Participant){"", ""});
	const PreparedXact *xact;
	SqlResult *branch;

	job_list(job, BRANCH_ID_PATTERN);
	xact = job_find_prepared(jobs_await_any(list_make1(job)), gid);
	branch = sql_run("SELECT global_id, participant FROM outbox.global_branch WHERE branch_id = $1",
					 SQL_CSTRING(gid));
	if (xact == NULL || branch->count == 0 ||
		!resolver_record_prepared(&(Participant){sql_cstring(branch, 0, 1), ""}, xact, job->started_at))
		return NULL;
	return sql_uuid(branch, 0, 0);
}

PG_FUNCTION_INFO_V1(outbox_force_resolve);
Datum
outbox_force_resolve(PG_FUNCTION_ARGS)
{
	char *gid = text_to_cstring(check_text(arg_required(fcinfo, 0, "gid"), "gid", GIDSIZE - 1));
	Decision wanted = arg_choice(fcinfo, 1, "outcome", decision_names);
	text *reason = cstring_to_text(text_to_cstring(arg_reason(fcinfo, 2)));
	const char *outcome = wanted == DECISION_COMMIT ? "committed" : "aborted";
	pg_uuid_t *global_id;

	access_require(CAP_ADMIN, NULL);
	procedure_begin(fcinfo, "force_resolve");

	check_may_finish(gid);
	global_id = note_branch(gid);
	intervention_record("force_resolve", gid, reason, decision_names[wanted]);
	procedure_commit();
	durability_barrier();

	FinishPreparedTransaction(gid, wanted == DECISION_COMMIT);

	if (global_id != NULL && global_lock(global_id).decision != DECISION_NONE)
		resolver_record_outcome(gid, outcome);
	else if (global_id != NULL)
		sql_run("UPDATE outbox.global_branch SET outcome = $2 WHERE branch_id = $1",
				SQL_CSTRING(gid), SQL_CSTRING(outcome));
	procedure_end();
	PG_RETURN_VOID();
}
