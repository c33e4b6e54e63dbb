/*
 * function.c
 *	  Running a step's function as its owner, and as nobody else.
 *
 * The session belongs to the maintainer, often a superuser.  The function must
 * leave nothing in it that runs later, or changes what later code means.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "core/transaction.h"
#include "core/args.h"
#include "core/handler.h"
#include "core/names.h"
#include "core/run_as.h"
#include "saga/function.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

/* A timeout that suits a reply could cut short even a quick function on a busy server. */
#define SHORTEST_RUN (5 * USECS_PER_SEC)

static volatile sig_atomic_t timed_out = false;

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
	operation->function = cstring_to_text(quote_qualified_identifier(get_namespace_name(schema), get_func_name(handler.fn_oid)));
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
				 errmsg("function %s now belongs to role %s, and role %s, which defined the saga, is not a member of it",
						text_to_cstring(operation->function), quoted_cstring(owner_name), quoted(definition->defined_by))));
}

static void
cancel_function(void)
{
	timed_out = true;
	QueryCancelPending = true;
	InterruptPending = true;
}

bool
function_timed_out(void)
{
	return timed_out;
}

/* Names mean what they meant to the saga's author, whatever the maintainer's session has in it. */
static void
pin_search_path(const Definition *definition)
{
	char *path = text_to_cstring(definition->search_path);

	(void) set_config_option("search_path", path[strspn(path, " ")] == '\0' ? "pg_temp" : psprintf("%s, pg_temp", path),
							 PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

typedef struct Call
{
	const Definition *definition;
	const Operation *operation;
	Oid function;
	Jsonb *command;
	Jsonb *result;
} Call;

static void
call_as_owner(void *arg)
{
	Call *call = arg;
	FmgrInfo handler;
	Datum result;
	bool isnull;

	pin_search_path(call->definition);
	handler_lookup(&handler, call->operation->function, JSONBOID, JSONBOID);
	if (handler.fn_oid != call->function)
		ereport(ERROR,
				(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				 errmsg("function %s was replaced as it was about to run", text_to_cstring(call->operation->function))));
	result = handler_call(&handler, JsonbPGetDatum(call->command), &isnull);
	call->result = isnull ? NULL : DatumGetJsonbP(result);
}

Jsonb *
function_call(const Definition *definition, const Operation *operation, int64 timeout, Jsonb *command)
{
	static TimeoutId timer = MAX_TIMEOUTS;
	Call call = {.definition = definition, .operation = operation, .command = command};
	Oid owner;

	timed_out = false;
	call.function = find_function(operation->function);
	owner = owner_of(call.function);
	check_owner(definition, operation, owner);

	/* run_as() refuses a deferred trigger, so deferred constraints are made immediate, to be of any use. */
	set_all_constraints(false);

	if (timer == MAX_TIMEOUTS)
		timer = RegisterTimeout(USER_TIMEOUT, cancel_function);
	enable_timeout_at(timer, GetCurrentTimestamp() + Max(timeout, SHORTEST_RUN));
	PG_TRY();
	{
		run_as(owner, call_as_owner, &call);
	}
	PG_FINALLY();
	{
		disable_timeout(timer, false);

		/* It fired as the function ended, and must not hit what runs next. */
		if (timed_out)
			QueryCancelPending = false;
	}
	PG_END_TRY();
	return call.result == NULL ? NULL : DatumGetJsonbP(check_payload(JsonbPGetDatum(call.result), "result"));
}
