/*
 * in_server.c
 *	  Runs libFuzzer inside a backend, for the parsers that need one.
 *
 * The target is the SQL function fuzz(text), and whatever it does is rolled
 * back.  An error is how bad input should end, unless it is an internal one or
 * a failed ASSERT.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

PG_MODULE_MAGIC;

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*callback)(const uint8_t *data, size_t size));

static Oid target;
static MemoryContext input_memory;

static void
abort_if_bug(const ErrorData *error)
{
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_INTERNAL_ERROR && error->sqlerrcode != ERRCODE_ASSERT_FAILURE)
		return;
	fprintf(stderr, "%s: %s\n", unpack_sql_state(error->sqlerrcode), error->message);
	abort();
}

static int
try_input(const uint8_t *data, size_t size)
{
	ResourceOwner owner = CurrentResourceOwner;

	if (!pg_verifymbstr((const char *) data, (int) size, true))
		return 0;
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(input_memory);
	PG_TRY();
	{
		(void) OidFunctionCall1(target, PointerGetDatum(cstring_to_text_with_len((const char *) data, (int) size)));
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(input_memory);
		abort_if_bug(CopyErrorData());
		FlushErrorState();
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = owner;
	MemoryContextReset(input_memory);
	return 0;
}

/* run_fuzzer(target regproc, command_line text[]) ends the process with libFuzzer's exit code. */
PG_FUNCTION_INFO_V1(run_fuzzer);
Datum
run_fuzzer(PG_FUNCTION_ARGS)
{
	Datum *words;
	int argc;
	char **argv;

	target = PG_GETARG_OID(0);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &words, NULL, &argc);
	argv = palloc0(sizeof(char *) * (argc + 1));
	for (int i = 0; i < argc; i++)
		argv[i] = TextDatumGetCString(words[i]);
	input_memory = AllocSetContextCreate(TopMemoryContext, "fuzzer input", ALLOCSET_DEFAULT_SIZES);

	/* libFuzzer finds hangs with this signal, but takes it over from nobody. */
	(void) signal(SIGALRM, SIG_DFL);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, try_input));
}
