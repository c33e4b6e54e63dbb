/*
 * access.c
 *	  Capabilities: who may call what, and on which names.
 *
 * A backend keeps the grants of the role that last asked.  A trigger on the
 * table of grants, and any change to roles or memberships, makes it forget.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "core/access.h"
#include "core/args.h"
#include "core/citus.h"
#include "core/invalidation.h"
#include "core/names.h"
#include "core/store.h"
#include "core/task.h"
#include "core/version.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

enum
{
	GRANT_GRANTEE,
	GRANT_CAPABILITY,
	GRANT_NAMES
};

static TableDef grant_table = {"access_grant", "regrole text text", {"access_grant_pkey"}};

const char *const capability_names[] = {
	"publish", "consume", "claim", "saga", "coordinate", "monitor", "admin", NULL};

const char *const capability_objects[CAP_ADMIN + 1] = {"topic", "subscription", "scope", "saga"};

/* What a capability gives access to, if a Citus cluster keeps that on its coordinator. */
static const char *const coordinator_only[CAP_ADMIN + 1] = {
	[CAP_CLAIM] = "idempotency keys", [CAP_SAGA] = "sagas", [CAP_COORDINATE] = "global transactions"};

static struct
{
	bool valid;
	uint64 invalidations;
	Oid role;
	List *patterns[CAP_ADMIN + 1];
	MemoryContext memory;
} cached;

static void
roles_changed(Datum arg, int cache, uint32 hash)
{
	cached.valid = false;
	cached.invalidations++;
}

static void
relation_changed(Oid relid)
{
	if (!OidIsValid(relid) || relid == grant_table.oid)
		roles_changed((Datum) 0, 0, 0);
}

static void
remember_grant(Capability capability, const char *pattern)
{
	MemoryContext caller = MemoryContextSwitchTo(cached.memory);

	cached.patterns[capability] = lappend(cached.patterns[capability], cstring_to_text(pattern));
	MemoryContextSwitchTo(caller);
}

static void
load_grants(Oid role)
{
	uint64 invalidations = cached.invalidations;
	Store grants;
	StoreScan scan;

	if (cached.memory == NULL)
	{
		cached.memory = AllocSetContextCreate(TopMemoryContext, "outbox grants", ALLOCSET_SMALL_SIZES);
		watch_relations(relation_changed);
		CacheRegisterSyscacheCallback(AUTHOID, roles_changed, (Datum) 0);
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, roles_changed, (Datum) 0);
		CacheRegisterSyscacheCallback(DATABASEOID, roles_changed, (Datum) 0);
	}
	cached.valid = false;
	memset(cached.patterns, 0, sizeof(cached.patterns));
	MemoryContextReset(cached.memory);

	store_open(&grants, &grant_table, AccessShareLock);
	if (has_privs_of_role(role, grant_table.owner))
		remember_grant(CAP_ADMIN, "*");
	store_scan_begin(&scan, &grants, 0, SnapshotSelf, NULL, 0);
	while (store_scan_next(&scan, ForwardScanDirection))
	{
		if (has_privs_of_role(role, DatumGetObjectId(scan.values[GRANT_GRANTEE])))
			remember_grant(check_choice(scan.values[GRANT_CAPABILITY], "capability", capability_names),
						   TextDatumGetCString(scan.values[GRANT_NAMES]));
	}
	store_scan_end(&scan);
	store_close(&grants);

	cached.role = role;
	cached.valid = cached.invalidations == invalidations;
}

bool
access_has(Capability capability, const text *name)
{
	ListCell *cell;

	/* Every call comes through here, and after a restart any call starts maintenance. */
	task_wake(WORK_ROUTINE, DUE_NOW);
	if (!cached.valid || cached.role != GetUserId())
		load_grants(GetUserId());
	if (cached.patterns[CAP_ADMIN] != NIL)
		return true;
	foreach(cell, cached.patterns[capability])
	{
		if (name == NULL || name_matches(lfirst(cell), name))
			return true;
	}
	return false;
}

void
access_require(Capability capability, const text *name)
{
	const char *role;

	if (capability != CAP_PUBLISH && capability != CAP_CLAIM)
		require_updated_extension();
	citus_require_local_tables();
	if (coordinator_only[capability] != NULL)
		citus_require_coordinator(coordinator_only[capability]);
	if (access_has(capability, name))
		return;
	role = GetUserNameFromId(GetUserId(), false);
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 name != NULL && capability_objects[capability] != NULL
				 ? errmsg("permission denied for %s %s", capability_objects[capability], quoted(name))
				 : errmsg("permission denied for outbox"),
			 errdetail("Role %s lacks the %s capability.", quoted_cstring(role), capability_names[capability]),
			 errhint("An admin can grant it with outbox.grant_access().")));
}

void
access_require_some(void)
{
	for (int capability = 0; capability < CAP_ADMIN; capability++)
	{
		if (access_has(capability, NULL))
			return;
	}
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("permission denied for outbox"),
			 errdetail("Role %s has no capability.", quoted_cstring(GetUserNameFromId(GetUserId(), false))),
			 errhint("An admin can grant one with outbox.grant_access().")));
}

PG_FUNCTION_INFO_V1(outbox_invalidate_cache);
Datum
outbox_invalidate_cache(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("outbox._invalidate_cache() must be called as a trigger")));
	CacheInvalidateRelcache(((TriggerData *) fcinfo->context)->tg_relation);
	return PointerGetDatum(NULL);
}

PG_FUNCTION_INFO_V1(outbox_require_monitor);
Datum
outbox_require_monitor(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(outbox_sees_payloads);
Datum
outbox_sees_payloads(PG_FUNCTION_ARGS)
{
	access_require(CAP_MONITOR, NULL);
	PG_RETURN_BOOL(access_has(CAP_ADMIN, NULL));
}
