-- Leases by key: many in a lane, max_leases, changing lanes, release with ids, peek and wait_any.
\set ECHO none
\i sql/delivery.psql
\set ECHO none
\i sql/lease_keys.psql
-- A lease holds its keys and not its lane, and a key is free once its own events are answered.
SELECT FROM outbox.subscribe('s', '{s}');
CALL put('s', 'a1 b1 a2 c1 b2 1 2');
SELECT lease('s', 2), d() AS first \gset
SELECT peek('s'), lease('s', 2), consume('s'), lease('s'), outbox.wait('s', '0'), outbox.open_leases('s'), owed('s');
SELECT outbox.ack(:'first', ids('b1')), outbox.wait('s', '0'), peek('s'), lease('s');
SELECT outbox.release(:'first'), peek('s'), lease('s');

-- One lease among several expires, and the others stay good.
SELECT FROM outbox.subscribe('e', '{e}');
CALL put('e', 'a1 b1 a2 b2');
SELECT lease('e', 1), d() AS first \gset
SELECT lease('e', 1), d() AS second \gset
CALL expire();
SELECT outbox.wait('e', '0'), peek('e'), lease('e'), outbox.ack(:'first'), lease('e');
SELECT outbox.ack(:'second');

-- release with ids counts no attempt, and its error stays until the event is done.
SELECT FROM outbox.subscribe('r', '{r}', max_attempts => 1);
CALL put('r', 'a1 a2 b1 c1');
SELECT lease('r'), names(outbox.release(d(), ids('a1'), 'HTTP 503')), names(outbox.release(d(), ids('b1'), retry_in => '1 hour'));
SELECT key, state, attempts, error, next_attempt_at <= now() FROM outbox.failures WHERE subscription = 'r';
SELECT lease('r'), outbox.failed_events('r');
SELECT names(ARRAY[id]), error FROM outbox.lease_errors(d());
SELECT outbox.release(d());
SELECT lease('r'), names(outbox.release(d(), ids('a1')));
SELECT last_error, last_error_at <= now(), retrying FROM outbox.subscriptions WHERE name = 'r';
SELECT lease('r'), outbox.ack(d()), outbox.failed_events('r');

-- max_leases counts leases in all lanes, and can be changed.
SELECT FROM outbox.subscribe('m1', '{m}', max_leases => 2);
SELECT FROM outbox.subscribe('m4', '{m}', lanes => 4, max_leases => 2);
SELECT count(outbox.publish('m', '1')) FROM generate_series(1, 20);
SELECT name, lease(name, 1), lease(name, 1), lease(name, 1), outbox.wait(name, '0'), consume(name, 1)
FROM unnest('{m1,m4}'::text[]) name;
SELECT FROM outbox.alter_subscription('m4', max_leases => 3);
SELECT lease('m4', 1), lease('m4', 1), outbox.ack(d()), outbox.wait('m4', '0'), lease('m4', 1);
CALL expire();
SELECT outbox.wait('m4', '0'), lease('m4', 1) <> 'nothing', lease('m4', 1), outbox.open_leases('m4');
SELECT FROM outbox.alter_subscription('m1', max_leases => 0);
SELECT lease('m1', 1);
SELECT name, max_leases FROM outbox.subscriptions WHERE name IN ('m1', 'm4') ORDER BY name;

-- wait_any names those that have work.
SELECT outbox.wait_any('{s,m1,m4}', '0'), outbox.wait_any('{s,m4}', '5 ms');

-- While fresh events wait, retries get a quarter, of a large batch and of single ones.
SELECT FROM outbox.subscribe('f', '{f}', backoff => '0');
SELECT count(outbox.publish('f', '"old"', 'k' || n)) FROM generate_series(1, 200) n;
SELECT cardinality(outbox.nack(delivery_id, array_agg(id))) FROM outbox.lease('f', 200) GROUP BY delivery_id;
SELECT count(outbox.publish('f', '"new"', 'n' || n)) FROM generate_series(1, 100) n;
SELECT string_agg(consume('f', 1), ' ') FROM generate_series(1, 8);
SELECT payload, count(*) FROM outbox.lease('f', 100) GROUP BY 1 ORDER BY 1;
SELECT payload, count(*) FROM outbox.lease('f', 100) GROUP BY 1 ORDER BY 1;

-- Lanes change under an open lease, a dead letter, a delayed event, and lanes that have come different ways.
SELECT FROM outbox.subscribe('l', '{l}', lanes => 3, max_attempts => 1);
CALL put('l', 'z1');
SELECT lease('l'), nack('z1');
CALL put('l', 'y1', now() + '1 hour');
CALL put('l', 'a1 b1 c1 d1 e1 f1 z2');
SELECT FROM outbox.alter_subscription('l', lanes => 1);
SELECT lease('l', 4), d() AS first \gset
CALL put('l', 'a2 b2 c2 d2 e2 f2');
SELECT FROM outbox.alter_subscription('l', lanes => 5);
SELECT drain('l'), owed('l');
SELECT names(outbox.release(:'first', ids('a1 b1 c1')));
CALL put('l', 'g1');
SELECT FROM outbox.alter_subscription('l', lanes => 2);
SELECT drain('l'), outbox.open_leases('l');
SELECT outbox.ack(:'first'), outbox.redrive('l'), drain('l'), owed('l');

-- Many events of a leased key keep their order.
SELECT FROM outbox.subscribe('h', '{h}');
SELECT count(outbox.publish('h', to_jsonb(n), 'hot')) FROM generate_series(1, 1000) n;
SELECT lease('h', 1), lease('h'), owed('h');
SELECT outbox.release(d()), peek('h', 3), drain('h') IS NOT NULL;
SELECT count(*), count(*) FILTER (WHERE name::int <> n - first + 1) AS misplaced FROM got, (SELECT min(n) AS first FROM got) f;

-- So do the events of very many leased keys, and a large lease is answered in parts.
SELECT FROM outbox.subscribe('w', '{w}');
SELECT count(outbox.publish('w', to_jsonb(n), 'k' || n % 3000, id => id('w' || n))) FROM generate_series(1, 6000) n;
SELECT length(lease('w', 3000)), lease('w'), owed('w');
SELECT outbox.ack(d(), ids('w2 w2999')), d() AS first \gset
SELECT consume('w'), outbox.release(:'first'), split_part(owed('w'), ', held', 1);
SELECT drain('w') IS NOT NULL;
SELECT count(*), count(DISTINCT name), count(*) FILTER (WHERE earlier > name::int) AS disorder
FROM (SELECT name, lag(name::int) OVER (PARTITION BY name::int % 3000 ORDER BY n) AS earlier FROM got) g;

-- Delayed events that different reads have passed come in the order of their times.
SELECT FROM outbox.subscribe('t', '{t}');
TRUNCATE got;
SELECT clock_timestamp() + '500 ms' AS due \gset
BEGIN;
SELECT count(outbox.publish('t', to_jsonb(n), 'k', deliver_at => timestamptz :'due' + n * interval '1 us'))
FROM generate_series(1, 300, 2) n;
INSERT INTO got (name) SELECT payload FROM outbox.consume('t');
SELECT count(outbox.publish('t', to_jsonb(n), 'k', deliver_at => timestamptz :'due' + n * interval '1 us'))
FROM generate_series(2, 300, 2) n;
INSERT INTO got (name) SELECT payload FROM outbox.consume('t');
SELECT count(*) = 0 AS in_time FROM got \gset
COMMIT;
SELECT FROM pg_sleep_until(timestamptz :'due' + '1 ms');
INSERT INTO got (name) SELECT payload FROM generate_series(1, 50) call, outbox.consume('t', 7 + 0 * call);
SELECT count(*), NOT :'in_time' OR bool_and(name::int = rank) FROM (SELECT name, rank() OVER (ORDER BY n) FROM got) g;
