-- redrive, discard, amend and cancel_delayed, with the event in each state.
\set ECHO none
\i sql/delivery.psql

CREATE FUNCTION states(of_key text) RETURNS text LANGUAGE sql
	RETURN (SELECT string_agg(state, ' ') FROM outbox.trace(key => of_key));
CREATE FUNCTION drain(subscription text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	taken text[] := '{}';
BEGIN
	WHILE outbox.wait(subscription, '0') LOOP
		taken := taken || string_to_array(consume(subscription), ' ');
	END LOOP;
	RETURN (SELECT string_agg(name, ' ' ORDER BY left(name, 1), n) FROM unnest(taken) WITH ORDINALITY AS u (name, n));
END $$;
SELECT FROM outbox.subscribe('s', '{s}', max_attempts => 2);

-- With ids, redrive makes a retrying event due and keeps its attempts.  Without, it takes only dead letters.
CALL put('s', 'a1 a2 1');
SELECT lease('s'), nack('a1 1', '1 hour'), outbox.redrive('s'), consume('s');
SELECT outbox.redrive('s', ids('a1 a2 1')), lease('s');
SELECT outbox.redrive('s', ids('a1')), outbox.ack(d());

-- discard takes an event that is unread, and only in that subscription.
SELECT FROM outbox.subscribe('t', '{s}', start => 'now');
CALL put('s', 'b1 b2 b3 c1');
SELECT outbox.discard('s', ids('b2 c1')), outbox.discard('s', ids('b2')), split_part(owed('s'), ',', 1), states('b');
SELECT consume('s', 1), consume('s'), consume('t'), outbox.unsubscribe('t');

-- One that is retrying, held in a run, waiting behind a lease, or delayed.
CALL put('s', 'd1 d2 d3 d4 d5');
SELECT lease('s'), nack('d1', '1 hour');
SELECT outbox.discard('s', ids('d2 d4')), consume('s'), outbox.discard('s', ids('d1')), consume('s');
CALL put('s', 'e1 e2 e3');
CALL put('s', 'f1 f2', now() + '1 day');
SELECT lease('s', 1), d() AS first \gset
SELECT consume('s'), outbox.discard('s', ids('e2 f1')), states('e'), states('f');

-- But not one that is leased, and then it takes none of the others either.
SELECT outbox.discard('s', ids('e3 e1'));
SELECT outbox.ack(:'first'), consume('s'), outbox.discard('s', ids('f2 e1')), owed('s');

-- A lease whose time is up does not stand in the way, even if no worker comes back.
CALL put('s', 'g1 g2');
SELECT lease('s');
CALL expire();
SELECT outbox.discard('s', ids('g1'));
SELECT outbox.ack(d());
SELECT consume('s');

-- Without ids it takes all dead letters.
SELECT FROM outbox.subscribe('l', '{l}', lanes => 3, max_attempts => 1);
CALL put('l', 'h1 h2');
SELECT lease('l'), nack('h1');
CALL put('l', 'i1');
SELECT lease('l'), nack('i1'), outbox.discard('l'), outbox.discard('l'), drain('l');

-- A discarded unread event stays so through a change of lanes.  A seek brings it back.
SELECT clock_timestamp() AS since \gset
CALL put('l', 'j1 j2 k1 k2 m1');
SELECT outbox.discard('l', ids('j1 k2')), outbox.alter_subscription('l', lanes => 2), owed('l'), drain('l');
SELECT outbox.seek('l', :'since'), drain('l');

-- amend keeps the id and the place, whether the event is dead, held or unread.
CALL put('l', 'n1 n2');
SELECT lease('l'), nack('n1');
CALL put('l', 'n3');
SELECT outbox.amend(id(name), to_jsonb(name || '+'), 'a typo') FROM unnest('{n1,n2,n3}'::text[]) name;
SELECT outbox.redrive('l'), lease('l');
SELECT outbox.amend(id('n2'), '"n2++"', 'too late');
SELECT outbox.ack(d(), ids('n1 n2 n3'));

-- The publisher's retry of the original is still a repeat.
CALL put('l', 'n1');
SELECT consume('l');

-- Bytes, and a payload so large that the row moves.
SELECT outbox.publish_bytes('s', 'old', 'o') AS id \gset
CALL put('s', 'o2');
SELECT outbox.amend_bytes(:'id', (SELECT string_agg(sha512(i::text::bytea), '') FROM generate_series(1, 200) i), 'cut off');
SELECT id = :'id', length(payload_bytes), payload, states('o') FROM outbox.peek('s');
SELECT outbox.amend(:'id', '"o1"', 'the wrong form'), consume('s');

-- Copies of an event on several topics are mended together.  Different events under one id are not.
SELECT outbox.publish(topic, '"p1"', id => id('p1')) IS NULL, outbox.publish(topic, to_jsonb(topic), id => id('q1')) IS NULL
FROM unnest('{x,y}'::text[]) topic;
SELECT outbox.amend(id('p1'), '"p1+"', 'both');
SELECT topic, payload FROM outbox.events WHERE id = id('p1') ORDER BY 1;
SELECT outbox.amend(id('q1'), '"q1+"', 'which one?');
SELECT action, target = id('p1')::text, reason, detail FROM outbox.interventions WHERE action ~ 'amend' ORDER BY at;

-- cancel_delayed withdraws what is not due, whether or not a read has passed it, from every subscription.
SELECT FROM outbox.subscribe('t', '{s}', start => 'now');
CALL put('s', 'r1 r2 r3', now() + '1 day');
CALL put('x', 'r4', now() + '1 day');
CALL put('s', 'r5', now());
SELECT consume('s'), outbox.cancel_delayed(id('r1')), outbox.cancel_delayed(id('r1')), outbox.cancel_delayed(id('r5'));
BEGIN;
SELECT outbox.cancel_delayed('s', 'r');
ROLLBACK;
SELECT owed('s'), owed('t');
SELECT outbox.cancel_delayed('s', 'r'), outbox.cancel_delayed('s', 'r'), outbox.cancel_delayed(id('nobody'));
SELECT owed('s'), owed('t'), consume('t'), states('r');

-- Its id is free again, and a transaction can withdraw its own event.
CALL put('s', 'r1');
BEGIN;
SELECT outbox.cancel_delayed(outbox.publish('s', '"u1"', 'u', deliver_at => now() + '1 day'));
CALL put('s', 'u2');
COMMIT;
SELECT consume('s'), owed('s');

-- It needs the right to publish on the event's topic.
CREATE ROLE regress_mend;
SELECT outbox.grant_access('regress_mend', 'publish', 's');
SET ROLE regress_mend;
SELECT outbox.cancel_delayed(id('r4'));
SELECT outbox.cancel_delayed('x', 'r');
SELECT outbox.cancel_delayed('s', 'r');
RESET ROLE;
SELECT outbox.revoke_access('regress_mend', 'publish', 's');
DROP ROLE regress_mend;

-- Bad input.
CREATE FUNCTION refusal(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	hint text;
BEGIN
	EXECUTE 'SELECT outbox.' || call;
	RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS hint = pg_exception_hint;
	RETURN concat_ws(' ', SQLSTATE, CASE WHEN hint <> '' THEN 'with a hint' END);
END $$;
SELECT call, refusal(call) FROM string_to_table($$amend(id('nobody'), '1', 'why')
amend(NULL, '1', 'why')
amend(id('a1'), NULL, 'why')
amend(id('a1'), '1', '')
amend(id('a1'), '1', ' ')
amend(id('a1'), '1', NULL)
amend(id('a1'), to_jsonb(repeat('x', 20000000)), 'why')
amend_bytes(id('a1'), repeat('x', 20000000)::bytea, 'why')
discard('nobody')
discard('s', ids('nobody'))
discard('s', '{NULL}')
cancel_delayed(NULL)
cancel_delayed('s', NULL)
cancel_delayed('', 'k')
erase_events(NULL, 'k', 'why')
erase_events('s', NULL, 'why')
erase_events('s', 'k', '')$$, E'\n') AS call;

-- An application calls cancel_delayed in its requests, so it must not read the log.
SELECT count(outbox.publish('filler', '0', 'k' || n)) FROM generate_series(1, 5000) n;
CALL put('s', 'w1 w2 x1', now() + '1 day');
CREATE FUNCTION entries_read() RETURNS bigint LANGUAGE sql RETURN
	pg_stat_get_xact_tuples_returned('outbox.event'::regclass) + pg_stat_get_xact_tuples_returned('outbox.event_pkey'::regclass);
BEGIN;
SELECT entries_read() AS before \gset
SELECT outbox.cancel_delayed('s', 'w'), outbox.cancel_delayed(id('x1')), outbox.cancel_delayed(id('nobody'));
SELECT entries_read() - :before < 100;
COMMIT;
