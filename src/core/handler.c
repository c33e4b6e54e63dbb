/*
 * handler.c
 *	  Finding and calling a function that a user names.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "core/handler.h"
#include "core/names.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "pgstat.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/varlena.h"

static List *
parse_handler_name(const text *name)
{
	List *parts;
	List *qualified = NIL;
	ListCell *cell;

	if (!SplitIdentifierString(text_to_cstring(name), '.', &parts) || parts == NIL || list_length(parts) > 2)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("handler %s is not the name of a function", quoted(name)),
				 errhint("Write it as name or schema.name, without an argument list.")));
	foreach(cell, parts)
		qualified = lappend(qualified, makeString(lfirst(cell)));
	return qualified;
}

void
handler_lookup(FmgrInfo *handler, const text *name, Oid argument_type, Oid result_type)
{
	Oid function = LookupFuncName(parse_handler_name(name), 1, &argument_type, true);
	AclResult permission;
	List *arguments;

	if (!OidIsValid(function))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("handler %s does not exist", quoted(name)),
				 errhint("Name a function, as name or schema.name, whose one argument is of type %s.",
						 format_type_be(argument_type))));
	if (get_func_prokind(function) != PROKIND_FUNCTION || get_func_retset(function) ||
		(OidIsValid(result_type) && get_func_rettype(function) != result_type))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("%s cannot be a handler", quoted(name)),
				 errhint("A handler is a plain function that returns one %s.",
						 OidIsValid(result_type) ? format_type_be(result_type) : "value or void")));

	permission = compat_function_aclcheck(function, GetUserId());
	if (permission != ACLCHECK_OK)
		aclcheck_error(permission, OBJECT_FUNCTION, get_func_name(function));
	InvokeFunctionExecuteHook(function);

	fmgr_info(function, handler);
	arguments = list_make1(makeNullConst(argument_type, -1, InvalidOid));
	fmgr_info_set_expr((Node *) makeFuncExpr(function, get_func_rettype(function), arguments,
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   handler);
}

Datum
handler_call(FmgrInfo *handler, Datum argument, bool *isnull)
{
	LOCAL_FCINFO(call, 1);
	PgStat_FunctionCallUsage usage;
	Datum result;

	InitFunctionCallInfoData(*call, handler, 1, InvalidOid, NULL, NULL);
	call->args[0].value = argument;
	call->args[0].isnull = false;

	/* As a statement of its own would, so that a STABLE handler sees what came before it. */
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	pgstat_init_function_usage(call, &usage);
	result = FunctionCallInvoke(call);
	pgstat_end_function_usage(&usage, true);
	PopActiveSnapshot();
	*isnull = call->isnull;
	return result;
}
