CREATE PROCEDURE outbox.maintain(duration interval DEFAULT '0')
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_maintain';
COMMENT ON PROCEDURE outbox.maintain IS 'applies replies, fires timers, resolves and purges: one round, or for a duration';

CREATE FUNCTION outbox._old_snapshot()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_old_snapshot';
COMMENT ON FUNCTION outbox._old_snapshot IS 'internal: describes the oldest transaction that has held vacuum back too long';

-- Tells the launcher, if there is one, that this database is about to need a worker.
CREATE FUNCTION outbox._announce() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_announce';
SELECT outbox._announce();
DROP FUNCTION outbox._announce();
