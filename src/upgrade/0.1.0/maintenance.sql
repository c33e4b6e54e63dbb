ALTER TABLE outbox.maintenance_heartbeat ADD in_use boolean;

-- Every dump has one row for this table, whose name sorts before the others.  So a restore checks the constraint before
-- it loads anything else of the extension's, even with --data-only and --disable-triggers.  See obstacle.c.
CREATE FUNCTION outbox._hold_off_worker()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_hold_off_worker';
COMMENT ON FUNCTION outbox._hold_off_worker IS 'internal: keeps the background worker away until this session ends';

CREATE TABLE outbox._restore (
	dumped_at timestamptz PRIMARY KEY,
	CONSTRAINT holds_off_worker CHECK (outbox._hold_off_worker())
);
SELECT pg_catalog.pg_extension_config_dump('outbox._restore',
	'WHERE false UNION ALL SELECT pg_catalog.clock_timestamp()');
