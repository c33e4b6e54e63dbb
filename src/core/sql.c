/*
 * sql.c
 *	  Running the extension's own statements, for cold paths.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "core/sql.h"
#include "core/store.h"
#include "executor/spi.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#define MAX_ARGS (STORE_MAX_COLUMNS + 1)

typedef struct SavedPlan
{
	const char *query; /* the hash key */
	SPIPlanPtr plan;
} SavedPlan;

static HTAB *saved_plans = NULL;

static uint32
hash_query(const void *key, Size size)
{
	const char *query = *(const char *const *) key;

	return hash_bytes((const unsigned char *) query, (int) strlen(query));
}

static int
compare_queries(const void *a, const void *b, Size size)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

static SPIPlanPtr
plan_for(const char *query, Oid *types, int nargs)
{
	SavedPlan *saved;
	SPIPlanPtr plan;

	if (saved_plans == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(char *), .entrysize = sizeof(SavedPlan), .hash = hash_query, .match = compare_queries};

		saved_plans = hash_create("outbox plans", 64, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE);
	}
	saved = hash_search(saved_plans, &query, HASH_FIND, NULL);
	if (saved != NULL)
		return saved->plan;

	plan = SPI_prepare(query, nargs, types);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare \"%s\": %s", query, SPI_result_code_string(SPI_result));
	query = MemoryContextStrdup(TopMemoryContext, query);
	saved = hash_search(saved_plans, &query, HASH_ENTER, NULL);
	saved->plan = plan;
	return plan;
}

static SqlResult *
copy_result(MemoryContext destination)
{
	MemoryContext spi = MemoryContextSwitchTo(destination);
	SqlResult *result = palloc0(sizeof(SqlResult));
	SPITupleTable *rows = SPI_tuptable;

	result->count = SPI_processed;
	if (rows != NULL)
	{
		result->ncolumns = rows->tupdesc->natts;
		result->values = palloc(sizeof(Datum) * result->count * result->ncolumns);
		result->nulls = palloc(sizeof(bool) * result->count * result->ncolumns);
		for (uint64 row = 0; row < result->count; row++)
		{
			heap_deform_tuple(rows->vals[row], rows->tupdesc, &sql_datum(result, row, 0), &sql_isnull(result, row, 0));
			for (int i = 0; i < result->ncolumns; i++)
			{
				Form_pg_attribute column = TupleDescAttr(rows->tupdesc, i);
				Datum *value = &sql_datum(result, row, i);

				if (sql_isnull(result, row, i))
					*value = (Datum) 0;
				else if (column->attlen == -1)
					*value = PointerGetDatum(PG_DETOAST_DATUM_COPY(*value));
				else
					*value = datumCopy(*value, column->attbyval, column->attlen);
			}
		}
	}
	MemoryContextSwitchTo(spi);
	return result;
}

static SqlResult *
execute(SqlSnapshot snapshot, const char *query, const SqlArg *args, int nargs)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid types[MAX_ARGS];
	Datum values[MAX_ARGS];
	char nulls[MAX_ARGS];
	SPIPlanPtr plan;
	SqlResult *result;
	int status;

	for (int i = 0; i < nargs; i++)
	{
		types[i] = args[i].type;
		values[i] = args[i].value;
		nulls[i] = args[i].isnull ? 'n' : ' ';
	}

	SPI_connect();
	plan = snapshot == SQL_ONCE ? SPI_prepare(query, nargs, types) : plan_for(query, types, nargs);
	if (snapshot == SQL_SNAPSHOT_LATEST)
		status = SPI_execute_snapshot(plan, values, nulls, GetLatestSnapshot(), InvalidSnapshot, false, true, 0);
	else
		status = SPI_execute_plan(plan, values, nulls, false, 0);
	if (status < 0)
		elog(ERROR, "could not run \"%s\": %s", query, SPI_result_code_string(status));
	result = copy_result(caller);
	SPI_finish();
	return result;
}

/* The role that owns the extension's tables. */
static Oid
extension_owner(void)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(store_lookup("access_grant")));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for table \"outbox.access_grant\"");
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* After an error, the abort restores the user and the settings. */
SqlResult *
sql_run_array(SqlSnapshot snapshot, const char *query, const SqlArg *args, int nargs)
{
	bool needs_snapshot = !ActiveSnapshotSet();
	Oid caller;
	int security_context;
	int guc_level;
	SqlResult *result;

	if (needs_snapshot)
		PushActiveSnapshot(GetTransactionSnapshot());
	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(extension_owner(), security_context | SECURITY_LOCAL_USERID_CHANGE);
	guc_level = NewGUCNestLevel();
	(void) set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);

	result = execute(snapshot, query, args, nargs);

	AtEOXact_GUC(true, guc_level);
	SetUserIdAndSecContext(caller, security_context);
	if (needs_snapshot)
		PopActiveSnapshot();
	return result;
}

SqlResult *
sql_run_list(SqlSnapshot snapshot, const char *query, ...)
{
	SqlArg args[MAX_ARGS];
	int nargs = 0;
	va_list list;

	va_start(list, query);
	for (SqlArg arg = va_arg(list, SqlArg); OidIsValid(arg.type) && nargs < MAX_ARGS; arg = va_arg(list, SqlArg))
		args[nargs++] = arg;
	va_end(list);
	return sql_run_array(snapshot, query, args, nargs);
}

SqlArg
sql_cstring_arg(const char *value)
{
	return SQL_TEXT(value == NULL ? NULL : cstring_to_text(value));
}

SqlArg
sql_duration_arg(int64 microseconds)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = microseconds;
	return sql_pointer_arg(INTERVALOID, interval);
}
