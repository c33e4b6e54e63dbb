-- How long events are kept.

CREATE FUNCTION outbox.set_event_retention(keep interval, topics text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_event_retention';
COMMENT ON FUNCTION outbox.set_event_retention IS 'sets how long the events of some topics are kept at the least';

CREATE FUNCTION outbox.reset_event_retention(topics text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_event_retention';
COMMENT ON FUNCTION outbox.reset_event_retention IS 'removes the retention that was set for that pattern';
