CREATE FUNCTION outbox.reply(command jsonb, ok boolean DEFAULT true, result jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reply';
COMMENT ON FUNCTION outbox.reply IS 'answers a saga or TCC command';
