CREATE FUNCTION outbox.capture(
	source regclass, topic text DEFAULT NULL, key_column name DEFAULT NULL, columns name[] DEFAULT NULL,
	operations text[] DEFAULT '{insert,update,delete}')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture';
COMMENT ON FUNCTION outbox.capture IS 'publishes an event for each row of a table that is inserted, updated or deleted';

CREATE FUNCTION outbox.capture_outbox_table(source regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_outbox_table';
COMMENT ON FUNCTION outbox.capture_outbox_table IS 'publishes the event that each new row of a table of Debezium''s shape describes';

CREATE FUNCTION outbox.uncapture(source regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_uncapture';
COMMENT ON FUNCTION outbox.uncapture IS 'undoes capture or capture_outbox_table';

-- Dumps name these two, and hold their arguments.

CREATE FUNCTION outbox._capture_change()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_change';
COMMENT ON FUNCTION outbox._capture_change IS 'internal: the trigger that capture installs';

CREATE FUNCTION outbox._capture_outbox_row()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_outbox_row';
COMMENT ON FUNCTION outbox._capture_outbox_row IS 'internal: the trigger that capture_outbox_table installs';
