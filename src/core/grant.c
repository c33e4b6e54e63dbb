/*
 * grant.c
 *	  Giving capabilities to roles, and taking them back.
 */
#include "postgres.h"

#include "core/access.h"
#include "core/args.h"
#include "core/dump_rights.h"
#include "core/errors.h"
#include "core/names.h"
#include "core/sql.h"
#include "core/store.h"
#include "storage/lmgr.h"

typedef struct Grant
{
	Oid role;
	Capability capability;
	text *names; /* NULL stands for all of the role's grants of the capability */
} Grant;

/* Checks the call, and waits for any other transaction that is changing grants. */
static Grant
begin_change(FunctionCallInfo fcinfo, const char *function)
{
	const char *grantee = NameStr(*DatumGetName(arg_required(fcinfo, 0, "grantee")));
	Grant grant = {.capability = arg_choice(fcinfo, 1, "capability", capability_names)};

	if (PG_NARGS() > 2)
		grant.names = arg_name(fcinfo, 2, "names");
	if (grantee[0] == '\0')
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("grantee must not be empty"),
				 errhint("Give the name of a role.")));
	if (capability_objects[grant.capability] == NULL && grant.names != NULL &&
		!text_equal(grant.names, cstring_to_text("*")))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("names must be '*' for the %s capability", capability_names[grant.capability]),
				 errhint("Only publish, consume, claim and saga can be limited to some names.")));
	access_require(CAP_ADMIN, NULL);
	require_writable(function);

	/* This mode conflicts with itself, and not with readers. */
	LockRelationOid(store_lookup("access_grant"), ShareUpdateExclusiveLock);
	grant.role = get_role_oid(grantee, true);
	if (!OidIsValid(grant.role))
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT),
				 errmsg("role %s does not exist", quoted_cstring(grantee)),
				 errhint("Give the role's name as pg_roles shows it. PUBLIC cannot hold a capability.")));

	/* The OID of a dropped role may one day name another. */
	sql_run_latest("DELETE FROM outbox.access_grant WHERE grantee::oid NOT IN (SELECT oid FROM pg_roles)");
	return grant;
}

#define GRANT_ARGS(grant) \
	SQL_OID((grant).role), SQL_CSTRING(capability_names[(grant).capability]), SQL_TEXT((grant).names)

PG_FUNCTION_INFO_V1(outbox_grant_access);
Datum
outbox_grant_access(PG_FUNCTION_ARGS)
{
	Grant grant = begin_change(fcinfo, "grant_access");

	sql_run_latest("INSERT INTO outbox.access_grant SELECT $1, $2, $3 WHERE NOT EXISTS"
				   " (SELECT FROM outbox.access_grant WHERE grantee::oid = $1 AND capability = $2 AND names = $3)",
				   GRANT_ARGS(grant));
	if (grant.capability == CAP_ADMIN)
		dump_rights_grant(grant.role);
	PG_RETURN_VOID();
}

/* A pattern that matches another one as if it were a name matches every name that the other does. */
static void
refuse_if_still_covered(const Grant *revoked)
{
	SqlResult *others = sql_run_latest("SELECT names FROM outbox.access_grant"
									   " WHERE grantee::oid = $1 AND capability = $2 AND names <> $3 ORDER BY names",
									   GRANT_ARGS(*revoked));

	for (uint64 i = 0; i < others->count; i++)
	{
		if (name_matches(sql_text(others, i, 0), revoked->names))
			ereport(ERROR,
					(errcode(ERRCODE_OUTBOX_WRONG_STATE),
					 errmsg("role %s would keep the %s capability on %s",
							quoted_cstring(GetUserNameFromId(revoked->role, false)),
							capability_names[revoked->capability], quoted(revoked->names)),
					 errdetail("Its grant on %s covers that.", quoted(sql_text(others, i, 0))),
					 errhint("Revoke the wider grant, and grant what the role should keep.")));
	}
}

PG_FUNCTION_INFO_V1(outbox_revoke_access);
Datum
outbox_revoke_access(PG_FUNCTION_ARGS)
{
	Grant grant = begin_change(fcinfo, "revoke_access");
	SqlResult *revoked;

	if (grant.names != NULL)
		refuse_if_still_covered(&grant);
	revoked = sql_run_latest("DELETE FROM outbox.access_grant"
							 " WHERE grantee::oid = $1 AND capability = $2 AND names = coalesce($3, names)",
							 GRANT_ARGS(grant));
	if (grant.capability == CAP_ADMIN && revoked->count > 0)
		dump_rights_revoke(grant.role);
	PG_RETURN_VOID();
}
