-- How long keys are kept.

CREATE FUNCTION outbox.set_retention(scope text, keep interval)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_retention';
COMMENT ON FUNCTION outbox.set_retention IS 'sets how long a scope keeps its keys; ''*'' is the default';

CREATE FUNCTION outbox.reset_retention(scope text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_retention';
COMMENT ON FUNCTION outbox.reset_retention IS 'makes a scope follow the default retention again';
