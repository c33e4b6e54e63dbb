-- nack, the order of a key, backoff, dead letters and deliver_at.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('s', '{s.*}', max_attempts => 2, backoff => '1 hour');
CALL put('s.one', 'a1 b1 1');
CALL put('s.two', 'a2 2 b2');

-- A failed event takes its key's later events with it, in whichever topic, and holds nothing else.
SELECT lease('s');
SELECT nack('a1 1', '1 hour');
SELECT outbox.ack(d(), ids('a2'));
SELECT outbox.ack(d());
SELECT outbox.ack(d(), ids('a2'));
CALL put('s.one', 'a3 b3 3');
SELECT consume('s'), owed('s');
CALL put('s.one', 'a4');
SELECT outbox.wait('s', '0'), consume('s');

-- Handing back a later event first changes no order.
CALL put('s.one', 'c1 c2 c3');
SELECT lease('s'), nack('c2'), nack('c1');
SELECT lease('s', 1), outbox.release(d());
SELECT lease('s');

-- A dead letter holds its key until it is redriven.
SELECT nack('c1'), dead('s');
CALL put('s.one', 'c4 d1');
SELECT consume('s');
SELECT outbox.redrive('s', '{}'), outbox.redrive('s', ids('d1')), outbox.redrive('s', ids('c1')), outbox.redrive('s');
SELECT lease('s');

-- Or discarded.  Here two of one key are dead.
SELECT nack('c1 c2'), dead('s'), lease('s'), nack('c1');
SELECT outbox.discard('s', ids('c2')), consume('s');
SELECT outbox.discard('s', ids('c1 nobody'));
SELECT outbox.discard('s', ids('c1')), outbox.discard('s', ids('c1')), consume('s');
SELECT action, target, detail = 'ids ' || id('c1') FROM outbox.interventions ORDER BY at;

-- With on_dead => 'continue' the key goes on, and a redriven event joins it anew.
SELECT FROM outbox.subscribe('c', '{c}', max_attempts => 1, on_dead => 'continue');
CALL put('c', 'e1 e2 e3');
SELECT lease('c'), nack('e1'), lease('c', 1), outbox.release(d());
SELECT outbox.redrive('c'), consume('c');

-- Changing to it frees the keys that are held.
SELECT FROM outbox.subscribe('h', '{c}', max_attempts => 1);
SELECT lease('h'), nack('e1'), consume('h');
SELECT FROM outbox.alter_subscription('h', on_dead => 'continue');
SELECT consume('h'), dead('h');

-- The backoff doubles up to max_backoff, less up to a fifth.
SELECT FROM outbox.subscribe('b', '{b}', backoff => '100s', max_backoff => '500s');
SELECT count(outbox.publish('b', to_jsonb(n))) FROM generate_series(1, 100) n;
CREATE FUNCTION fail_all(OUT within int8range, OUT spread boolean) LANGUAGE sql BEGIN ATOMIC
	SELECT outbox.nack(delivery_id, array_agg(id)) FROM outbox.lease('b') GROUP BY delivery_id;
	SELECT int8range(ceil(min(s) / 20)::int * 20, ceil(max(s) / 20)::int * 20, '[]'), count(DISTINCT s) > 50
	FROM outbox.parked, extract(epoch FROM not_before - failed_at) s WHERE position > (SELECT max(position) - 100 FROM outbox.event);
END;
CREATE PROCEDURE let_time_pass() LANGUAGE sql BEGIN ATOMIC
	SELECT outbox.redrive(subscription, array_agg(id)) FROM outbox.failures WHERE state = 'retrying' GROUP BY subscription;
END;
SELECT within <@ '[100, 100]', spread FROM fail_all();
CALL let_time_pass();
SELECT within <@ '[180, 200]', spread FROM fail_all();
CALL let_time_pass();
SELECT within <@ '[340, 400]', spread FROM fail_all();
CALL let_time_pass();
SELECT within <@ '[420, 500]', spread FROM fail_all();
SELECT consume('s');

-- A delayed event holds nothing back, and takes its place when it falls due.
SELECT FROM outbox.subscribe('d', '{d}');
CALL put('d', 'f1 g1', now() + '1 hour');
CALL put('d', 'f2', now() - interval '1 hour');
CALL put('d', 'g2');
SELECT owed('d');
SELECT lease('d'), nack('g2', '1 hour'), outbox.ack(d()), owed('d');
CALL put('d', 'g3', clock_timestamp() + '30 ms');
SELECT consume('d');
SELECT FROM outbox.events, pg_sleep_until(deliver_at) WHERE id = id('g3');
SELECT consume('d');
CALL let_time_pass();
SELECT consume('d');

-- wait sees it fall due, with no transaction to wake it.
CALL put('d', 'h1', clock_timestamp() + '50 ms');
SELECT outbox.wait('d', '1 minute'), clock_timestamp() >= deliver_at FROM outbox.events WHERE id = id('h1');
SELECT consume('d'), outbox.wait('d', '5 ms');

-- A long error is cut between characters.
CALL put('c', 'i1');
SELECT lease('c'), names(outbox.nack(d(), ids('i1'), repeat('€', 10000)));
SELECT length(error) FROM outbox.dead_letters WHERE subscription = 'c';
