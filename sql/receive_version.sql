-- The versions of a stream, and many calls in one statement.
\pset null '(null)'
\set VERBOSITY sqlstate

-- More calls than the lock table has room for.
BEGIN;
SELECT count(*) FILTER (WHERE outbox.receive('bulk', (i % 30000)::text, '{}')) FROM generate_series(1, 40000) i;
SELECT count(*) FILTER (WHERE outbox.receive_version('bulk', 'one', i) = 'apply') AS one_stream,
	count(*) FILTER (WHERE outbox.receive_version('bulk', i::text, 1) = 'apply') AS many_streams
FROM generate_series(1, 15000) i;
SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
ROLLBACK;

-- Only "apply" moves a stream.
SELECT version, outbox.receive_version('view', 'order-1', version) FROM unnest('{2,1,1,3,2,3,1,5}'::int[]) version;
SELECT outbox.receive_version('view', 'order-2', 1) AS other_stream, outbox.receive_version('audit', 'order-1', 1) AS other_consumer;
BEGIN;
SAVEPOINT s;
SELECT outbox.receive_version('view', 'order-1', 4);
ROLLBACK TO s;
SELECT outbox.receive_version('view', 'order-1', 5) AS five, outbox.receive_version('view', 'order-1', 4) AS four;
COMMIT;

SELECT outbox.reset_stream('view', 'order-1', 10), outbox.reset_stream('view', 'order-1', 10);
SELECT version, outbox.receive_version('view', 'order-1', version) FROM unnest('{9,11,10}'::int[]) version;
SELECT outbox.reset_stream('view', 'order-1', 1);
SELECT consumer, stream, last_version FROM outbox.stream ORDER BY 1, 2;
SELECT version, outbox.receive_version('view', 'order-1', version) FROM unnest('{2,1,2}'::int[]) version;

SELECT outbox.reset_stream('view', 'last', 9223372036854775807);
SELECT outbox.receive_version('view', 'last', last) FROM unnest(array_fill(9223372036854775807, '{2}')) last;

-- An event's topic and key name its stream.
\set VERBOSITY sqlstate
CREATE FUNCTION event(topic text, key text, version bigint) RETURNS outbox.message LANGUAGE sql AS
	$$ SELECT jsonb_populate_record(NULL::outbox.message, jsonb_build_object('topic', topic, 'key', key, 'version', version)) $$;
SELECT topic, key, version, outbox.receive_version('events', event(topic, key, version))
FROM (VALUES ('a', 'b/c', 1), ('a/b', 'c', 1), ('a%2Fb', 'c', 1), ('a', 'b/c', 1), ('a', 'b/c', 3)) given (topic, key, version);
SELECT outbox.reset_stream('events', 'a/b/c', 3), outbox.receive_version('events', event('a', 'b/c', 3));
SELECT outbox.receive_version('events', event('a', NULL, 1));
SELECT outbox.receive_version('events', event('a', 'k', NULL));
SELECT outbox.receive_version('events', NULL::outbox.message);

-- Bad arguments, a read-only transaction, and a grant on another consumer.
\pset format unaligned
\pset tuples_only on
\set ECHO none
\i sql/try.psql
INSERT INTO good SELECT unnest('{receive_version,reset_stream}'::text[]), ARRAY['''s''', '''k''', '1'];
SELECT function, try_with(g, n, argument)
FROM good g, (VALUES (1, 'NULL'), (2, 'NULL'), (3, 'NULL'), (1, ''''''), (1, 'repeat(chr(233), 128)'), (2, ''''''),
	(2, 'repeat(chr(233), 512) || 1'), (3, '0'), (3, '-9223372036854775808')) v (n, argument)
ORDER BY 1, 2;
BEGIN READ ONLY;
SELECT function, left(try_with(g), 5) FROM good g;
ROLLBACK;
CREATE ROLE regress_streamer;
GRANT SELECT ON good TO regress_streamer;
SELECT outbox.grant_access('regress_streamer', 'claim', 't*');
SET ROLE regress_streamer;
SELECT function, left(try_with(g), 5), try_with(g, 1, '''t''') FROM good g;
RESET ROLE;
DROP OWNED BY regress_streamer;
DROP ROLE regress_streamer;
