CREATE PROCEDURE outbox.maintain(duration interval DEFAULT '0')
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_maintain';
COMMENT ON PROCEDURE outbox.maintain IS
	'applies replies, fires timers, resolves and purges: one round, or for a duration';

CREATE FUNCTION outbox._old_snapshot()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_old_snapshot';
COMMENT ON FUNCTION outbox._old_snapshot IS
	'internal: describes the oldest transaction that has held vacuum back too long';

CREATE FUNCTION outbox._worker_shortage()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_worker_shortage';
COMMENT ON FUNCTION outbox._worker_shortage IS 'internal: why the background worker cannot start, or NULL';

-- Starts the background worker at commit, and has it wait if this session is a restore.
CREATE FUNCTION outbox._announce() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_announce';
SELECT outbox._announce();
DROP FUNCTION outbox._announce();
