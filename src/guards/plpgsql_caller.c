/*
 * plpgsql_caller.c
 *	  Recognizing the PL/pgSQL statements that run a query to its end and may use only some of its rows.
 *
 * To the executor they look like any other caller.  Only PL/pgSQL's own state
 * shows the statement, and its error context leads to that.
 */
#include "postgres.h"

#include "guards/plpgsql_caller.h"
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

/* NULL if the context is not PL/pgSQL's. */
static const PLpgSQL_stmt *
running_statement(const ErrorContextCallback *context)
{
	if (context == NULL || !belongs_to_plpgsql(context))
		return NULL;
	return ((const PLpgSQL_execstate *) context->arg)->err_stmt;
}

bool
plpgsql_may_drop_rows(const QueryDesc *query)
{
	const PLpgSQL_stmt *statement;

	/* SPI adds a context of its own when it runs a statement, such as RETURN QUERY, but none when it fetches. */
	if (query->dest->mydest == DestTuplestore)
		return running_statement(error_context_stack) != NULL;
	if (query->dest->mydest != DestSPI || error_context_stack == NULL)
		return false;
	statement = running_statement(error_context_stack->previous);
	return statement != NULL && statement->cmd_type == PLPGSQL_STMT_DYNEXECUTE &&
		   ((const PLpgSQL_stmt_dynexecute *) statement)->into;
}
