-- What a read costs, in pages touched: it must not grow with the events that the read has no use for.
\set ECHO none
\i sql/delivery.psql

-- The pages of one relation that a read touches.
CREATE FUNCTION pages(relation regclass, subscription text, OUT pages bigint) LANGUAGE plpgsql AS $$
BEGIN
	pages := pg_stat_get_xact_blocks_fetched(relation);
	PERFORM outbox.consume(subscription);
	pages := pg_stat_get_xact_blocks_fetched(relation) - pages;
END $$;

-- Other topics and other lanes are told apart in the index.
SELECT FROM outbox.subscribe('rare', '{rare}');
SELECT FROM outbox.subscribe('wide', '{common}', lanes => 1000);
SELECT count(outbox.publish(CASE WHEN n % 1000 = 0 THEN 'rare' ELSE 'common' END, to_jsonb(repeat('x', 200))))
FROM generate_series(1, 20000) n;
SELECT pages('outbox.event', 'rare'), pages('outbox.event', 'wide');

-- A large open transaction is skipped once, and then costs one probe.
BEGIN;
SELECT count(outbox.publish('rare', '1')) FROM generate_series(1, 20000);
PREPARE TRANSACTION 'cost';
SELECT pages('outbox.event_pkey', 'rare') > 50;
SELECT pages('outbox.event', 'rare'), pages('outbox.event_pkey', 'rare') < 10;
SELECT cardinality(pending) FROM outbox.lane WHERE pending IS NOT NULL;

-- While that transaction keeps old versions alive, a lane is still found at once.
SELECT FROM outbox.subscribe('busy', '{busy}', 'now', max_attempts => 1);
DO $$ BEGIN FOR i IN 1..2000 LOOP PERFORM outbox.publish('busy', '1'); PERFORM outbox.consume('busy'); COMMIT; END LOOP; END $$;
SELECT pages('outbox.lane', 'busy'), pages('outbox.lane_pkey', 'busy') < 5;

-- So are the parked events that are due, behind many that were.
SELECT count(outbox.publish('busy', '1')) FROM generate_series(1, 5000);
SELECT length(lease('busy', 5000)), outbox.release(d());
DO $$ BEGIN PERFORM outbox.consume('busy', 4990); END $$;
SELECT pages('outbox.parked', 'busy') < 50;

-- Events that wait behind a dead letter cost the other keys nothing.
CALL put('busy', 'a1');
SELECT lease('busy'), nack('a1');
SELECT count(outbox.publish('busy', '1', 'a')) FROM generate_series(1, 5000);
SELECT consume('busy'), owed('busy');
CALL put('busy', 'b1 c1');
SELECT pages('outbox.parked_by_key', 'busy'), owed('busy');
ROLLBACK PREPARED 'cost';

-- A worker that acks one event at a time reads each from the log once.
SELECT count(outbox.publish('rare', to_jsonb(n), id => id(n::text))) FROM generate_series(1, 300) n;
SELECT length(lease('rare', 300));
BEGIN;
SELECT pg_stat_get_xact_tuples_returned('outbox.event_pkey'::regclass) AS before \gset
SELECT sum(outbox.ack(d(), ids(n::text))) FROM generate_series(1, 300) n;
SELECT pg_stat_get_xact_tuples_returned('outbox.event_pkey'::regclass) - :before;
COMMIT;

-- An open transaction does not keep the lanes in which it only skipped events.
SELECT FROM outbox.subscribe('eight', '{eight}', 'now', lanes => 8);
SELECT count(outbox.publish('common', '1')) FROM generate_series(1, 2000);
BEGIN;
SELECT consume('eight');
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;
