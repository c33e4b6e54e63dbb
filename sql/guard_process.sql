-- What a handler of process() must not do.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('s', '{s}', max_attempts => 1);
SELECT FROM outbox.subscribe('other', '{other}');
CREATE TABLE done (n serial, name text);

-- False is no success: the handler's work is undone, and the event has failed.
CREATE FUNCTION picky(event outbox.message) RETURNS boolean LANGUAGE sql AS $$
	INSERT INTO done (name) VALUES (event.payload #>> '{}') RETURNING name <> 'b1'
$$;
CALL put('s', 'a1 b1 c1');
SELECT outbox.process('s', 'picky');
SELECT string_agg(name, ' ' ORDER BY n), dead('s') FROM done;
SELECT outbox.discard('s', ids('b1'));

-- A handler cannot take from its own subscription, where later events would overtake the rest of its batch.
CREATE FUNCTION greedy(event outbox.message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	CASE event.key
		WHEN 'p' THEN PERFORM outbox.process('s', 'picky');
		WHEN 'q' THEN PERFORM outbox.consume('s');
		WHEN 'r' THEN PERFORM outbox.lease('s');
		ELSE PERFORM outbox.process('other', 'picky');
	END CASE;
END $$;
CALL put('s', 'p1 q1 r1 o1 z1');
CALL put('other', 'x1');
SELECT outbox.process('s', 'greedy', 4);
SELECT error FROM outbox.dead_letters ORDER BY key;
SELECT outbox.process('s', 'picky');
SELECT string_agg(name, ' ' ORDER BY n) FROM done;

-- By default a batch uses fewer transaction ids than the 64 that a backend can show to the others.
SELECT count(outbox.publish('s', to_jsonb(n))) FROM generate_series(1, 200) n;
TRUNCATE done;
SELECT outbox.process('s', 'picky');
SELECT max(xmin::text::bigint) - min(xmin::text::bigint) < 60 FROM done;

-- A handler that acknowledges its delivery would finish the whole batch unseen.
SELECT FROM outbox.subscribe('acks', '{acks}');
CALL put('acks', 'x1 y1 z1');
CREATE FUNCTION acks_all(event outbox.message) RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM outbox.ack(event.delivery_id); END $$;
SELECT outbox.process('acks', 'acks_all');
SELECT key, error FROM outbox.failures WHERE subscription = 'acks' ORDER BY key;
