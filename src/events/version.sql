-- The last version given out for each key; see core/counter.h.  Rows are never purged: the count must not start again.
CREATE TABLE outbox.key_version (
	revision bigint NOT NULL,
	version bigint NOT NULL,
	topic text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL,
	PRIMARY KEY (topic, key, revision)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.key_version', '');

CREATE FUNCTION outbox.next_version(topic text, key text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_next_version';
COMMENT ON FUNCTION outbox.next_version IS 'counts 1, 2, 3 ... without gaps for a key, which stays locked until the transaction ends';

CREATE FUNCTION outbox.set_version(topic text, key text, version bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_version';
COMMENT ON FUNCTION outbox.set_version IS 'makes version + 1 the next that next_version gives for a key';
