-- Each key of each topic counts by itself, and keys are compared byte for byte.
SELECT topic, key, outbox.next_version(topic, key)
FROM (VALUES ('orders', 'a'), ('orders', 'a'), ('orders', 'A'), ('refunds', 'a'), ('orders', 'a')) AS calls(topic, key);

-- What is rolled back leaves no gap.
BEGIN;
SELECT outbox.next_version('orders', 'a');
SAVEPOINT undone;
SELECT outbox.next_version('orders', 'a');
ROLLBACK TO undone;
SELECT outbox.next_version('orders', 'a');
ROLLBACK;
SELECT outbox.publish('orders', '{}', 'a', version => outbox.next_version('orders', 'a')) IS NOT NULL AS published;
SELECT version FROM outbox.events;

-- set_version moves a count up or down, and starts a new one.
SELECT outbox.set_version('orders', 'a', 0), outbox.set_version('orders', 'A', 100), outbox.set_version('orders', 'b', 7);
SELECT key, outbox.next_version('orders', key) FROM unnest('{a,A,b}'::text[]) key;
SELECT outbox.set_version('orders', 'full', 9223372036854775807);
SELECT outbox.next_version('orders', 'full');

-- More keys in one transaction than the lock table has room for, and the longest names.
SELECT sum(outbox.next_version('many', i::text)) FROM generate_series(1, 30000) i;
SELECT outbox.next_version(left(names, 255), names) FROM (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 32) i) n(names);

-- A call does not read the earlier versions that its transaction left behind.
CREATE FUNCTION blocks_for_next_version() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	plan jsonb;
BEGIN
	EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT outbox.next_version('orders', 'hot') INTO plan;
	RETURN (plan #>> '{0,Plan,Shared Hit Blocks}')::int + (plan #>> '{0,Plan,Shared Read Blocks}')::int;
END $$;
BEGIN;
SELECT max(outbox.next_version('orders', 'hot')) FROM generate_series(1, 10000);
SELECT blocks_for_next_version() < 30 AS reads_few_blocks;
COMMIT;

-- Bad input.
SELECT outbox.next_version(NULL, 'a');
SELECT outbox.next_version('orders', NULL);
SELECT outbox.next_version('orders', '');
SELECT outbox.next_version('orders', repeat('k', 1025));
SELECT outbox.set_version('orders', 'a', NULL);
SELECT outbox.set_version('orders', 'a', -1);
SET default_transaction_read_only = on;
SELECT outbox.next_version('orders', 'a');
SELECT outbox.set_version('orders', 'a', 1);
RESET default_transaction_read_only;

-- next_version needs publish on the topic, and set_version needs admin.
CREATE ROLE regress_versioner;
SELECT outbox.grant_access('regress_versioner', 'publish', 'orders');
SET ROLE regress_versioner;
SELECT outbox.next_version('orders', 'a');
SELECT outbox.next_version('refunds', 'a');
SELECT outbox.set_version('orders', 'a', 1);
RESET ROLE;
DROP ROLE regress_versioner;
