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
