-- Finding an event, mending it and erasing it.

CREATE FUNCTION outbox.trace(INOUT id uuid DEFAULT NULL, OUT topic text, INOUT key text DEFAULT NULL,
	OUT stored_at timestamptz, OUT subscription text, OUT state text, OUT attempts integer, OUT error text,
	OUT next_attempt_at timestamptz, OUT held_by uuid)
RETURNS SETOF record ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_trace';
COMMENT ON FUNCTION outbox.trace IS 'what has become of an event, or of a key''s events, in each subscription';

CREATE FUNCTION outbox.redrive(subscription text, ids uuid[] DEFAULT '{ffffffff-ffff-ffff-ffff-ffffffffffff}',
	force boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_redrive';
COMMENT ON FUNCTION outbox.redrive IS 'makes some dead or retrying events, or by default all dead letters, due now';

CREATE FUNCTION outbox.discard(subscription text, ids uuid[])
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard';
COMMENT ON FUNCTION outbox.discard(text, uuid[]) IS 'gives up on some events that a subscription is owed';

CREATE FUNCTION outbox.discard(subscription text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard';
COMMENT ON FUNCTION outbox.discard(text) IS 'gives up on all dead letters of a subscription';

CREATE FUNCTION outbox.amend(id uuid, payload jsonb, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_amend';
COMMENT ON FUNCTION outbox.amend IS 'replaces an event''s payload, and keeps its id and place';

CREATE FUNCTION outbox.amend_bytes(id uuid, payload bytea, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_amend_bytes';
COMMENT ON FUNCTION outbox.amend_bytes IS 'replaces an event''s payload with bytes, and keeps its id and place';

CREATE FUNCTION outbox.cancel_delayed(id uuid)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_cancel_delayed';
COMMENT ON FUNCTION outbox.cancel_delayed(uuid) IS 'withdraws an event whose deliver_at has not come';

CREATE FUNCTION outbox.cancel_delayed(topic text, key text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_cancel_delayed_of_key';
COMMENT ON FUNCTION outbox.cancel_delayed(text, text) IS 'withdraws a key''s events whose deliver_at has not come';

CREATE FUNCTION outbox.erase_events(topics text, key text, reason text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_events';
COMMENT ON FUNCTION outbox.erase_events IS 'removes a key''s events in some topics, and the error texts about them';
