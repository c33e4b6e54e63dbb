/*
 * close.c
 *	  close_global(): the operator command that marks a global transaction as settled.
 */
#include "postgres.h"

#include "commands/coordinator.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/sql.h"
#include "core/store.h"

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

	/* The rows are locked in the same order as a resolver locks them. */
	closed = sql_run_latest(
		"WITH closed AS (UPDATE outbox.global_branch SET due_at = NULL, mixed = false, in_doubt = false,"
		"  outcome = coalesce(outcome, 'unknown'), finished_at = clock_timestamp()"
		" WHERE branch_id = ANY (ARRAY(SELECT branch_id FROM outbox.global_branch"
		"  WHERE global_id = $1 AND (finished_at IS NULL OR mixed OR in_doubt) ORDER BY branch_id FOR UPDATE))"
		" RETURNING branch, branch_id, outcome),"
		" failures AS (DELETE FROM outbox.failed_item WHERE item IN (SELECT branch_id FROM closed))"
		" SELECT string_agg(format('%I: %s', branch, outcome), ', ' ORDER BY branch) FROM closed",
		SQL_UUID(id));
	if (!sql_isnull(closed, 0, 0))
		intervention_record("close_global", uuid_to_cstring(id), reason, sql_cstring(closed, 0, 0));
	PG_RETURN_VOID();
}
