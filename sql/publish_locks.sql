-- The locks that publish takes on the log.

-- A lock that went with a savepoint is taken again.
CREATE VIEW log_locks AS
SELECT relation::regclass::text, mode FROM pg_locks
WHERE pid = pg_backend_pid() AND relation IN ('outbox.event'::regclass, 'outbox.event_pkey'::regclass) ORDER BY 1, 2;
BEGIN;
SAVEPOINT s;
SELECT outbox.publish('locks', '1') \gset
TABLE log_locks;
ROLLBACK TO s;
TABLE log_locks;
SELECT outbox.publish('locks', '1') \gset
TABLE log_locks;
ROLLBACK;
