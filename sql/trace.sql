-- trace shows each state of an event, and what holds it back.
\set ECHO none
\i sql/delivery.psql

CREATE FUNCTION traced(of_key text) RETURNS text LANGUAGE sql RETURN (
	SELECT string_agg(concat_ws(' ', names(ARRAY[id]), subscription, state, 'after ' || nullif(attempts, 0), error,
		CASE WHEN next_attempt_at > clock_timestamp() THEN 'later' WHEN next_attempt_at IS NOT NULL THEN 'now' END,
		'by ' || names(ARRAY[held_by])), '; ')
	FROM outbox.trace(key => of_key));
SELECT FROM outbox.subscribe('s', '{s}', max_attempts => 2);

-- A key's events, from waiting to done.  They are held whether or not a read has passed them.
CALL put('s', 'a1 a2 b1');
SELECT traced('a');
SELECT lease('s', 1), traced('a'), traced('b');
SELECT d() AS first \gset
SELECT consume('s'), traced('a'), traced('b');
SELECT outbox.nack(:'first', ids('a1'), 'no such account', '1 hour') IS NOT NULL, traced('a');
CALL put('s', 'a3');
SELECT consume('s'), traced('a');
SELECT outbox.redrive('s', ids('a1')), traced('a');
SELECT lease('s', 2), traced('a');
SELECT nack('a1'), traced('a');
SELECT state, held_by = id('a1') FROM outbox.trace(id('a3'));
SELECT outbox.redrive('s'), traced('a');
SELECT consume('s'), traced('a');

-- Only what comes after a failed event is held by it.
CALL put('s', 'c1 c2 c3');
SELECT lease('s'), nack('c2', '1 hour'), outbox.release(d()), traced('c');

-- A release with an error is a retry, and one with only a time is a delay.
CALL put('s', 'd1 e1 e2');
SELECT lease('s'), outbox.ack(d(), ids('c1'));
SELECT FROM outbox.release(d(), ids('d1'), 'the sink is down', '1 hour'), outbox.release(d(), ids('e1'), NULL, '1 hour') e;
SELECT traced('d'), traced('e');

-- A delayed event holds nothing.
CALL put('s', 'f1', now() + '1 day');
CALL put('s', 'f2');
SELECT traced('f');
SELECT consume('s'), traced('f');

-- A row for each subscription that matches, in any number of lanes, or one for none.
SELECT FROM outbox.subscribe('many', '{m*}', lanes => 4), outbox.subscribe('other', '{m1}') o;
CALL put('m1', 'g1');
CALL put('m2', 'g2');
CALL put('nowhere', 'g3');
SELECT consume('other'), traced('g');

-- What a subscription has passed is still owed after its topics have changed.
SELECT lease('many'), nack('g1', '1 hour'), outbox.alter_subscription('many', topics => '{x}'), traced('g');

-- By a default id, also when a publisher has used it on another topic.
SELECT outbox.publish('s', '"h1"') AS id \gset
SELECT id = :'id', topic, key, stored_at <= now(), subscription, state, attempts FROM outbox.trace(:'id');
SELECT outbox.publish('m1', '"h1"', id => :'id') = :'id';
SELECT topic, subscription, state FROM outbox.trace(:'id');
SELECT count(*) FROM outbox.trace(id('nobody')) UNION ALL SELECT count(*) FROM outbox.trace(key => 'nobody');

-- It only reads.
BEGIN READ ONLY;
SELECT traced('d');
COMMIT;

-- An error can quote a payload, so a monitor sees only its code.
CALL put('s', 'i1');
SELECT lease('s'), outbox.nack(d(), ids('i1'), 'HTTP 422: no such card', '1 hour') IS NOT NULL;
CREATE ROLE regress_trace;
SELECT outbox.grant_access('regress_trace', 'monitor');
SET ROLE regress_trace;
SELECT state, error FROM outbox.trace(key => 'd') UNION ALL SELECT state, error FROM outbox.trace(key => 'i');
RESET ROLE;
SELECT outbox.revoke_access('regress_trace', 'monitor');
DROP ROLE regress_trace;

\set VERBOSITY default
SELECT outbox.trace();
SELECT outbox.trace(id('a1'), 'a');
\echo :LAST_ERROR_SQLSTATE
SELECT outbox.trace(key => '');
