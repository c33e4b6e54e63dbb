-- consume: which events a subscription gets, and when they are done.
\set ECHO none
\i sql/delivery.psql

CALL put('orders.eu', 'a1');
SELECT FROM outbox.subscribe('all', '{*}');
SELECT FROM outbox.subscribe('orders', '{orders.*, refunds, refunds}');
SELECT FROM outbox.subscribe('new', '{*}', start => 'now');
CALL put('orders', 'b1');
CALL put('refunds', 'a2');
CALL put('orders.us.east', '1');
CALL put('outbox.mine', 'r1');
SELECT name, backlog, oldest_age >= '0', last_active FROM outbox.subscriptions ORDER BY name;
SELECT consume('all'), consume('orders'), consume('new');
SELECT consume('all'), consume('orders'), consume('new');
SELECT name, backlog, oldest_age, last_active <= clock_timestamp() FROM outbox.subscriptions ORDER BY name;

-- Only a pattern under outbox. matches a topic there.
SELECT FROM outbox.subscribe('reserved', '{outbox.*}');
SELECT consume('reserved');

-- Every column comes through.
SELECT FROM outbox.publish('t', '{"n": 1.50}', 'k', 'made', '{"h": "v"}', 7, id => id('x')), outbox.publish_bytes('t', '\x00ff');
BEGIN;
SELECT m.id = e.id, m.topic, m.key, m.type, m.payload, m.payload_bytes, m.headers, m.version,
	m.published_at = e.published_at, m.attempt, m.delivery_id IS NOT NULL
FROM outbox.consume('all') m LEFT JOIN outbox.events e USING (id) ORDER BY position;
COMMIT;

-- A rollback returns the events, and counts no attempt.
CALL put('t', 'a3 a4 a5 a6');
BEGIN;
SELECT consume('all', 1);
SAVEPOINT s;
SELECT consume('all', 2);
ROLLBACK TO s;
SELECT consume('all', 1);
ROLLBACK;
DO $$ BEGIN PERFORM consume('all'); RAISE division_by_zero; EXCEPTION WHEN division_by_zero THEN END $$;
BEGIN;
SELECT consume('all', 1);
PREPARE TRANSACTION 'consume';
SELECT consume('all');
ROLLBACK PREPARED 'consume';
BEGIN;
SELECT consume('all', 1);
PREPARE TRANSACTION 'consume';
COMMIT PREPARED 'consume';

-- A MATERIALIZED CTE takes them all, whatever the rest of the query hides.
BEGIN;
WITH batch AS MATERIALIZED (SELECT * FROM outbox.consume('all')) SELECT payload FROM batch LIMIT 1;
COMMIT;
SELECT consume('all');

-- A transaction consumes its own events.
BEGIN;
CALL put('t', 'a7');
SELECT consume('all');
COMMIT;

-- A prepared transaction delays only its own events.
BEGIN;
CALL put('t', 'p1 p2');
PREPARE TRANSACTION 'late';
CALL put('t', 'a9');
SELECT consume('all');
COMMIT PREPARED 'late';
SELECT owed('all');
SELECT consume('all', 1), consume('all', 1), consume('all', 1);

-- A key keeps to one lane, and a batch to one lane, in order.
SELECT FROM outbox.subscribe('wide', '{wide}', lanes => 4);
SELECT count(outbox.publish('wide', to_jsonb(n), 'k' || n % 20)) FROM generate_series(1, 200) n;
CREATE TABLE got AS SELECT * FROM generate_series(1, 5) call, outbox.consume('wide', 1000 + call) WITH ORDINALITY;
SELECT count(*), count(DISTINCT delivery_id), count(DISTINCT (key, delivery_id)) FROM got;
SELECT count(*) AS disorder FROM got a JOIN got b USING (delivery_id) WHERE a.ordinality < b.ordinality AND a.payload > b.payload;

-- A batch stops at 64 MiB.
SELECT FROM outbox.subscribe('big', '{big}');
SELECT count(outbox.publish_bytes('big', convert_to(repeat('x', 16 * 1024 * 1024), 'UTF8'))) FROM generate_series(1, 5);
BEGIN;
SELECT count(*), sum(length(payload_bytes)) FROM outbox.consume('big');
SELECT count(*), sum(length(payload_bytes)) FROM outbox.consume('big');
COMMIT;

-- A read with nothing to do writes nothing, but does not skip the same long stretch twice.
BEGIN;
SELECT consume('big'), pg_current_xact_id_if_assigned() IS NOT NULL AS wrote;
COMMIT;
SELECT count(outbox.publish('other', '1')) FROM generate_series(1, 6000);
SELECT consume('big'), pg_current_xact_id_if_assigned() IS NOT NULL AS wrote;
SELECT consume('big'), pg_current_xact_id_if_assigned() IS NOT NULL AS wrote;

-- A sequence that has gone back is refused.
SELECT FROM setval('outbox.event_position', 1);
SELECT consume('big');
