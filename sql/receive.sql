-- receive.
\pset null '(null)'
\set VERBOSITY sqlstate

BEGIN;
SELECT outbox.receive('billing', 'e1', '{"amount": 30}') AS first;
SELECT outbox.receive('billing', 'e1', '{"amount": 30.00}') AS second;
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
