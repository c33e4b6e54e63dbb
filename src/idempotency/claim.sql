-- Requests that take effect once.

CREATE FUNCTION outbox.digest(params jsonb)
RETURNS bytea IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_digest';
COMMENT ON FUNCTION outbox.digest IS 'the SHA-256 that identifies a JSON value, however it is written';

CREATE FUNCTION outbox.claim(scope text, key text, params jsonb, wait boolean DEFAULT true,
	issued_at timestamptz DEFAULT NULL, lease interval DEFAULT NULL)
RETURNS outbox.claim_result LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim';
COMMENT ON FUNCTION outbox.claim IS 'says is_new once for a key, and gives each repeat the first result';

CREATE FUNCTION outbox.complete(scope text, key text, result jsonb DEFAULT NULL, attempt int DEFAULT NULL)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_complete';
COMMENT ON FUNCTION outbox.complete IS 'stores the result of a claimed key, and returns it';

CREATE FUNCTION outbox.extend_claim(scope text, key text, attempt int, lease interval)
RETURNS timestamptz LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_extend_claim';
COMMENT ON FUNCTION outbox.extend_claim IS 'makes a claim''s lease end that long from now';

CREATE FUNCTION outbox.abandon(scope text, key text, attempt int)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_abandon';
COMMENT ON FUNCTION outbox.abandon IS 'ends a claim''s lease, so that the next attempt may begin';

CREATE FUNCTION outbox.once(scope text, key text, params jsonb, handler text, issued_at timestamptz DEFAULT NULL)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_once';
COMMENT ON FUNCTION outbox.once IS 'runs handler(params) the first time for a key, and always returns that result';

CREATE FUNCTION outbox.lookup(scope text, key text)
RETURNS TABLE (state text, result jsonb, created_at timestamptz, expires_at timestamptz)
ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_lookup';
COMMENT ON FUNCTION outbox.lookup IS 'what is known of a key; no row if nothing is';

CREATE FUNCTION outbox.forget(scope text, key text, reason text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_forget';
COMMENT ON FUNCTION outbox.forget IS 'removes a key, so that it counts as new; logged';

CREATE FUNCTION outbox.erase_result(scope text, key text, reason text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_result';
COMMENT ON FUNCTION outbox.erase_result IS 'drops a key''s result and params, while the key still counts as used; logged';
