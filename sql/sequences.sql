-- The extension's sequences leave lastval() alone, and may be set back once the tables are empty.
\pset format unaligned
\pset tuples_only on
CREATE TABLE orders (id serial PRIMARY KEY);
ALTER SEQUENCE orders_id_seq RESTART 700;
SELECT FROM outbox.capture('orders');

INSERT INTO orders DEFAULT VALUES;
SELECT lastval();
SELECT FROM outbox.publish('orders', '1');
SELECT FROM outbox.subscribe('billing', '{orders}');
SELECT outbox.receive('billing', 'k', '1'), outbox.forget('billing', 'k', 'a test');
SELECT lastval(), (SELECT count(*) FROM outbox.intervention);

-- Positions can be mixed with those of nextval(), and follow the sequence's settings up to its end.
SELECT nextval('outbox.event_position');
ALTER SEQUENCE outbox.event_position INCREMENT 10 MAXVALUE 400;
SELECT count(outbox.publish('orders', '2')) FROM generate_series(1, 39);
SELECT count(*), min(position), max(position) FROM outbox.events WHERE payload = '2';
SELECT FROM outbox.publish('orders', '3');
ALTER SEQUENCE outbox.event_position INCREMENT 1 NO MAXVALUE;

-- What test tools do between tests.
CREATE PROCEDURE flush() LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE (SELECT 'TRUNCATE ' || string_agg(format('%I.%I', schemaname, tablename), ', ')
			 FROM pg_tables WHERE schemaname IN ('public', 'outbox'));
	PERFORM setval(oid, 1, false) FROM pg_class WHERE relkind = 'S';
END $$;
CREATE FUNCTION work() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	PERFORM outbox.subscribe('billing', '{orders}');
	INSERT INTO orders DEFAULT VALUES;
	PERFORM outbox.publish('orders', '4', 'k', version => outbox.next_version('orders', 'k'));
	RETURN concat_ws(' ', outbox.receive('billing', 'again', '1'), outbox.receive_version('billing', 'k', 1),
		(SELECT string_agg(concat(key, ':', version), ',') FROM outbox.consume('billing')),
		(SELECT max(position) FROM outbox.events));
END $$;
CALL flush();
SELECT work();
CALL flush();
SELECT work();
BEGIN;
CALL flush();
SELECT work();
COMMIT;

-- A sequence that goes back while its events are there is still refused.
SELECT FROM setval('outbox.event_position', 1, false);
SELECT FROM outbox.publish('orders', '5');
