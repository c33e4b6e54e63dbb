CREATE VIEW outbox._replicated_table AS
SELECT c.relname
FROM pg_catalog.pg_subscription_rel r JOIN pg_catalog.pg_class c ON c.oid = r.srrelid
WHERE c.relnamespace = 'outbox'::regnamespace;
COMMENT ON VIEW outbox._replicated_table IS 'internal: the tables that logical replication writes in this database';

CREATE FUNCTION outbox._skip_replicated_row()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_skip_replicated_row';
COMMENT ON FUNCTION outbox._skip_replicated_row IS
	'internal: keeps a publisher''s rows out of a table about this server';
REVOKE ALL ON FUNCTION outbox._skip_replicated_row FROM PUBLIC;

-- A table whose rows a dump leaves out describes one server, so logical replication leaves them out too.
DO $$
DECLARE
	local_table regclass;
BEGIN
	FOR local_table IN
		SELECT relation FROM pg_catalog.pg_extension, unnest(extconfig, extcondition) AS dumped (relation, condition)
		WHERE extname = 'outbox' AND condition LIKE 'WHERE false%'
	LOOP
		EXECUTE format('CREATE OR REPLACE TRIGGER not_replicated BEFORE INSERT OR UPDATE OR DELETE ON %s '
			'FOR EACH ROW EXECUTE FUNCTION outbox._skip_replicated_row()', local_table);
		EXECUTE format('ALTER TABLE %s ENABLE REPLICA TRIGGER not_replicated', local_table);
	END LOOP;
END
$$;

CREATE FUNCTION outbox._hold_off_worker()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_hold_off_worker';
COMMENT ON FUNCTION outbox._hold_off_worker IS 'internal: keeps the background worker away until this session ends';

-- Maintenance can harm a half-loaded database only through rows of these tables.  So a session that loads one of them
-- holds the worker off.  Every dump begins with these two settings, and --disable-triggers leaves constraints on.
-- core/store.c knows the constraint's name, and its writes do not pay for it.
DO $$
DECLARE
	acted_on regclass;
BEGIN
	FOR acted_on IN
		SELECT c.oid FROM pg_catalog.pg_class c
		WHERE relnamespace = 'outbox'::regnamespace AND relname IN ('event', 'idempotency_key', 'tcc_outcome',
				'saga', 'saga_barrier', 'saga_definition', 'saga_held_reply', 'saga_timer')
			AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND conname = 'holds_off_worker')
	LOOP
		EXECUTE format($add$ALTER TABLE %s ADD CONSTRAINT holds_off_worker CHECK (
			CASE WHEN current_setting('row_security') = 'off' AND current_setting('search_path') = ''
				THEN outbox._hold_off_worker() END) NOT VALID$add$, acted_on);
	END LOOP;
END
$$;
