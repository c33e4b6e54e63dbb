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
