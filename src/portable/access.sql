-- Capabilities: who may call what, and on which names.
--
-- A public function only passes current_user on to a SECURITY DEFINER function, whose name has a "_" in front.  That
-- one checks its arguments and then calls _require().

CREATE FUNCTION outbox._era() RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN (SELECT id FROM outbox.era);
END $$;

-- A dump writes a dropped role as its OID, which may be another role's where it is restored.  Such a row does not
-- count.
CREATE VIEW outbox._live_grant AS
SELECT grantee, capability, names
FROM (TABLE outbox.access_grant) read_only
WHERE CASE WHEN grantee::oid <> role_oid OR pg_get_userbyid(grantee) = role_name THEN true
	ELSE era = (SELECT id FROM outbox.era) END;

-- Whether a role has one of the capabilities, on that name or with NULL on any.  The schema's owner is an admin.
CREATE FUNCTION outbox._has(caller name, capabilities text[], name text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
	IF pg_has_role(caller, current_user, 'USAGE') THEN
		RETURN true;
	END IF;
	PERFORM FROM outbox._live_grant g
	WHERE g.capability = ANY (capabilities || 'admin'::text) AND pg_has_role(caller, g.grantee, 'USAGE')
		AND (g.names = name OR g.capability = 'admin' OR name IS NULL OR outbox._matches(g.names, name))
	LIMIT 1;
	RETURN FOUND;
END $$;

-- Raises an error unless the caller has the capability.  A function that writes gives its name as "writer".
CREATE FUNCTION outbox._require(caller name, capability text, name text DEFAULT NULL, writer text DEFAULT NULL)
RETURNS boolean STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
	-- A small query passes the usual call.
	PERFORM FROM outbox.access_grant g
	WHERE g.capability = capability AND (g.names = name OR g.names = '*' AND NOT name ^@ 'outbox.')
		AND pg_has_role(caller, g.grantee, 'USAGE') AND pg_get_userbyid(g.grantee) = g.role_name;
	IF NOT FOUND AND outbox._has(caller, ARRAY[capability], name) IS NOT TRUE THEN
		RAISE insufficient_privilege USING
			MESSAGE = 'permission denied for ' || coalesce(
				CASE capability WHEN 'publish' THEN 'topic ' WHEN 'consume' THEN 'subscription '
					WHEN 'claim' THEN 'scope ' END
				|| outbox._quoted(name), 'outbox'),
			DETAIL = format('Role %s lacks the %s capability.', outbox._quoted(caller), capability),
			HINT = 'An admin can grant it with outbox.grant_access().';
	ELSIF writer IS NOT NULL AND current_setting('transaction_read_only') = 'on' THEN
		RAISE read_only_sql_transaction USING HINT = 'Call it in a read-write transaction on the primary.',
			MESSAGE = format('cannot execute outbox.%s() in a read-only transaction', writer);
	END IF;
	RETURN true;
END $$;

CREATE FUNCTION outbox._require_some(caller name, monitor_counts boolean DEFAULT true)
RETURNS void STABLE LANGUAGE plpgsql AS $$
BEGIN
	IF outbox._has(caller, '{publish,consume,claim,saga,coordinate}'::text[] || CASE
		WHEN monitor_counts THEN 'monitor' END,
		NULL) IS NOT TRUE
	THEN
		RAISE insufficient_privilege USING MESSAGE = 'permission denied for outbox',
			DETAIL = format('Role %s has no capability.', outbox._quoted(caller)),
			HINT = 'An admin can grant one with outbox.grant_access().';
	END IF;
END $$;

-- The two checks that the views make.

CREATE FUNCTION outbox._monitor_is_admin(caller outbox._caller)
RETURNS boolean STABLE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN outbox._require(caller, 'monitor') AND outbox._has(caller, '{}', NULL);
END $$;
CREATE FUNCTION outbox._require_monitor() RETURNS boolean STABLE
RETURN outbox._monitor_is_admin(current_user) IS NOT NULL;
CREATE FUNCTION outbox._sees_payloads() RETURNS boolean STABLE RETURN outbox._monitor_is_admin(current_user);

-- Logs an operator command.
CREATE FUNCTION outbox._record(caller name, action text, target text, reason text, detail text)
RETURNS void BEGIN ATOMIC
	INSERT INTO outbox.intervention (at, role, action, target, reason, detail)
	VALUES (clock_timestamp(), caller, action, target, reason, detail);
END;

-- The OID of a dropped role may one day name another.
CREATE FUNCTION outbox._clear_stale_grants() RETURNS void BEGIN ATOMIC
	DELETE FROM outbox.access_grant s
	WHERE (s.grantee, s.capability, s.names) NOT IN (SELECT g.* FROM outbox._live_grant g
		JOIN pg_roles r ON r.oid = g.grantee);
END;

-- Gives or takes a grant.  Without has_names, it takes all of the role's grants of the capability.
CREATE FUNCTION outbox._change_access(caller outbox._caller, function text, grantee name, capability text, names text,
	has_names boolean)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	role_id oid;
	wider text;
	kind text;
BEGIN
	grantee := outbox._required(grantee, 'grantee');
	capability := outbox._choice(capability, 'capability', '{publish,consume,claim,saga,coordinate,monitor,admin}');
	names := CASE WHEN has_names THEN outbox._text(names, 'names') END;
	IF grantee = '' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'grantee must not be empty', HINT = 'Give the name of a role.';
	ELSIF capability IN ('coordinate', 'monitor', 'admin') AND names <> '*' THEN
		RAISE invalid_parameter_value USING MESSAGE = format('names must be ''*'' for the %s capability', capability),
			HINT = 'Only publish, consume, claim and saga can be limited to some names.';
	END IF;
	PERFORM outbox._require(caller, 'admin', writer => function);

	LOCK outbox.access_grant IN SHARE ROW EXCLUSIVE MODE;
	role_id := (SELECT r.oid FROM pg_roles r WHERE r.rolname = grantee);
	IF role_id IS NULL THEN
		RAISE undefined_object USING MESSAGE = format('role %s does not exist', outbox._quoted(grantee)),
			HINT = 'Give the role''s name as pg_roles shows it. PUBLIC cannot hold a capability.';
	END IF;
	PERFORM outbox._clear_stale_grants();

	IF function = 'grant_access' THEN
		INSERT INTO outbox.access_grant VALUES (role_id, capability, names, outbox._era(), role_id, grantee)
		ON CONFLICT DO NOTHING;
	ELSE
		wider := (SELECT min(g.names) FROM outbox.access_grant g
			WHERE g.grantee = role_id AND g.capability = capability AND g.names <> names
				AND outbox._matches(g.names, names));
		IF wider IS NOT NULL THEN
			RAISE SQLSTATE 'OB006' USING
				MESSAGE = format('role %s would keep the %s capability on %s', outbox._quoted(grantee), capability,
					outbox._quoted(names)),
				DETAIL = format('Its grant on %s covers that.', outbox._quoted(wider)),
				HINT = 'Revoke the wider grant, and grant what the role should keep.';
		END IF;
		DELETE FROM outbox.access_grant g
		WHERE g.grantee = role_id AND g.capability = capability AND g.names = coalesce(names, g.names);
	END IF;

	-- An admin can run pg_dump.
	IF FOUND AND capability = 'admin' AND grantee <> current_user THEN
		FOREACH kind IN ARRAY ARRAY['TABLES', 'SEQUENCES'] LOOP
			EXECUTE format(CASE function WHEN 'grant_access' THEN 'GRANT %s TO %I' ELSE 'REVOKE %s FROM %I' END,
				format('SELECT ON ALL %s IN SCHEMA outbox', kind), grantee);
		END LOOP;
	END IF;
END $$;

CREATE FUNCTION outbox.grant_access(grantee name, capability text, names text DEFAULT '*') RETURNS void
RETURN outbox._change_access(current_user, 'grant_access', grantee, capability, names, true);

CREATE FUNCTION outbox.revoke_access(grantee name, capability text) RETURNS void
RETURN outbox._change_access(current_user, 'revoke_access', grantee, capability, NULL, false);

CREATE FUNCTION outbox.revoke_access(grantee name, capability text, names text) RETURNS void
RETURN outbox._change_access(current_user, 'revoke_access', grantee, capability, names, true);
