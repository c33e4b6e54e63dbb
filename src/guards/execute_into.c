/*
 * execute_into.c
 *	  Recognizing PL/pgSQL's EXECUTE ... INTO.
 *
 * To the executor it looks like any query that is run to its end.  Only
 * PL/pgSQL's own state shows the INTO, and its error context leads to that.
 */
#include "postgres.h"

#include "guards/execute_into.h"
#include "plpgsql.h"

#define CONTEXT_PREFIX "PL/pgSQL"

/* The callback is private to its library, so it is known by what it prints. */
static bool
belongs_to_plpgsql(const ErrorContextCallback *context)
{
	ErrorContextCallback *stack = error_context_stack;
	ErrorContextCallback alone = {.callback = context->callback, .arg = context->arg};
	const char *text;

	error_context_stack = &alone;
	text = GetErrorContextStack();
	error_context_stack = stack;
	return text != NULL && strncmp(text, CONTEXT_PREFIX, strlen(CONTEXT_PREFIX)) == 0;
}

bool
is_execute_into(void)
{
	/* The innermost context is SPI's. */
	const ErrorContextCallback *caller = error_context_stack != NULL ? error_context_stack->previous : NULL;
	const PLpgSQL_stmt *statement;

	if (caller == NULL || !belongs_to_plpgsql(caller))
		return false;
	statement = ((const PLpgSQL_execstate *) caller->arg)->err_stmt;
	return statement != NULL && statement->cmd_type == PLPGSQL_STMT_DYNEXECUTE &&
		   ((const PLpgSQL_stmt_dynexecute *) statement)->into;
}
