-- process: a handler for each event, with failures set aside.
\set ECHO none
\i sql/delivery.psql

CREATE TABLE effect (n serial, name text);
CREATE FUNCTION handle(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO effect (name) VALUES (m.payload #>> '{}');
	IF m.payload = '"a2"' AND m.attempt = 1 OR m.payload = '"b2"' THEN
		RAISE 'cannot handle %', m.payload USING ERRCODE = '22012';
	ELSIF m.payload = '"n1"' THEN
		PERFORM outbox.nack(m.delivery_id, ARRAY[m.id], 'not yet', '1 hour');
	ELSIF m.payload = '"s1"' THEN
		RAISE serialization_failure;
	ELSIF m.payload = '"q1"' THEN
		PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60);
	END IF;
END $$;
CREATE VIEW effects AS SELECT string_agg(name, ' ' ORDER BY n) FROM effect;

SELECT FROM outbox.subscribe('s', '{s}', max_attempts => 2, backoff => '0');
CALL put('s', 'a1 a2 b1 b2 a3 b3 1');
SELECT outbox.process('s', 'handle');
TABLE effects;
SELECT outbox.process('s', 'public.handle');
TABLE effects;
SELECT outbox.process('s', 'handle'), dead('s');

-- A handler may nack its own event.
CALL put('s', 'n1 n2 c1');
SELECT outbox.process('s', 'handle');
TABLE effects;

-- Retrying under the same snapshot could not help, and a cancel is no event's fault.
CALL put('s', 's1');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT outbox.process('s', 'handle');
ROLLBACK;
SELECT outbox.process('s', 'handle'), consume('s');
CALL put('s', 'q1');
SELECT outbox.process('s', 'handle');
SELECT consume('s');

-- A batch larger than work_mem, with toasted payloads and many failures.
SET work_mem = '64kB';
CREATE FUNCTION odd(m outbox.message) RETURNS int LANGUAGE sql RETURN length(m.payload::text) / (m.version % 2);
SELECT FROM outbox.subscribe('many', '{many}', backoff => '1 hour');
SELECT count(outbox.publish('many', to_jsonb(repeat(md5(n::text), 200)), n::text, version => n)) FROM generate_series(1, 2000) n;
SELECT outbox.process('many', 'odd', 2000), owed('many');

-- A deferred constraint is blamed on the event that breaks it, and is still deferred within an event.
CREATE TABLE parent (name text PRIMARY KEY);
CREATE TABLE child (name text REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION adopt(m outbox.message) RETURNS void LANGUAGE sql BEGIN ATOMIC
	INSERT INTO child VALUES (m.payload ->> 0);
	INSERT INTO parent SELECT m.payload ->> 0 WHERE m.key <> 'orphan';
END;
SELECT FROM outbox.subscribe('family', '{family}', max_attempts => 1);
CALL put('family', 'a1 orphan1 b1 orphan2');
SELECT outbox.process('family', 'adopt');
SELECT string_agg(name, ' '), right(dead('family'), 16) FROM child;

-- The caller's own pending constraint is no event's fault.
CALL put('family', 'c1');
BEGIN;
INSERT INTO child VALUES ('mine');
SELECT outbox.process('family', 'adopt');
INSERT INTO parent VALUES ('mine');
COMMIT;

-- The handler runs as the caller.
CREATE ROLE regress_processor;
SELECT FROM outbox.grant_access('regress_processor', 'consume', 's'), outbox.alter_subscription('s', max_attempts => 1);
CALL put('s', 'z1');
SET ROLE regress_processor;
SELECT outbox.process('s', 'handle');
RESET ROLE;
SELECT error FROM outbox.dead_letters WHERE key = 'z';
DROP ROLE regress_processor;

SELECT outbox.process('s', 'missing');
SELECT outbox.process('s', NULL);
SELECT outbox.process('s', 'handle', 0);
SELECT outbox.process('nobody', 'handle');
