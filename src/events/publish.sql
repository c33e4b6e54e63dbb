CREATE FUNCTION outbox.publish(
	topic text, payload jsonb, key text DEFAULT NULL, type text DEFAULT NULL, headers jsonb DEFAULT NULL,
	version bigint DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, id uuid DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_publish';
COMMENT ON FUNCTION outbox.publish IS
	'stores an event that exists if and only if this transaction commits; returns its id';

CREATE FUNCTION outbox.publish_bytes(
	topic text, payload bytea, key text DEFAULT NULL, type text DEFAULT NULL, headers jsonb DEFAULT NULL,
	version bigint DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, id uuid DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_publish_bytes';
COMMENT ON FUNCTION outbox.publish_bytes IS 'as publish, with a binary payload';

CREATE FUNCTION outbox._sequence_problem()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_sequence_problem';
COMMENT ON FUNCTION outbox._sequence_problem IS 'internal: what is wrong with the sequence of positions, or NULL';
