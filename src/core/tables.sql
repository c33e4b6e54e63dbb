-- Whoever owns the schema can drop and replace what is in it.
DO $$
BEGIN
	IF pg_catalog.to_regprocedure('outbox._portable_version()') IS NOT NULL THEN
		RAISE EXCEPTION 'this database has the portable edition of outbox'
			USING ERRCODE = 'duplicate_object',
				HINT = 'A database can have only one of the two. Drain it, and remove it with DROP SCHEMA outbox CASCADE.';
	END IF;
	IF NOT (SELECT r.rolsuper
			FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
			WHERE n.nspname = 'outbox') THEN
		RAISE EXCEPTION 'schema "outbox" must belong to a superuser'
			USING ERRCODE = 'insufficient_privilege',
				HINT = 'Rename or drop that schema, or change its owner.';
	END IF;
END
$$;

-- Anybody may name the functions and views; each checks a capability itself.
GRANT USAGE ON SCHEMA outbox TO PUBLIC;

-- A regrole follows a rename, is dumped as a name, and gives nothing to a later role of the same name.
CREATE TABLE outbox.access_grant (
	grantee regrole NOT NULL,
	capability text COLLATE "C" NOT NULL,
	names text COLLATE "C" NOT NULL,
	PRIMARY KEY (grantee, capability, names)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.access_grant',
	'WHERE grantee::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE TABLE outbox.intervention (
	id bigserial PRIMARY KEY,
	at timestamptz NOT NULL,
	role text NOT NULL,
	action text NOT NULL,
	target text NOT NULL,
	reason text,
	detail text
);
SELECT pg_catalog.pg_extension_config_dump('outbox.intervention', '');
SELECT pg_catalog.pg_extension_config_dump('outbox.intervention_id_seq', '');

CREATE TABLE outbox.retention (
	scope text COLLATE "C" PRIMARY KEY,		-- '*' is the default
	keep interval NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.retention', '');

-- It has a row in a database that is marked for tests.  A dump does not take the mark along.
CREATE TABLE outbox.testing_mark (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.testing_mark', 'WHERE false');
