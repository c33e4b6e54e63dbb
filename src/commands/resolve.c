/*
 * resolve.c
 *	  CALL outbox.resolve(): applying decisions now, without waiting for maintenance.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "commands/coordinator.h"
#include "commands/decision.h"
#include "commands/identity.h"
#include "core/access.h"
#include "core/sql.h"
#include "core/transaction.h"

/* Bounds the work on timeouts while more keep coming. */
#define MAX_BATCHES 1000

static void
warn_of_inherited(void)
{
	ereport(WARNING,
			(errmsg("global transactions of another coordinator are not resolved here"),
			 errdetail("They were begun before this database was restored, cloned or upgraded, "
					   "or outbox.coordinator is off."),
			 errhint("Once the original is stopped for good, call outbox.adopt_coordinator().")));
}

static bool
is_finished(const pg_uuid_t *id)
{
	return sql_run("SELECT id FROM outbox.global_transaction WHERE id = $1 AND (decision IS NULL OR"
				   " (SELECT bool_or(finished_at IS NULL) FROM outbox.global_branch WHERE global_id = $1))",
				   SQL_UUID(id))
			   ->count == 0;
}

static bool
resolve_one(const pg_uuid_t *id)
{
	GlobalRecord global = global_read(id);

	if (global.inherited)
	{
		if (is_finished(id))
			return true;
		warn_of_inherited();
		return false;
	}
	if (global.decision == DECISION_NONE && global_abort_if_expired(id))
		procedure_commit();
	global.protocol->resolve_one(id);
	return is_finished(id);
}

static bool
resolve_all(void)
{
	SqlResult *left;

	for (int batch = 0; batch < MAX_BATCHES && global_abort_expired(); batch++)
		procedure_commit();
	for (const Protocol *const *protocol = protocols_registered(); *protocol != NULL; protocol++)
		(*protocol)->resolve_all();

	left = sql_run("SELECT coordinator <> $1 FROM outbox.global_branch WHERE due_at IS NOT NULL"
				   " UNION SELECT true FROM outbox.global_transaction WHERE decided_at IS NULL AND coordinator <> $1"
				   " ORDER BY 1 DESC",
				   SQL_CSTRING(coordinator_fingerprint()));
	if (left->count > 0 && sql_bool(left, 0, 0))
		warn_of_inherited();
	return left->count == 0;
}

PG_FUNCTION_INFO_V1(outbox_resolve);
Datum
outbox_resolve(PG_FUNCTION_ARGS)
{
	pg_uuid_t id = {0};
	bool all = PG_ARGISNULL(0);
	bool isnull = false;
	Datum finished;
	TupleDesc result;

	if (!all)
		id = *PG_GETARG_UUID_P(0);
	access_require(CAP_COORDINATE, NULL);
	if (get_call_result_type(fcinfo, NULL, &result) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	procedure_begin(fcinfo, "resolve");
	finished = BoolGetDatum(all ? resolve_all() : resolve_one(&id));
	procedure_end();
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(result), &finished, &isnull));
}
