-- The portable edition of outbox @VERSION@: events and idempotency keys in PL/pgSQL, for PostgreSQL 14 or later.
-- Install it with "psql -1 -f", as a role that may create a schema.  Remove it with DROP SCHEMA outbox CASCADE.
--
-- It is one statement, so any migration tool can run it, and it happens wholly or not at all.

DO $install$
DECLARE
	callers_path constant text := pg_catalog.current_setting('search_path');
	installed pg_catalog.text;
BEGIN
	PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);

	IF current_setting('server_version_num')::int < 140000 THEN
		RAISE feature_not_supported USING MESSAGE = 'outbox needs PostgreSQL 14 or later';
	ELSIF EXISTS (SELECT FROM pg_extension WHERE extname = 'outbox') THEN
		RAISE duplicate_object USING MESSAGE = 'this database has the outbox extension',
			HINT = 'The extension has every call of the portable edition. A database can have only one of the two.';
	ELSIF EXISTS (SELECT FROM pg_namespace WHERE nspname = 'outbox' AND pg_get_userbyid(nspowner) <> current_user) THEN
		RAISE insufficient_privilege USING MESSAGE = 'schema "outbox" belongs to another role',
			HINT = 'Run this file as the owner of that schema, or rename the schema.';
	ELSIF to_regprocedure('outbox._portable_version()') IS NOT NULL THEN
		installed := outbox._portable_version();
	ELSIF EXISTS (
		SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('outbox')
			AND deptype = 'n')
	THEN
		RAISE duplicate_schema USING MESSAGE = 'schema "outbox" is in use for something else',
			HINT = 'Rename that schema.';
	END IF;

	IF string_to_array(installed, '.')::int[] > string_to_array('@VERSION@', '.')::int[] THEN
		RAISE object_not_in_prerequisite_state USING HINT = 'Use the file of that release, or of a later one.',
			MESSAGE = format('outbox %s is installed, and this file is the older @VERSION@', installed);
	END IF;

	IF installed IS NULL THEN
		IF to_regnamespace('outbox') IS NULL THEN
			CREATE SCHEMA outbox;
		END IF;
		EXECUTE $tables$
@include portable/tables.sql
@object delivery/tables.sql message
@object idempotency/tables.sql claim_result
		$tables$;
	END IF;

	IF installed IS DISTINCT FROM '@VERSION@' THEN
		EXECUTE $code$
CREATE FUNCTION outbox._portable_version() RETURNS text STABLE RETURN '@VERSION@';
@include portable/args.sql
@include portable/access.sql
@include portable/handler.sql
@include portable/digest.sql
@include portable/retention.sql
@include portable/request.sql
@include portable/claim.sql
@include portable/inbox.sql
@include portable/publish.sql
@include portable/capture_trigger.sql
@include portable/capture.sql
@include portable/cursor.sql
@include portable/parked.sql
@include portable/subscribe.sql
@include portable/hand_back.sql
@include portable/ack.sql
@include portable/fill.sql
@include portable/take.sql
@include portable/wait.sql
@include portable/process.sql
@include portable/seek.sql
@include portable/mend.sql
@include portable/trace.sql
@include portable/purge.sql
@include portable/maintain.sql
@include portable/testing.sql
@object core/views.sql interventions
@object events/views.sql events _events_health
@object idempotency/views.sql open_claims retentions keys _idempotency_health
@include portable/views.sql
@object delivery/views.sql dead_letters _backlog_health
@object repair/views.sql _repair_health
@include portable/health.sql
@comments
@include portable/planner.sql
		$code$;
	END IF;

	IF installed IS DISTINCT FROM '@VERSION@' OR NOT (SELECT ok FROM outbox._privileges_health) THEN
		EXECUTE $code$
@include portable/privileges.sql
		$code$;
	END IF;

	PERFORM set_config('search_path', callers_path, true);
END
$install$;
