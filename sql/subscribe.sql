-- Setting subscriptions up, and bad input to every call of delivery.
\set ECHO none
\i sql/delivery.psql

-- The same again does nothing, however it is written, also after a change.
SELECT FROM outbox.subscribe('s', '{b,a}', backoff => '1 minute');
SELECT FROM outbox.subscribe('s', '{a,b,a}', 'Earliest', backoff => '60s', on_dead => 'HOLD');
SELECT FROM outbox.alter_subscription('s', max_attempts => 3);
SELECT FROM outbox.alter_subscription('s');
SELECT FROM outbox.subscribe('s', '{a,b}', backoff => '1 minute');
SELECT name, topics, lanes, max_attempts, extract(epoch FROM backoff)::int, on_dead, paused FROM outbox.subscriptions;
\set VERBOSITY default
SELECT outbox.subscribe('s', '{a,b}');
SELECT outbox.consume(E'line\nbreak');
\set VERBOSITY sqlstate
SELECT outbox.subscribe('s', '{a}', backoff => '1 minute');
SELECT outbox.subscribe('s', '{a,b}', 'now', backoff => '1 minute');
SELECT outbox.subscribe('s', '{a,b}', lanes => 2, backoff => '1 minute');

-- A paused subscription gives nothing out, and its open lease can be finished.
CALL put('a', 'a1 a2');
SELECT lease('s', 1);
SELECT FROM outbox.alter_subscription('s', paused => true);
SELECT outbox.ack(d()), lease('s'), consume('s'), outbox.wait('s', '0'), owed('s');
SELECT FROM outbox.alter_subscription('s', paused => false, topics => '{a,c}');
CALL put('b', 'b1');
CALL put('c', 'c1');
SELECT lease('s'), nack('a2');

-- unsubscribe takes everything with it.
SELECT FROM outbox.unsubscribe('s');
SELECT FROM outbox.unsubscribe('s');
SELECT (SELECT count(*) FROM outbox.lane), (SELECT count(*) FROM outbox.parked), (SELECT count(*) FROM outbox.lease);

-- While events that the name has had are retained, subscribing to them again needs a start.
SELECT FROM outbox.subscribe('s', '{a}');
SELECT FROM outbox.subscribe('s', '{z}');
SELECT FROM outbox.unsubscribe('s');
SELECT FROM outbox.subscribe('s', '{a}', 'earliest', max_attempts => 1);
SELECT FROM outbox.subscribe('s', '{a}', max_attempts => 1);
SELECT outbox.rewinds('s'), outbox.topics('s');
SELECT outbox.ack(d());
SELECT lease('s');

CREATE FUNCTION outcome(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT outbox.' || call;
	RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || regexp_replace(SQLERRM, '[-0-9a-f]{36}', 'ID', 'g');
END $$;
SELECT call, outcome(call) FROM string_to_table($$subscribe(NULL, '{a}')
subscribe('', '{a}')
subscribe(repeat('n', 256), '{a}')
subscribe('outbox.x', '{a}')
subscribe('x', NULL)
subscribe('x', '{}')
subscribe('x', '{a,NULL}')
subscribe('x', '{""}')
subscribe('x', array_fill('a'::text, '{1001}'))
subscribe('x', '{a}', 'latest')
subscribe('x', '{a}', lanes => 0)
subscribe('x', '{a}', lanes => 1025)
subscribe('x', '{a}', max_attempts => 0)
subscribe('x', '{a}', backoff => '-1s')
subscribe('x', '{a}', max_backoff => NULL)
subscribe('x', '{a}', on_dead => 'drop')
subscribe('x', '{a}', max_leases => -1)
alter_subscription('s', max_leases => -1)
alter_subscription('s', lanes => 0)
alter_subscription('s', lanes => 1025)
alter_subscription('x', paused => true)
alter_subscription('s', topics => '{}')
unsubscribe(NULL)
consume(NULL)
consume('x', 0)
lease('x')
lease('s', -1)
lease('s', 1, '0')
lease('s', 1, NULL)
ack(NULL)
ack(id('a1'))
ack('00000000-0000-0000-0000-000000000000')
ack(d(), NULL)
ack(d(), '{NULL}')
ack(d(), ids('a1 nobody'))
nack(d(), NULL)
nack(d(), ids('a1 nobody'))
nack(d(), ids('a1'), retry_in => '-1s')
release(id('a1'))
release(d(), NULL)
release(d(), ids('a1 nobody'))
release(d(), ids('a1'), retry_in => '-1s')
lease_errors(id('a1'))
peek('x')
peek('s', 0)
wait_any(NULL)
wait_any('{}')
wait_any('{s,NULL}')
wait_any('{s,x}')
rewinds('x')
seek('s', now(), NULL)
redrive('s', force => NULL)
extend(d(), '0')
wait('x')
wait('s', '-1s')
seek('x', now())
seek('s', NULL)
redrive('x')
redrive('s', NULL)
redrive('s', ids('nobody'))
discard('s', NULL)
set_event_retention('0')$$, E'\n') AS call;
SELECT owed('s'), (SELECT count(*) FROM outbox.subscriptions);

BEGIN READ ONLY;
SELECT call, left(outcome(call), 5) FROM unnest(ARRAY[$$consume('s')$$, $$lease('s')$$, $$process('s', 'f')$$, 'ack(d())',
	$$nack(d(), '{}')$$, 'release(d())', $$extend(d(), '1s')$$, $$subscribe('x', '{a}')$$, $$unsubscribe('s')$$,
	$$seek('s', now())$$, $$redrive('s')$$, $$wait('s', '0')$$, $$peek('s')$$]) AS call;
COMMIT;

-- A role with another subscription gets nowhere with this delivery_id, and a monitor sees no payload.
CREATE ROLE regress_neighbour;
SELECT FROM outbox.grant_access('regress_neighbour', 'consume', 't*');
SELECT FROM outbox.grant_access('regress_neighbour', 'monitor');
SET ROLE regress_neighbour;
SELECT call, left(outcome(call), 5) FROM unnest(ARRAY[$$consume('s')$$, $$lease('s')$$, $$wait('s')$$, 'ack(d())',
	$$wait_any('{t,s}')$$, $$peek('s')$$, $$rewinds('s')$$, 'lease_errors(d())', $$release(d(), '{}')$$,
	$$nack(d(), '{}')$$, 'release(d())', $$extend(d(), '1s')$$, $$subscribe('t', '{a}')$$, $$seek('t', now())$$]) AS call;
RESET ROLE;
SELECT nack('a1');
SET ROLE regress_neighbour;
SELECT key, payload, error FROM outbox.dead_letters;
RESET ROLE;

-- Of an error, a monitor sees the SQLSTATE or the HTTP status alone.
CALL put('a', 'h1 p1');
SELECT lease('s'), names(outbox.release(d(), ids('h1'), 'HTTP 402: card 4111', '1 hour')),
	names(outbox.nack(d(), ids('p1'), 'bad card 4111 (SQLSTATE 23514)'));
SELECT key, state, error FROM outbox.failures ORDER BY key;
SET ROLE regress_neighbour;
SELECT key, state, error FROM outbox.failures ORDER BY key;
SELECT last_error FROM outbox.subscriptions;
RESET ROLE;
DROP ROLE regress_neighbour;
