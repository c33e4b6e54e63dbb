/*
 * readable.c
 *	  Telling a client whether it can read a value, before reading it fails a whole statement.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/json.h"
#include "core/utf8.h"
#include "utils/builtins.h"

/*
 * These checks hold no lock or pin when they raise their errors, so catching
 * those needs no subtransaction.  Any other error goes on.
 */
PG_FUNCTION_INFO_V1(outbox_why_unreadable);
Datum
outbox_why_unreadable(PG_FUNCTION_ARGS)
{
	MemoryContext caller = CurrentMemoryContext;
	char *volatile problem = NULL;
	Jsonb *value;

	access_require_some();
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	value = PG_GETARG_JSONB_P(0);
	PG_TRY();
	{
		json_check_limits(PointerGetDatum(value), VARSIZE(value), "it", PG_INT32_MAX);
		utf8_require_jsonb(PointerGetDatum(value), "it");
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
			error->sqlerrcode != ERRCODE_UNTRANSLATABLE_CHARACTER)
			PG_RE_THROW();
		FlushErrorState();
		problem = psprintf("%s. %s", error->message, error->detail ? error->detail : "");
	}
	PG_END_TRY();
	if (problem == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(problem));
}
