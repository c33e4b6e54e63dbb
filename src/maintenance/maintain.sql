CREATE PROCEDURE outbox.maintain(duration interval DEFAULT '0')
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_maintain';
COMMENT ON PROCEDURE outbox.maintain IS 'applies replies, fires timers, resolves and purges: one round, or for a duration';
