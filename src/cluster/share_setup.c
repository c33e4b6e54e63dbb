/*
 * share_setup.c
 *	  Taking the coordinator's set-up to every node of a Citus cluster.
 *
 * Citus copies no rows of a local table, but it does copy a function: to every
 * node in the same transaction, and to each node that joins later.  So the
 * coordinator writes its subscriptions, grants and retentions into the body of
 * a function whenever they change.  On a worker, an event trigger sees that
 * function arrive and applies what differs from its previous body.  Whatever an
 * operator has set on that worker alone is left as it is.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "cluster/tasks.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "core/citus.h"
#include "core/lock.h"
#include "core/restore.h"
#include "core/sql.h"
#include "core/version.h"

/* Its argument makes it depend on the extension, so that a new node gets the extension first. */
#define CARRIER "outbox._shared_setup(outbox.claim_result)"
#define CARRIER_NAME "outbox._shared_setup"

/* Within LOCK_SPACE_RETENTION; the keys and the log use other ids. */
#define SHARED_SETUP_LOCK UINT64CONST(0x7365747570)

#define CATCH_UP_PERIOD_MS 10000

#define CURRENT_SETUP "(SELECT coalesce(jsonb_agg(s ORDER BY kind, name), '[]') FROM outbox._setup s)"

/* How a worker applies one kind of item.  $1 is the item's name, and $2 its value or the value that it had. */
typedef struct Applier
{
	const char *kind;
	const char *set;
	const char *remove;
} Applier;

#define SUBSCRIPTION_SETTINGS \
	" FROM jsonb_to_record($2) AS s (topics text[], start text, lanes int, max_attempts int, backoff interval," \
	" max_backoff interval, on_dead text, max_leases int)"

/* In the order in which they are applied. */
static const Applier appliers[] = {
	{"grant",
	 "SELECT outbox.revoke_access(($2 ->> 0)::name, $2 ->> 1);"
	 "SELECT outbox.grant_access(($2 ->> 0)::name, $2 ->> 1, names) FROM jsonb_array_elements_text($2 -> 2) AS names",
	 "SELECT outbox.revoke_access(rolname, $2 ->> 1) FROM pg_roles WHERE rolname = $2 ->> 0"},
	{"retention",
	 "SELECT outbox.set_retention($1, ($2 #>> '{}')::interval)",
	 "SELECT outbox.reset_retention($1)"},
	{"event retention",
	 "SELECT outbox.set_event_retention(($2 #>> '{}')::interval, $1)",
	 "SELECT outbox.reset_event_retention($1)"},
	{"subscription",
	 "SELECT CASE WHEN EXISTS (SELECT FROM outbox.subscription WHERE name = $1)"
	 " THEN outbox.alter_subscription($1, topics, max_attempts, backoff, max_backoff, on_dead, NULL, lanes, max_leases)"
	 " ELSE outbox.subscribe($1, topics, start, lanes, max_attempts, backoff, max_backoff, on_dead, max_leases)"
	 " END" SUBSCRIPTION_SETTINGS,
	 "SELECT outbox.unsubscribe($1)"},
	{"pause",
	 "SELECT outbox.alter_subscription($1, paused => true)",
	 "SELECT outbox.alter_subscription(name, paused => false) FROM outbox.subscription WHERE name = $1"}};

/* The statement that would bring the function up to date, or NULL if it is. */
static char *
carrier_update(void)
{
	SqlResult *update = sql_run_latest(
		"SELECT format('CREATE OR REPLACE FUNCTION " CARRIER " RETURNS jsonb LANGUAGE sql AS %L', body)"
		" FROM format('SELECT %L::pg_catalog.jsonb', " CURRENT_SETUP ") AS body"
		" WHERE body IS DISTINCT FROM (SELECT prosrc FROM pg_proc WHERE oid = to_regprocedure('" CARRIER "'))");

	return update->count > 0 ? sql_cstring(update, 0, 0) : NULL;
}

static void
share_setup(void)
{
	const char *update;

	if (citus_role() != CITUS_COORDINATOR || creating_extension || session_is_restoring() || !extension_is_updated() ||
		carrier_update() == NULL)
		return;

	/* A body that Citus did not send would pass for shared from then on. */
	if (strcmp(GetConfigOption("citus.enable_ddl_propagation", false, false), "on") != 0)
		return;

	/* Two changes at once must not each write a body that lacks the other. */
	lock_acquire(LOCK_SPACE_RETENTION, SHARED_SETUP_LOCK, ExclusiveLock);
	update = carrier_update();
	if (update != NULL)
		sql_run_once(update);
}

/* No trigger fires when a role is renamed or dropped, and a new node would get its grants under the old name. */
static bool
catch_up(void)
{
	share_setup();
	return false;
}

const MaintenanceTask cluster_tasks[] = {
	{.name = "share set-up", .run = catch_up, .period_ms = CATCH_UP_PERIOD_MS},
	{.name = NULL},
};

/* Citus gives a new node its objects in no fixed order.  When it comes to the role, it alters this one to match. */
static void
create_missing_roles(void)
{
	SqlResult *missing =
		sql_run_latest("SELECT DISTINCT format('CREATE ROLE %I', value ->> 0) FROM outbox.applied_setup"
					   " WHERE kind = 'grant' AND value ->> 0 NOT IN (SELECT rolname FROM pg_roles)");

	for (uint64 i = 0; i < missing->count; i++)
		sql_run_once(sql_cstring(missing, i, 0));
}

static void
apply_each(const char *statement, const char *kind, const SqlResult *items)
{
	for (uint64 i = 0; i < items->count; i++)
	{
		if (strcmp(text_to_cstring(sql_text(items, i, 0)), kind) == 0)
			sql_run_latest(statement, SQL_TEXT(sql_text(items, i, 1)), SQL_JSONB(sql_datum(items, i, 2)));
	}
}

#define SHARED_ITEMS "jsonb_to_recordset(" CARRIER_NAME "(NULL)) AS shared (kind text, name text, value jsonb)"

static void
apply_setup(void)
{
	SqlResult *removed =
		sql_run_latest("DELETE FROM outbox.applied_setup"
					   " WHERE (kind, name) NOT IN (SELECT kind, name FROM " SHARED_ITEMS ") RETURNING *");
	SqlResult *changed = sql_run_latest("INSERT INTO outbox.applied_setup AS applied SELECT * FROM " SHARED_ITEMS
										" ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value"
										" WHERE applied.value <> excluded.value RETURNING *");

	create_missing_roles();
	for (size_t i = 0; i < lengthof(appliers); i++)
	{
		apply_each(appliers[i].remove, appliers[i].kind, removed);
		apply_each(appliers[i].set, appliers[i].kind, changed);
	}
}

PG_FUNCTION_INFO_V1(outbox_setup_changed);
Datum
outbox_setup_changed(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._setup_changed() must be called as a trigger")));
	share_setup();
	return PointerGetDatum(NULL);
}

/* Only a superuser can create a function in schema outbox, so a worker may trust what it says. */
static bool
is_carrier(const CreateFunctionStmt *statement)
{
	return list_length(statement->funcname) == 2 && strcmp(NameListToString(statement->funcname), CARRIER_NAME) == 0;
}

PG_FUNCTION_INFO_V1(outbox_follow_cluster);
Datum
outbox_follow_cluster(PG_FUNCTION_ARGS)
{
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._follow_cluster() must be called as an event trigger")));
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsA(statement, CreateFunctionStmt))
		share_setup();
	else if (is_carrier((CreateFunctionStmt *) statement) &&
			 citus_role() == CITUS_WORKER)
		apply_setup();
	PG_RETURN_VOID();
}
