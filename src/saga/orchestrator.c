/*
 * orchestrator.c
 *	  The SQL functions that start, answer, steer and show a saga.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/names.h"
#include "core/sql.h"
#include "saga/machine.h"
#include "saga/runner.h"

static const char *const resumption_names[] = {"retry", "skip", "fail", NULL};

PG_FUNCTION_INFO_V1(outbox_start_saga);
Datum
outbox_start_saga(PG_FUNCTION_ARGS)
{
	text *name = arg_name(fcinfo, 0, "name");
	text *key = arg_key(fcinfo, 1, "key");
	Datum input = JsonbPGetDatum(DatumGetJsonbP(arg_payload(fcinfo, 2, "input")));
	Saga *saga;

	access_require(CAP_SAGA, name);
	require_writable("start_saga");
	saga = saga_open_key(name, key);
	if (!saga->row.exists)
	{
		saga_create(saga, input);
		saga_start(saga);
		saga_save(saga);
	}
	else if (!DatumGetBool(DirectFunctionCall2(jsonb_eq, saga->input, input)))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 errmsg("key %s of saga %s was already used with other input", quoted(key), quoted(name)),
				 errhint("Send a retry unchanged, and give a new saga a new key.")));
	saga_close(saga);
	PG_RETURN_UUID_P(&saga->id);
}

PG_FUNCTION_INFO_V1(outbox_saga_reply);
Datum
outbox_saga_reply(PG_FUNCTION_ARGS)
{
	Reply reply = {.command_id = arg_key(fcinfo, 0, "command_id")};
	Datum result;
	pg_uuid_t id;
	Saga *saga;
	bool taken;

	reply.ok = DatumGetBool(arg_required(fcinfo, 1, "ok"));
	result = arg_payload_or_null(fcinfo, 2, "result");
	reply.result = result == (Datum) 0 ? NULL : DatumGetJsonbP(result);
	access_require(CAP_SAGA, NULL);
	require_writable("saga_reply");

	saga = saga_find_by_command(reply.command_id, &id) ? saga_open(&id, true) : NULL;
	if (saga == NULL)
		PG_RETURN_BOOL(false);
	access_require(CAP_SAGA, saga->name);
	taken = saga_take_reply(saga, &reply);
	if (taken)
		saga_save(saga);
	saga_close(saga);
	PG_RETURN_BOOL(taken);
}

static Saga *
open_for_order(const pg_uuid_t *id, const char *function)
{
	Saga *saga;

	require_writable(function);
	check_not_in_own_step(id);
	saga = saga_open(id, true);
	if (saga == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("saga %s does not exist", uuid_to_cstring(id)),
				 errhint("Pass the id that outbox.start_saga() returned. A finished saga is purged after its retention.")));
	return saga;
}

PG_FUNCTION_INFO_V1(outbox_cancel_saga);
Datum
outbox_cancel_saga(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "saga_id"));
	text *reason = arg_reason(fcinfo, 1);
	Saga *saga;

	access_require(CAP_SAGA, NULL);
	saga = open_for_order(id, "cancel_saga");
	access_require(CAP_SAGA, saga->name);
	if (saga_cancel(saga, reason))
		saga_save(saga);
	saga_close(saga);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_resume_saga);
Datum
outbox_resume_saga(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "saga_id"));
	Resumption resumption = arg_choice(fcinfo, 1, "action", resumption_names);
	text *reason = arg_reason(fcinfo, 2);
	Saga *saga;
	char *detail;

	access_require(CAP_ADMIN, NULL);
	saga = open_for_order(id, "resume_saga");
	detail = psprintf("%s the %s of step %s", resumption_names[resumption], saga->undoing ? "compensation" : "action",
					  quoted(saga_step(saga)->definition->name));
	saga_resume(saga, resumption);
	saga_save(saga);
	saga_close(saga);
	intervention_record("resume_saga", uuid_to_cstring(id), reason, detail);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_saga_status);
Datum
outbox_saga_status(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "saga_id"));
	ReturnSetInfo *rows = compat_materialize(fcinfo);
	SqlResult *found;

	access_require(CAP_SAGA, NULL);
	found = sql_run("SELECT state, step, results, error || coalesce(said, ''), name FROM outbox._sagas WHERE id = $1",
					SQL_UUID(id));
	if (found->count > 0)
	{
		access_require(CAP_SAGA, sql_text(found, 0, found->ncolumns - 1));
		tuplestore_putvalues(rows->setResult, rows->setDesc, found->values, found->nulls);
	}
	return (Datum) 0;
}
