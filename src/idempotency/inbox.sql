-- Events that take effect once.

CREATE FUNCTION outbox.receive(consumer text, event_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive';
COMMENT ON FUNCTION outbox.receive(text, text, jsonb, timestamptz) IS 'true the first time that a consumer sees an event';

CREATE FUNCTION outbox.receive(consumer text, event_id uuid, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive_uuid';
COMMENT ON FUNCTION outbox.receive(text, uuid, jsonb, timestamptz) IS 'true the first time that a consumer sees an event';

CREATE FUNCTION outbox.receive_version(consumer text, stream text, version bigint)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive_version';
COMMENT ON FUNCTION outbox.receive_version(text, text, bigint) IS
	'apply for the next version of a stream, stale for an earlier one, gap for a later one';

CREATE FUNCTION outbox.receive_version(consumer text, event outbox.message)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive_event_version';
COMMENT ON FUNCTION outbox.receive_version(text, outbox.message) IS 'the same for an event, whose topic and key name its stream';

CREATE FUNCTION outbox.reset_stream(consumer text, stream text, next_version bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_stream';
COMMENT ON FUNCTION outbox.reset_stream IS 'sets the version that a stream expects next';

CREATE FUNCTION outbox.import_event(id uuid, topic text, payload jsonb, key text DEFAULT NULL, type text DEFAULT NULL,
	payload_bytes bytea DEFAULT NULL, headers jsonb DEFAULT NULL, version bigint DEFAULT NULL,
	published_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_import_event';
COMMENT ON FUNCTION outbox.import_event IS 'stores an event from another database under its own id; false if it was imported before';

CREATE FUNCTION outbox.await_durable()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_await_durable';
COMMENT ON FUNCTION outbox.await_durable IS 'waits until every commit so far is on disk and on the synchronous standbys';
