-- Who may use what.  This also undoes ALTER DEFAULT PRIVILEGES, which providers set.
--
-- Anybody may call a function that the caller's search_path cannot mislead: one that sets it, or whose body is parsed
-- SQL.  The others are helpers of SECURITY DEFINER functions.  A role that could call one would have it compiled, for
-- the rest of the session, with types of its own choosing.  No role may name _caller in a table or type, so none can
-- store one.
--
-- The sequences are not for PUBLIC to read.  So lastval() after a publish is an error, and not the event's position.
DO $$
DECLARE
	command text;
BEGIN
	FOR command IN
		WITH object (kind, name, acl, owner, for_public) AS (
			SELECT 'SCHEMA', 'outbox', nspacl, nspowner, 'USAGE' FROM pg_namespace WHERE nspname = 'outbox'
			UNION ALL
			SELECT 'DOMAIN', oid::regtype::text, typacl, typowner, NULL FROM pg_type
			WHERE oid = 'outbox._caller'::regtype
			UNION ALL
			SELECT 'TABLE', oid::regclass::text, relacl, relowner,
				CASE WHEN 'security_barrier=true' = ANY (reloptions) THEN 'SELECT' END
			FROM pg_class WHERE relnamespace = 'outbox'::regnamespace AND relkind IN ('r', 'v', 'm', 'S')
			UNION ALL
			SELECT 'ROUTINE', oid::regprocedure::text, proacl, proowner,
				CASE WHEN oid NOT IN (SELECT oid FROM outbox._helper) THEN 'EXECUTE' END
			FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace)
		SELECT concat(
			format('REVOKE ALL ON %s %s FROM %s CASCADE;', kind, name, concat_ws(', ', 'PUBLIC', (
				SELECT string_agg(DISTINCT grantee::regrole::text, ', ') FROM aclexplode(acl)
				WHERE grantee NOT IN (0, owner)))),
			'GRANT ' || for_public || format(' ON %s %s TO PUBLIC', kind, name))
		FROM object
		UNION ALL
		SELECT format('GRANT SELECT ON ALL %s IN SCHEMA outbox TO %I', unnest('{TABLES,SEQUENCES}'::text[]), rolname)
		FROM outbox._live_grant JOIN pg_roles r ON r.oid = grantee WHERE capability = 'admin'
	LOOP
		EXECUTE command;
	END LOOP;
END $$;
