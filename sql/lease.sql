-- lease, ack, release, extend, and what an expiry does.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('s', '{s}');
CALL put('s', 'a1 b1 a2 1 c1');
SELECT lease('s', 4);
SELECT outbox.wait('s', '0'), outbox.open_leases('s'), owed('s');
SELECT outbox.ack(d(), ids('a2'));
SELECT outbox.ack(d(), ids('b1 c1'));
SELECT outbox.ack(d(), '{}'), outbox.ack(d(), ids('b1 b1')), outbox.ack(d(), ids('b1'));
SELECT outbox.extend(d(), '2 hours') BETWEEN now() + '2 hours' AND now() + '3 hours';
SELECT outbox.release(d());

-- Nothing can be done to a finished delivery.
SELECT outbox.ack(d()), outbox.ack(d(), ids('a1')), nack('a1'), outbox.release(d()), outbox.open_leases('s');
SELECT outbox.extend(d(), '1 hour');
SELECT d() AS finished \gset
SELECT lease('s');
SELECT outbox.ack(:'finished'), outbox.ack(d(), ids('a2 a1')), outbox.ack(d()), outbox.ack(d());
SELECT lease('s'), owed('s');

-- A rolled-back lease or ack did not happen, and a lease skips its transaction's own events.
CALL put('s', 'a3');
BEGIN;
CALL put('s', 'b3');
SELECT lease('s');
ROLLBACK;
SELECT lease('s');
BEGIN;
SELECT outbox.ack(d());
ROLLBACK;
SELECT outbox.ack(d());

-- An expired lease is good until its events are taken again.
CALL put('s', 'a5');
SELECT lease('s');
CALL expire();
SELECT outbox.wait('s', '0'), outbox.ack(d());
CALL put('s', 'a6');
SELECT lease('s');
CALL expire();
SELECT d() AS lost \gset
SELECT lease('s'), d() <> :'lost';
SELECT outbox.ack(:'lost');
SELECT outbox.ack(d());
SELECT outbox.ack(:'lost', ids('a6'));
SELECT outbox.nack(:'lost', ids('a6'));
SELECT outbox.release(:'lost');
SELECT outbox.extend(:'lost', '1 hour');

-- After a week it passes for finished.
UPDATE outbox.lost_lease SET lost_at = lost_at - interval '6 days';
CALL outbox.maintain();
SELECT outbox.ack(:'lost');
UPDATE outbox.lost_lease SET lost_at = lost_at - interval '2 days';
CALL outbox.maintain();
SELECT outbox.ack(:'lost');

-- A worker that dies on c1 takes no other event with it, and c1 dies at max_attempts if it can be found by then.
CREATE FUNCTION work(subscription text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	batch text;
BEGIN
	LOOP
		batch := lease(subscription);
		EXIT WHEN batch = 'nothing';
		RETURN NEXT batch;
		IF batch ~ 'c1' THEN CALL expire(); ELSE PERFORM outbox.ack(d()); END IF;
	END LOOP;
	RETURN NEXT dead(subscription);
END $$;
CALL put('poison', 'a1 b1 c1 d1 e1 f1 c2 g1');
SELECT FROM outbox.subscribe('four', '{poison}', max_attempts => 4, backoff => '0');
SELECT FROM outbox.subscribe('two', '{poison}', max_attempts => 2);
SELECT FROM outbox.subscribe('one', '{poison}', max_attempts => 1);
SELECT string_agg(batch, ', ') FROM work('four') batch;
SELECT string_agg(batch, ', ') FROM work('two') batch;
SELECT string_agg(batch, ', ') FROM work('one') batch;
SELECT owed('one');

-- One that keeps killing its worker backs off.
SELECT FROM outbox.subscribe('fair', '{fair}', backoff => '1 hour');
CALL put('fair', 'c1');
SELECT lease('fair');
CALL expire();
SELECT lease('fair');
CALL expire();
CALL put('fair', 'd1');
SELECT lease('fair'), owed('fair');

-- Two events that have the same id are acked as one.
SELECT FROM outbox.subscribe('twice', '{twice.*}');
CALL put('twice.a', 'x1 y1');
CALL put('twice.b', 'x1');
SELECT lease('twice'), outbox.ack(d(), ids('x1'));

-- The events of a lease that expired longer ago than consumers remember are dead letters, and need force.
SELECT FROM outbox.subscribe('old', '{old}');
CALL put('old', 'a1 b1');
SELECT lease('old');
UPDATE outbox.lease SET lease_until = now() - interval '8 days' WHERE delivery_id = d();
SELECT lease('old'), dead('old');
SELECT outbox.redrive('old');
SELECT outbox.redrive('old', ids('a1'));
SELECT outbox.redrive('old', ids('a1'), force => true), outbox.redrive('old', force => true), lease('old');
