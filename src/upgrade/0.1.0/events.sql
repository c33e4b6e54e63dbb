-- Tables whose deletes are captured get their TRUNCATE triggers.  That happens before the log is locked, since their
-- writers take the two locks in this order.
CREATE FUNCTION outbox._capture_truncate()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_truncate';

DO $$
DECLARE
	captured regclass;
BEGIN
	FOR captured IN
		SELECT DISTINCT c.oid FROM pg_catalog.pg_trigger t JOIN pg_catalog.pg_class c ON c.oid = t.tgrelid
		WHERE t.tgfoid = 'outbox._capture_change'::regproc AND t.tgtype & 8 <> 0	-- 8 is DELETE
			AND c.relkind = 'r' AND NOT pg_catalog.pg_is_other_temp_schema(c.relnamespace)
		ORDER BY 1
	LOOP
		EXECUTE pg_catalog.format('CREATE TRIGGER _outbox_capture_truncate BEFORE TRUNCATE ON %s '
			'EXECUTE FUNCTION outbox._capture_truncate()', captured);
		EXECUTE pg_catalog.format('ALTER TABLE %s ENABLE ALWAYS TRIGGER _outbox_capture_truncate', captured);
	END LOOP;
END
$$;

CREATE INDEX event_delayed ON outbox.event (deliver_at, key_hash, id) WHERE deliver_at IS NOT NULL;
