CREATE FUNCTION outbox.why_unreadable(value jsonb)
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_why_unreadable';
COMMENT ON FUNCTION outbox.why_unreadable IS 'why a value cannot be sent to a UTF-8 client, or NULL if it can';
