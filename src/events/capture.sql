CREATE FUNCTION outbox.capture(
	source regclass, topic text DEFAULT NULL, key_column name DEFAULT NULL, columns name[] DEFAULT NULL,
	operations text[] DEFAULT '{insert,update,delete}')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture';
COMMENT ON FUNCTION outbox.capture IS 'publishes an event for each row of a table that is inserted, updated or deleted';

CREATE FUNCTION outbox.capture_outbox_table(source regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_outbox_table';
COMMENT ON FUNCTION outbox.capture_outbox_table IS
	'publishes the event that each new row of a table of Debezium''s shape describes';

CREATE FUNCTION outbox.uncapture(source regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_uncapture';
COMMENT ON FUNCTION outbox.uncapture IS 'undoes capture or capture_outbox_table';

-- Dumps name these three, and hold their arguments.

CREATE FUNCTION outbox._capture_change()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_change';
COMMENT ON FUNCTION outbox._capture_change IS 'internal: the trigger that capture installs';

CREATE FUNCTION outbox._capture_outbox_row()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_outbox_row';
COMMENT ON FUNCTION outbox._capture_outbox_row IS 'internal: the trigger that capture_outbox_table installs';

CREATE FUNCTION outbox._capture_truncate()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_truncate';
COMMENT ON FUNCTION outbox._capture_truncate IS 'internal: publishes a delete for each row that TRUNCATE removes';

CREATE FUNCTION outbox._capture_ddl()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_ddl';
COMMENT ON FUNCTION outbox._capture_ddl IS
	'internal: gives new partitions their TRUNCATE trigger, and keeps a restricted table''s new columns out of events';

CREATE EVENT TRIGGER outbox_capture_before_ddl ON ddl_command_start
	WHEN TAG IN ('CREATE TRIGGER', 'ALTER TABLE', 'ALTER TYPE')
	EXECUTE FUNCTION outbox._capture_ddl();
ALTER EVENT TRIGGER outbox_capture_before_ddl ENABLE ALWAYS;

CREATE EVENT TRIGGER outbox_capture_after_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TRIGGER', 'CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
	EXECUTE FUNCTION outbox._capture_ddl();
ALTER EVENT TRIGGER outbox_capture_after_ddl ENABLE ALWAYS;
