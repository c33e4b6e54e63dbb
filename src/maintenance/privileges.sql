-- Undoes ALTER DEFAULT PRIVILEGES, which reaches an extension's objects too.  Whoever may write to the tables can
-- make themselves an admin, and where EXECUTE is withheld every capability is useless.  An update leaves the
-- privileges of older objects as the DBA has set them.
DO $$
DECLARE
	command text;
BEGIN
	FOR command IN
		WITH added AS (
			SELECT classid, objid FROM pg_catalog.pg_depend
			WHERE refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'outbox')
				AND refclassid = 'pg_catalog.pg_extension'::regclass AND deptype = 'e' AND age(xmin) <= 0)
		SELECT format('REVOKE %s ON outbox.%I FROM %s', a.privilege_type, c.relname,
			CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
		FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
		WHERE (c.tableoid, c.oid) IN (TABLE added) AND a.grantee <> c.relowner
			AND NOT (a.grantee = 0 AND a.privilege_type = 'SELECT' AND c.relkind = 'v' AND c.relname !~ '^_')
		UNION ALL
		SELECT format('REVOKE CREATE ON SCHEMA outbox FROM %s',
			CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
		FROM pg_catalog.pg_namespace n, pg_catalog.aclexplode(n.nspacl) a
		WHERE n.nspname = 'outbox' AND a.grantee <> n.nspowner AND a.privilege_type = 'CREATE'
		UNION ALL
		SELECT format('REVOKE ALL ON ROUTINE %s FROM %s', p.oid::regprocedure, a.grantee::regrole)
		FROM pg_catalog.pg_proc p, pg_catalog.aclexplode(p.proacl) a
		WHERE (p.tableoid, p.oid) IN (TABLE added) AND a.grantee NOT IN (0, p.proowner)
		UNION ALL
		SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', oid::regprocedure)
		FROM pg_catalog.pg_proc
		WHERE (tableoid, oid) IN (TABLE added) AND proname NOT IN ('_invalidate_cache', '_skip_replicated_row')
			AND NOT pg_catalog.has_function_privilege('public', oid, 'EXECUTE')
	LOOP
		EXECUTE command;
	END LOOP;
END
$$;

-- pg_dump reads the value of every sequence, even with --schema-only.
GRANT SELECT ON ALL SEQUENCES IN SCHEMA outbox TO PUBLIC;

-- After an update, the admins can dump the new tables too.
CREATE FUNCTION outbox._grant_dump_rights() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_dump_rights';
SELECT outbox._grant_dump_rights();
DROP FUNCTION outbox._grant_dump_rights();
