/*
 * orchestrator.c
 *	  The SQL functions that define, start, answer, steer and show a saga.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "core/access.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/ids.h"
#include "core/intervention.h"
#include "core/names.h"
#include "core/sql.h"
#include "saga/erase.h"
#include "saga/function.h"
#include "saga/machine.h"
#include "saga/parse.h"
#include "saga/saga.h"

static const char *const resumption_names[] = {"retry", "skip", "fail", NULL};

/* An input or a result, which will travel inside commands.  NULL for NULL. */
static Jsonb *
arg_embedded(FunctionCallInfo fcinfo, int n, const char *name)
{
	return PG_ARGISNULL(n) ? NULL : DatumGetJsonbP(check_embedded_payload(PG_GETARG_DATUM(n), name));
}

PG_FUNCTION_INFO_V1(outbox_define_saga);
Datum
outbox_define_saga(PG_FUNCTION_ARGS)
{
	Definition definition = {.name = arg_name(fcinfo, 0, "name")};

	definition.steps = steps_parse(DatumGetJsonbP(arg_payload(fcinfo, 1, "steps")));
	access_require(CAP_ADMIN, NULL);
	require_writable("define_saga");
	if (steps_resolve(definition.steps))
		definition.search_path = cstring_to_text(namespace_search_path);
	definition.defined_by = cstring_to_text(GetUserNameFromId(GetUserId(), false));
	PG_RETURN_INT32(definition_store(&definition));
}

PG_FUNCTION_INFO_V1(outbox_start_saga);
Datum
outbox_start_saga(PG_FUNCTION_ARGS)
{
	text *name = arg_name(fcinfo, 0, "name");
	text *key = arg_key(fcinfo, 1, "key");
	Datum input = JsonbPGetDatum(DatumGetJsonbP(check_embedded_payload(arg_required(fcinfo, 2, "input"), "input")));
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
	else if (saga->input != (Datum) 0 && !DatumGetBool(DirectFunctionCall2(jsonb_eq, saga->input, input)))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_PARAMS_DIFFER),
				 errmsg("key %s of saga %s was already used with other input", quoted(key), quoted(name)),
				 errhint("Send a retry unchanged, and give a new saga a new key.")));
	saga_close(saga);
	PG_RETURN_UUID_P(&saga->id);
}

/* Waits for the saga's lock.  NULL if there is no such saga. */
static Saga *
open_for_change(const pg_uuid_t *id)
{
	require_outside_own_step(id);
	return saga_open(id, true);
}

/* Returns "changed". */
static bool
save_and_close(Saga *saga, bool changed)
{
	if (changed)
		saga_save(saga);
	saga_close(saga);
	return changed;
}

PG_FUNCTION_INFO_V1(outbox_saga_reply);
Datum
outbox_saga_reply(PG_FUNCTION_ARGS)
{
	Reply reply = {.command_id = arg_key(fcinfo, 0, "command_id")};
	pg_uuid_t id;
	Saga *saga;

	reply.ok = DatumGetBool(arg_required(fcinfo, 1, "ok"));
	reply.result = arg_embedded(fcinfo, 2, "result");
	access_require(CAP_SAGA, NULL);
	require_writable("saga_reply");

	saga = saga_find_by_command(reply.command_id, &id) ? open_for_change(&id) : NULL;
	if (saga == NULL)
		PG_RETURN_BOOL(false);
	access_require(CAP_SAGA, saga->name);
	PG_RETURN_BOOL(save_and_close(saga, saga_take_reply(saga, &reply)));
}

PG_FUNCTION_INFO_V1(outbox_signal_saga);
Datum
outbox_signal_saga(PG_FUNCTION_ARGS)
{
	text *name = arg_name(fcinfo, 0, "name");
	text *key = arg_key(fcinfo, 1, "key");
	text *signal = arg_name(fcinfo, 2, "signal");
	bool ok = DatumGetBool(arg_required(fcinfo, 3, "ok"));
	Jsonb *result = arg_embedded(fcinfo, 4, "result");
	Saga *by_key;
	Saga *saga;

	access_require(CAP_SAGA, name);
	require_writable("signal_saga");
	by_key = saga_open_key(name, key);
	saga_close(by_key);
	saga = by_key->row.exists ? open_for_change(&by_key->id) : NULL;
	if (saga == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("there is no saga %s with key %s", quoted(name), quoted(key)),
				 errhint("Pass the name and key that outbox.start_saga() was given. "
						 "A finished saga is purged after its retention.")));
	PG_RETURN_BOOL(save_and_close(saga, saga_take_signal(saga, signal, ok, result)));
}

static Saga *
open_existing(const pg_uuid_t *id, const char *function)
{
	Saga *saga;

	require_writable(function);
	saga = open_for_change(id);
	if (saga == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("saga %s does not exist", uuid_to_cstring(id)),
				 errhint("Pass the id that outbox.start_saga() returned. "
						 "A finished saga is purged after its retention.")));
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
	saga = open_existing(id, "cancel_saga");
	access_require(CAP_SAGA, saga->name);
	(void) save_and_close(saga, saga_cancel(saga, reason));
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
	const Step *step;
	char *detail;

	access_require(CAP_ADMIN, NULL);
	saga = open_existing(id, "resume_saga");
	step = &saga->steps[saga->position];
	detail = psprintf("%s the %s of step %s", resumption_names[resumption],
					  step_is_undoing(step) ? "compensation" : "action", quoted(step->definition->name));
	saga_resume(saga, resumption);
	(void) save_and_close(saga, true);
	intervention_record("resume_saga", uuid_to_cstring(id), reason, detail);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(outbox_erase_saga);
Datum
outbox_erase_saga(PG_FUNCTION_ARGS)
{
	const pg_uuid_t *id = DatumGetUUIDP(arg_required(fcinfo, 0, "saga_id"));
	text *reason = arg_reason(fcinfo, 1);
	Saga *saga;

	access_require(CAP_ADMIN, NULL);
	saga = open_existing(id, "erase_saga");
	if (!saga_is_finished(saga))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("cannot erase saga %s: it is %s", uuid_to_cstring(id), saga_state_names[saga->state]),
				 errdetail("Its remaining steps need its input and results."),
				 errhint("Let it finish, or end it with outbox.cancel_saga() or outbox.resume_saga().")));
	saga_erase(saga);
	saga_close(saga);
	intervention_record("erase_saga", uuid_to_cstring(id), reason, NULL);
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
