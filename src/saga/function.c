/*
 * function.c
 *	  Finding a step's function, and calling it within its time limit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "core/args.h"
#include "core/errors.h"
#include "core/handler.h"
#include "core/ids.h"
#include "core/names.h"
#include "core/run_as.h"
#include "core/transaction.h"
#include "saga/function.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

/* A timeout that suits a reply could cut short even a quick function on a busy server. */
#define SHORTEST_RUN (5 * USECS_PER_SEC)

/* A function that has ignored its cancel for this long is stopped by ending the process. */
#define LONGEST_OVERRUN (5 * USECS_PER_SEC)

typedef struct Call
{
	const Definition *definition;
	const Operation *operation;
	Oid function;
	Jsonb *command;
	Jsonb *result;
} Call;

/* The saga whose function is running. */
static const pg_uuid_t *calling_saga = NULL;

/* Whether that function is past its time limit. */
static volatile sig_atomic_t overdue = false;

static Oid
owner_of(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);
	return owner;
}

void
function_resolve(Operation *operation)
{
	FmgrInfo handler;
	Oid schema;
	Oid owner;

	handler_lookup(&handler, operation->function, JSONBOID, JSONBOID);
	schema = get_func_namespace(handler.fn_oid);
	owner = owner_of(handler.fn_oid);
	if (isAnyTempNamespace(schema))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("function %s is temporary", quoted(operation->function)),
				 errhint("Steps run in other sessions. Create the function in an ordinary schema.")));
	if (!compat_can_set_role(GetUserId(), owner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("must be a member of role %s", quoted_cstring(GetUserNameFromId(owner, false))),
				 errdetail("A step runs as its function's owner."),
				 errhint("Define the saga as a member of that role, or change the function's owner.")));
	operation->function = cstring_to_text(
		quote_qualified_identifier(get_namespace_name(schema), get_func_name(handler.fn_oid)));
	operation->owner = cstring_to_text(GetUserNameFromId(owner, false));
}

/* The maintainer need have no right on the schema. */
static Oid
find_function(const text *name)
{
	Oid argument = JSONBOID;
	Oid function = InvalidOid;
	List *parts;

	if (SplitIdentifierString(text_to_cstring(name), '.', &parts) && list_length(parts) == 2)
		function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(lsecond(parts)),
								   PointerGetDatum(buildoidvector(&argument, 1)),
								   ObjectIdGetDatum(get_namespace_oid(linitial(parts), true)));
	if (!OidIsValid(function))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("function %s(jsonb) does not exist", text_to_cstring(name))));
	return function;
}

/* The function may have been given away, or dropped and made again, since the saga was defined. */
static void
check_owner(const Definition *definition, const Operation *operation, Oid owner)
{
	char *owner_name = GetUserNameFromId(owner, false);
	Oid definer;

	if (strcmp(owner_name, text_to_cstring(operation->owner)) == 0)
		return;
	definer = get_role_oid(text_to_cstring(definition->defined_by), true);
	if (!OidIsValid(definer) || !compat_can_set_role(definer, owner))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("function %s now belongs to role %s, and role %s, which defined the saga, "
						"is not a member of it",
						text_to_cstring(operation->function), quoted_cstring(owner_name),
						quoted(definition->defined_by))));
}

/* Names mean what they meant to the saga's author, whatever the maintainer's session has in it. */
static void
pin_search_path(const Definition *definition)
{
	char *path = text_to_cstring(definition->search_path);

	path = path[strspn(path, " ")] == '\0' ? "pg_temp" : psprintf("%s, pg_temp", path);
	(void) set_config_option("search_path", path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static void
invoke(void *arg)
{
	Call *call = arg;
	const text *name = call->operation->function;
	FmgrInfo handler;
	Datum result;
	bool isnull;

	pin_search_path(call->definition);
	handler_lookup(&handler, name, JSONBOID, JSONBOID);
	if (handler.fn_oid != call->function)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("function %s was replaced as it was about to run", text_to_cstring(name))));
	result = handler_call(&handler, JsonbPGetDatum(call->command), &isnull);
	call->result = isnull ? NULL : DatumGetJsonbP(result);
}

static void
cancel_function(void)
{
	overdue = true;
	QueryCancelPending = true;
	InterruptPending = true;
}

/* An exception handler that catches the cancel rolls a subtransaction back, so the cancel is renewed each time. */
static void
renew_cancel(SubXactEvent event, SubTransactionId id, SubTransactionId parent_id, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && overdue)
		cancel_function();
}

static void
end_process(void)
{
	ProcDiePending = true;
	InterruptPending = true;
}

/* Sets both timers for that deadline, or with DT_NOEND stops them. */
static void
set_time_limit(TimestampTz deadline)
{
	static TimeoutId cancel_timer = MAX_TIMEOUTS;
	static TimeoutId end_timer;

	if (cancel_timer == MAX_TIMEOUTS)
	{
		end_timer = RegisterTimeout(USER_TIMEOUT, end_process);
		cancel_timer = RegisterTimeout(USER_TIMEOUT, cancel_function);
		RegisterSubXactCallback(renew_cancel, NULL);
	}
	if (deadline != DT_NOEND)
	{
		enable_timeout_at(cancel_timer, deadline);
		enable_timeout_at(end_timer, deadline + LONGEST_OVERRUN);
		return;
	}
	disable_timeout(cancel_timer, false);
	disable_timeout(end_timer, false);

	/* The cancel was meant for the function, and must not hit what runs next. */
	if (overdue)
		QueryCancelPending = false;
	overdue = false;
}

Jsonb *
function_call(const Saga *saga, const Step *step, Jsonb *command, bool as_owner)
{
	Call call = {.definition = saga->definition, .operation = step_operation(step), .command = command};
	MemoryContext memory = CurrentMemoryContext;
	Oid owner;

	if (calling_saga != NULL)
		ereport(ERROR, (errcode(ERRCODE_OUTBOX_WRONG_STATE), errmsg("a saga's function cannot run sagas")));
	call.function = find_function(call.operation->function);
	owner = owner_of(call.function);
	check_owner(call.definition, call.operation, owner);

	/* run_as() refuses a deferred trigger, so deferred constraints are made immediate, to be of any use. */
	set_all_constraints(false);

	PG_TRY();
	{
		calling_saga = &saga->id;
		set_time_limit(GetCurrentTimestamp() + Max(step->definition->timeout, SHORTEST_RUN));
		run_as(as_owner ? owner : GetUserId(), invoke, &call);
	}
	PG_CATCH();
	{
		bool ran_past = overdue;

		calling_saga = NULL;
		set_time_limit(DT_NOEND);
		if (!ran_past)
			PG_RE_THROW();
		MemoryContextSwitchTo(memory);
		FlushErrorState();
		ereport(ERROR, (errcode(ERRCODE_QUERY_CANCELED), errmsg("the function ran past the step's timeout")));
	}
	PG_END_TRY();
	calling_saga = NULL;
	set_time_limit(DT_NOEND);
	return call.result == NULL ? NULL : DatumGetJsonbP(check_embedded_payload(JsonbPGetDatum(call.result), "result"));
}

void
require_outside_own_step(const pg_uuid_t *saga_id)
{
	if (calling_saga != NULL && uuid_equal(calling_saga, saga_id))
		ereport(ERROR,
				(errcode(ERRCODE_OUTBOX_WRONG_STATE),
				 errmsg("a step cannot change its own saga"),
				 errhint("Return a result to go on, or raise an error to have the saga compensated.")));
}
