/*
 * dump_rights.c
 *	  Letting the roles that have the admin capability run pg_dump.
 *
 * pg_dump reads the extension's tables with COPY, which knows nothing of
 * capabilities.  So each admin also holds the SELECT privilege on them.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "commands/extension.h"
#include "core/dump_rights.h"
#include "core/sql.h"
#include "core/version.h"

static object_access_hook_type next_object_access_hook = NULL;

/* The format takes the list of tables and then the role. */
static void
change_privileges(const char *format, Oid role)
{
	SqlResult *command = sql_run_latest(
		"SELECT format($1, string_agg(oid::regclass::text, ', ' ORDER BY oid), $2::regrole) FROM pg_class"
		" WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r' HAVING $2 <> ALL (array_agg(relowner))",
		SQL_CSTRING(format), SQL_OID(role));

	if (command->count > 0)
		sql_run_once(sql_cstring(command, 0, 0));
}

void
dump_rights_grant(Oid role)
{
	change_privileges("GRANT SELECT ON %s TO %s", role);
}

void
dump_rights_revoke(Oid role)
{
	change_privileges("REVOKE SELECT ON %s FROM %s", role);
}

/* A capability never keeps a role from being dropped, so neither should the privileges that came with it. */
static void
before_object_access(ObjectAccessType access, Oid catalog, Oid object, int part, void *arg)
{
	if (next_object_access_hook != NULL)
		next_object_access_hook(access, catalog, object, part, arg);
	if (access == OAT_DROP && catalog == AuthIdRelationId && extension_is_updated() &&
		sql_run_latest("SELECT FROM outbox.access_grant WHERE grantee::oid = $1 AND capability = 'admin'",
					   SQL_OID(object))
				->count > 0)
		dump_rights_revoke(object);
}

void
dump_rights_install_hook(void)
{
	next_object_access_hook = object_access_hook;
	object_access_hook = before_object_access;
}

/*
 * The update script calls this.  Privileges that a script grants count as the
 * extension's own, and pg_dump would leave them out, so these must not.
 */
PG_FUNCTION_INFO_V1(outbox_grant_dump_rights);
Datum
outbox_grant_dump_rights(PG_FUNCTION_ARGS)
{
	SqlResult *admins = sql_run_latest("SELECT r.oid FROM outbox.access_grant g JOIN pg_roles r ON r.oid = g.grantee"
									   " WHERE g.capability = 'admin'");
	bool was_creating = creating_extension;

	/* After an error, the script's runner resets the flag. */
	creating_extension = false;
	for (uint64 i = 0; i < admins->count; i++)
		dump_rights_grant(DatumGetObjectId(sql_datum(admins, i, 0)));
	creating_extension = was_creating;
	PG_RETURN_VOID();
}
