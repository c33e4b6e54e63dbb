-- How long a claim holds its key's lock.
CREATE VIEW key_locks AS
SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();

-- It goes with the claim, and stays if only the completion is rolled back.
BEGIN;
SAVEPOINT s;
SELECT is_new FROM outbox.claim('save', 'undone', '{}');
ROLLBACK TO s;
TABLE key_locks;
SELECT is_new FROM outbox.claim('save', 'reopened', '{}');
SAVEPOINT s;
SELECT outbox.complete('save', 'reopened', '1');
ROLLBACK TO s;
TABLE key_locks;
ROLLBACK;

-- The lock goes once one level has both the claim and its completion.
BEGIN;
SAVEPOINT outer_level;
SAVEPOINT claimed;
SELECT is_new FROM outbox.claim('save', 'nested', '{}');
RELEASE claimed;
SAVEPOINT first;
SAVEPOINT second;
SELECT outbox.complete('save', 'nested', '1');
ROLLBACK TO second;
SELECT outbox.complete('save', 'nested', '2');
RELEASE second;
TABLE key_locks;
RELEASE first;
TABLE key_locks;
COMMIT;
SELECT result FROM outbox.lookup('save', 'nested');

-- Many claims that were open at once leave none.
BEGIN;
SELECT count(*) FROM generate_series(1, 2000) i, outbox.claim('many', i::text, '{}') WHERE is_new;
SELECT count(outbox.complete('many', i::text)) FROM generate_series(2000, 1, -1) i;
TABLE key_locks;
COMMIT;

-- More pairs than the lock table has room for, also when each completes in a subtransaction.
CREATE FUNCTION private_bytes() RETURNS numeric LANGUAGE sql AS 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
BEGIN;
SELECT private_bytes() AS before \gset
DO $$
BEGIN
	FOR i IN 1..30000 LOOP
		PERFORM outbox.claim('pairs', i::text, '{}');
		IF i % 100 = 0 THEN
			BEGIN
				PERFORM outbox.complete('pairs', i::text);
			EXCEPTION WHEN division_by_zero THEN
			END;
		ELSE
			PERFORM outbox.complete('pairs', i::text);
		END IF;
	END LOOP;
END
$$;
SELECT locks, private_bytes() - :before < 1000000 AS flat FROM key_locks;
ROLLBACK;
