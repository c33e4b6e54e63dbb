-- Tables that skip a repeated INSERT.

CREATE FUNCTION outbox.deduplicate(target regclass, key_column name, columns name[], scope text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_deduplicate';
COMMENT ON FUNCTION outbox.deduplicate IS 'makes a table skip an INSERT that repeats a key with the same values';

CREATE FUNCTION outbox.undeduplicate(target regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_undeduplicate';
COMMENT ON FUNCTION outbox.undeduplicate IS 'removes the triggers that deduplicate put on a table';

CREATE FUNCTION outbox._deduplicate()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_deduplicate_trigger';
COMMENT ON FUNCTION outbox._deduplicate IS 'internal: the triggers of deduplicate';

CREATE FUNCTION outbox._row_arrived()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_row_arrived';
COMMENT ON FUNCTION outbox._row_arrived IS 'internal: notes that a deduplicated row was stored; always false';

CREATE FUNCTION outbox._update_deduplication()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_update_deduplication';
COMMENT ON FUNCTION outbox._update_deduplication IS 'internal: brings the triggers of a restored deduplicated table up to date';

CREATE EVENT TRIGGER outbox_update_deduplication ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER')
	EXECUTE FUNCTION outbox._update_deduplication();
ALTER EVENT TRIGGER outbox_update_deduplication ENABLE ALWAYS;
