/*
 * run_as.c
 *	  Running a user's code as a role other than the session's.
 *
 * Switching the user is not enough.  The code shares a session with a role that
 * may be a superuser, and whatever it leaves there runs as that role, at commit
 * or later.  This is what a session can hold, and what is done about each:
 *
 *	deferred triggers, held cursors,	PostgreSQL refuses them in a
 *	prepared statements, LISTEN, roles	security-restricted operation
 *	other cursors						closed here, still as the role
 *	settings							put back here
 *	temporary objects					refused here
 *	session-level advisory locks		refused here
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "core/run_as.h"
#include "core/sql.h"
#include "core/testing.h"
#include "core/transaction.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/portal.h"
#include "utils/syscache.h"

typedef struct Run
{
	Oid role;
	void (*work)(void *arg);
	void *arg;
	MemoryContext memory;
	List *changed_objects; /* the ObjectAddress of each that the work created or altered */
} Run;

static Run *current_run = NULL;
static object_access_hook_type next_access_hook = NULL;

/* A session-level lock would outlast the code, and an unlock could take away a lock of the session's own. */
static void
refuse_session_lock(Oid function)
{
	switch (function)
	{
		case F_PG_ADVISORY_LOCK_INT8:
		case F_PG_ADVISORY_LOCK_INT4_INT4:
		case F_PG_ADVISORY_LOCK_SHARED_INT8:
		case F_PG_ADVISORY_LOCK_SHARED_INT4_INT4:
		case F_PG_TRY_ADVISORY_LOCK_INT8:
		case F_PG_TRY_ADVISORY_LOCK_INT4_INT4:
		case F_PG_TRY_ADVISORY_LOCK_SHARED_INT8:
		case F_PG_TRY_ADVISORY_LOCK_SHARED_INT4_INT4:
		case F_PG_ADVISORY_UNLOCK_INT8:
		case F_PG_ADVISORY_UNLOCK_INT4_INT4:
		case F_PG_ADVISORY_UNLOCK_SHARED_INT8:
		case F_PG_ADVISORY_UNLOCK_SHARED_INT4_INT4:
		case F_PG_ADVISORY_UNLOCK_ALL:
			ereport(ERROR,
					(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					 errmsg("cannot call %s() within security-restricted operation", get_func_name(function)),
					 errdetail("The session belongs to another role."),
					 errhint("Use pg_advisory_xact_lock(), whose lock ends with the transaction.")));
		default:
			break;
	}
}

static void
watch_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_access_hook != NULL)
		next_access_hook(access, catalog, object, column, arg);
	if (current_run == NULL)
		return;

	if (access == OAT_FUNCTION_EXECUTE)
		refuse_session_lock(object);
	else if (access == OAT_POST_CREATE || access == OAT_POST_ALTER)
	{
		/* The catalog row is not visible yet, so its schema is looked up when the work is over. */
		MemoryContext caller = MemoryContextSwitchTo(current_run->memory);
		ObjectAddress *address = palloc(sizeof(ObjectAddress));

		ObjectAddressSet(*address, catalog, object);
		current_run->changed_objects = lappend(current_run->changed_objects, address);
		MemoryContextSwitchTo(caller);
	}
}

/* False also for an object that has been dropped again. */
static bool
is_temporary(const ObjectAddress *address)
{
	int cache;
	AttrNumber schema_column;
	HeapTuple tuple;
	bool isnull;
	Oid schema;

	if (!is_objectclass_supported(address->classId))
		return false;
	cache = get_object_catcache_oid(address->classId);
	schema_column = get_object_attnum_namespace(address->classId);
	if (cache < 0 || schema_column == InvalidAttrNumber)
		return false;
	tuple = SearchSysCache1(cache, ObjectIdGetDatum(address->objectId));
	if (!HeapTupleIsValid(tuple))
		return false;
	schema = DatumGetObjectId(SysCacheGetAttr(cache, tuple, schema_column, &isnull));
	ReleaseSysCache(tuple);
	return isAnyTempNamespace(schema);
}

/*
 * PostgreSQL refuses only temporary tables.  A temporary domain named "text"
 * would stand in for that type, and run its check in the session's next query.
 */
static void
refuse_temporary_objects(const List *objects)
{
	const ListCell *cell;

	if (objects != NIL)
		CommandCounterIncrement();
	foreach(cell, objects)
	{
		if (is_temporary(lfirst(cell)))
			ereport(ERROR,
					(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					 errmsg("cannot create temporary objects within security-restricted operation"),
					 errdetail("The session belongs to another role."),
					 errhint("Use an ordinary schema.")));
	}
}

/* ThereAreNoReadyPortals() abandons its scan when it finds one, and the subtransaction's commit would warn of that. */
static bool
any_cursor_is_open(void)
{
	if (ThereAreNoReadyPortals())
		return false;
	AtEOSubXact_HashTables(false, GetCurrentTransactionNestLevel());
	return true;
}

/* Closes the cursors that this subtransaction opened, and says whether there were any. */
static bool
close_cursors(void)
{
	SqlResult *names;
	bool found = false;

	if (!any_cursor_is_open() || TEST_DISABLED("run_as_cursors"))
		return false;
	names = sql_run("SELECT name FROM pg_cursor()");
	for (uint64 i = 0; i < names->count; i++)
	{
		Portal portal = GetPortalByName(sql_cstring(names, i, 0));

		if (portal == NULL || portal->createSubid != GetCurrentSubTransactionId())
			continue;

		/* PL/Perl pins its cursors, and a procedure's commit runs a pinned cursor to its end. */
		if (portal->portalPinned)
			UnpinPortal(portal);
		PortalDrop(portal, false);
		found = true;
	}
	return found;
}

/* After an error, the abort of the subtransaction restores the user and the settings, and drops the cursors. */
static void
run_restricted(void *arg)
{
	Run *run = arg;
	int restriction = TEST_DISABLED("run_as_restriction") ? 0 : SECURITY_RESTRICTED_OPERATION;
	Oid caller;
	int security_context;
	int guc_level;

	GetUserIdAndSecContext(&caller, &security_context);
	SetUserIdAndSecContext(run->role, security_context | SECURITY_LOCAL_USERID_CHANGE | restriction);
	guc_level = NewGUCNestLevel();

	run->work(run->arg);

	/* Closing a cursor finishes its query, which may open another. */
	while (close_cursors())
		CHECK_FOR_INTERRUPTS();
	if (!TEST_DISABLED("run_as_temporary"))
		refuse_temporary_objects(run->changed_objects);

	/* Ending the level as aborted undoes even a plain SET. */
	AtEOXact_GUC(false, guc_level);
	SetUserIdAndSecContext(caller, security_context);
}

void
run_as(Oid role, void (*work)(void *arg), void *arg)
{
	static bool is_hooked = false;
	Run run = {.role = role, .work = work, .arg = arg, .memory = CurrentMemoryContext};
	Run *outer = current_run;
	ErrorData *volatile error = NULL;

	if (!is_hooked)
	{
		next_access_hook = object_access_hook;
		object_access_hook = watch_access;
		is_hooked = true;
	}

	/* The subtransaction tells the work's cursors from the caller's. */
	current_run = &run;
	PG_TRY();
	{
		error = try_in_subtransaction(run_restricted, &run);
	}
	PG_FINALLY();
	{
		current_run = outer;
	}
	PG_END_TRY();
	if (error != NULL)
		ReThrowError(error);
}
