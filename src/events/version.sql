CREATE FUNCTION outbox.next_version(topic text, key text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_next_version';
COMMENT ON FUNCTION outbox.next_version IS
	'counts 1, 2, 3 ... without gaps for a key, which stays locked until the transaction ends';

CREATE FUNCTION outbox.set_version(topic text, key text, version bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_version';
COMMENT ON FUNCTION outbox.set_version IS 'makes version + 1 the next that next_version gives for a key';
