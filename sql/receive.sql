-- receive, and the versions of a stream.
\pset null '(null)'
\set VERBOSITY sqlstate

BEGIN;
SELECT outbox.receive('billing', 'e1', '{"amount": 30}') AS first, outbox.receive('billing', 'e1', '{"amount": 30.00}') AS second;
SELECT outbox.receive('shipping', 'e1', '{}') AS other_consumer;
COMMIT;
SELECT outbox.receive('billing', 'e1', '{"amount": 31}');
SELECT state, result FROM outbox.lookup('billing', 'e1');
SELECT is_new, result FROM outbox.claim('billing', 'e1', '{"amount": 30}');

BEGIN;
SELECT outbox.receive('billing', 'undone', '{}');
ROLLBACK;
SELECT outbox.receive('billing', 'undone', '[]');

-- A uuid is its lower-case text.  A literal or parameter with no type is text.
SELECT outbox.receive('billing', 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid, '{}');
SELECT outbox.receive('billing', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{}');
PREPARE untyped AS SELECT outbox.receive($1, $2, $3);
EXECUTE untyped('billing', 'not a uuid', '{}');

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
