-- A query cannot lose the events that consume() takes.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('s', '{s}');
SELECT FROM outbox.subscribe('empty', '{empty}');
SELECT count(outbox.publish('s', to_jsonb(n), 'k' || n % 4)) FROM generate_series(1, 20) n;
CREATE TABLE seen (id uuid);
CREATE TABLE account (key text, n int);
CREATE VIEW events AS SELECT * FROM outbox.consume('s');

-- What the statement does with $events, which is then undone.
CREATE FUNCTION outcome(statement text, subscription text = 's') RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE replace(statement, '$events', format('outbox.consume(%L)', subscription));
	RAISE EXCEPTION 'allowed';
EXCEPTION WHEN OTHERS THEN
	RETURN replace(SQLERRM, ' could hide events that outbox.consume() takes', ' is refused');
END $$;
CREATE FUNCTION lines(text) RETURNS SETOF text LANGUAGE sql AS $$ SELECT btrim(string_to_table(btrim($1, E'\n'), E'\n'), E'\t') $$;

-- These shapes are refused, even with no event to hide.
SELECT outcome(line, 'empty'), line FROM lines($q$
	SELECT * FROM $events LIMIT 1
	SELECT * FROM $events OFFSET 1
	SELECT $events LIMIT 1
	EXPLAIN SELECT * FROM $events LIMIT 1
	SELECT * FROM $events WHERE key = 'k1'
	SELECT * FROM $events WHERE NOT outbox.receive('c', id, payload)
	SELECT * FROM $events WHERE outbox.receive('c', id, payload) AND key = 'k1'
	SELECT * FROM $events WHERE outbox.receive('c', 'one key for all', '{}')
	SELECT * FROM $events JOIN account USING (key)
	SELECT * FROM $events, account
	SELECT * FROM unnest('{empty}'::text[]) name, outbox.consume(name) WHERE name <> 's' AND name = key
	SELECT * FROM account LEFT JOIN $events USING (key)
	SELECT * FROM $events LEFT JOIN account USING (key) WHERE n > 0
	SELECT * FROM $events, jsonb_array_elements(payload)
	SELECT jsonb_array_elements(payload) FROM $events
	SELECT EXISTS (SELECT FROM $events)
	SELECT * FROM account WHERE EXISTS (SELECT FROM $events e WHERE e.key = account.key)
	SELECT * FROM account WHERE key IN (SELECT key FROM $events)
	SELECT * FROM account WHERE key NOT IN (SELECT key FROM $events)
	SELECT * FROM $events WHERE key IN (SELECT key FROM account)
	SELECT DISTINCT ON (key) * FROM $events
	SELECT key FROM $events GROUP BY key
	SELECT key FROM $events GROUP BY key HAVING count(*) > 1
	SELECT key FROM $events UNION SELECT 'k1'
	SELECT key FROM $events UNION ALL SELECT 'k1' LIMIT 1
	SELECT * FROM (SELECT key FROM account UNION ALL SELECT key FROM $events) u WHERE key = 'k1'
	SELECT * FROM (SELECT * FROM $events) e LIMIT 1
	SELECT * FROM (SELECT * FROM $events ORDER BY key) e WHERE key = 'k1'
	SELECT * FROM (SELECT *, row_number() OVER () FROM $events) e WHERE row_number = 1
	SELECT (SELECT id FROM $events LIMIT 1)
	SELECT * FROM events LIMIT 1
	WITH batch AS (SELECT * FROM $events) SELECT * FROM batch LIMIT 1
	WITH a AS (SELECT * FROM $events), b AS (SELECT * FROM a) SELECT * FROM (SELECT * FROM b) c WHERE key = 'k1'
	WITH batch AS MATERIALIZED (SELECT * FROM $events LIMIT 1) SELECT * FROM batch
	INSERT INTO seen SELECT id FROM $events WHERE key = 'k1'
	UPDATE account SET n = n + 1 FROM $events e WHERE e.key = account.key
	DELETE FROM account USING $events e WHERE e.key = account.key
	CREATE TABLE copy AS SELECT * FROM $events LIMIT 1
$q$) line;

-- These see every event, or say that they take them all.
SELECT line, outcome(line) FROM lines($q$
	SELECT * FROM $events ORDER BY key LIMIT ALL OFFSET 0
	SELECT $events
	SELECT * FROM events
	SELECT * FROM $events WHERE outbox.receive('c', id, payload)
	SELECT * FROM $events WHERE outbox.receive('c', id, payload) = true AND outbox.receive('d', id, payload) IS TRUE
	SELECT * FROM $events WHERE outbox.receive_version('c', key, 1) = 'apply'
	SELECT * FROM $events WHERE outbox.receive_version('c', key, 1) IN ('apply', 'gap')
	SELECT * FROM $events LEFT JOIN account USING (key)
	SELECT * FROM account RIGHT JOIN $events USING (key)
	SELECT * FROM $events e LEFT JOIN LATERAL (SELECT * FROM account WHERE key = e.key LIMIT 1) a ON true
	SELECT * FROM $events, jsonb_to_record(jsonb_build_object('n', payload)) AS r (n int)
	SELECT * FROM $events, LATERAL (SELECT key || '!') k, (SELECT count(*) FROM account) c
	SELECT * FROM unnest('{s,empty}'::text[]) name, outbox.consume(name)
	SELECT * FROM unnest('{s,empty}'::text[]) name, outbox.consume(name) WHERE name <> 'empty'
	SELECT key, count(*) FROM $events GROUP BY key
	SELECT key FROM $events UNION ALL SELECT key FROM account WHERE n > 0
	SELECT ARRAY(SELECT id FROM $events) LIMIT 1
	INSERT INTO seen SELECT id FROM $events ON CONFLICT DO NOTHING
	WITH batch AS (SELECT * FROM $events) INSERT INTO seen SELECT id FROM batch
	WITH written AS (INSERT INTO seen SELECT id FROM $events RETURNING id) SELECT * FROM written LIMIT 1
	WITH batch AS MATERIALIZED (SELECT * FROM $events) SELECT * FROM batch WHERE key = 'k1' LIMIT 1
	WITH batch AS MATERIALIZED (SELECT * FROM $events) UPDATE account SET n = 1 FROM batch WHERE batch.key = account.key
$q$) line WHERE outcome(line) <> 'allowed';

-- Rows that are left unfetched are an error.
CREATE FUNCTION first_event() RETURNS outbox.message LANGUAGE sql AS $$ SELECT * FROM outbox.consume('s') $$;
PREPARE whole_batch AS SELECT * FROM outbox.consume('s');
SELECT outcome(format('DO $$ DECLARE r record; c refcursor; BEGIN %s; END $$', line)), line FROM lines($q$
	SELECT * INTO r FROM $events
	SELECT * INTO r FROM $events ORDER BY key
	SELECT $events INTO r
	SELECT * INTO r FROM $events LEFT JOIN account USING (key)
	SELECT key, count(*) INTO r FROM $events GROUP BY key
	WITH batch AS (SELECT * FROM $events) SELECT * INTO r FROM batch
	FOR r IN SELECT * FROM $events LOOP EXIT; END LOOP
	FOR r IN SELECT * FROM outbox.consume('s', 5) LOOP EXIT; END LOOP
	FOR r IN SELECT * FROM $events LOOP IF r.payload = '15' THEN RETURN; END IF; END LOOP
	EXECUTE 'SELECT * FROM outbox.consume($1)' INTO r USING 's'
	EXECUTE 'EXECUTE whole_batch' INTO r
	FOR r IN EXECUTE 'EXECUTE whole_batch' LOOP EXIT; END LOOP
	FOR r IN WITH w AS (DELETE FROM seen) SELECT * FROM $events LOOP EXIT; END LOOP
	OPEN c FOR WITH w AS (DELETE FROM seen) SELECT * FROM $events; FETCH c INTO r; CLOSE c
	WITH w AS (DELETE FROM seen) SELECT * INTO r FROM $events
	PERFORM first_event()
	SELECT * INTO r FROM outbox.consume('s', 1)
	SELECT * INTO r FROM outbox.consume('s', 1) LEFT JOIN account USING (key)
	EXECUTE 'SELECT count(*) FROM outbox.consume($1)' INTO r USING 's'
	SELECT count(*) INTO r FROM $events LEFT JOIN account USING (key)
	SELECT delivery_id, array_agg(id) INTO r FROM $events GROUP BY delivery_id
	SELECT ARRAY(SELECT id FROM $events LEFT JOIN account USING (key)) INTO r
	WITH batch AS MATERIALIZED (SELECT * FROM $events) SELECT * INTO r FROM batch
	FOR r IN SELECT * FROM $events LOOP END LOOP
	FOR r IN INSERT INTO seen SELECT id FROM $events RETURNING id LOOP EXIT; END LOOP
	FOR r IN WITH b AS MATERIALIZED (SELECT * FROM $events), w AS (DELETE FROM seen) TABLE b LOOP END LOOP
	FOR r IN SELECT * FROM outbox.consume('s', 10) LOOP END LOOP
	FOR r IN SELECT * FROM outbox.consume('s', 1) LOOP EXIT; END LOOP
$q$) line;

-- The rules follow the rows through the functions that return them.
CREATE FUNCTION by_sql(n int = 20) RETURNS SETOF outbox.message LANGUAGE sql AS $$ SELECT * FROM outbox.consume('s', n) $$;
CREATE FUNCTION by_plpgsql(n int = 20) RETURNS SETOF outbox.message LANGUAGE plpgsql AS $$
BEGIN
	RETURN QUERY SELECT * FROM outbox.consume('s', n);
	PERFORM * FROM lines('another query') LIMIT 1;
END $$;
CREATE FUNCTION by_both(n int = 20) RETURNS SETOF outbox.message LANGUAGE sql AS $$ SELECT * FROM by_plpgsql(n) $$;
CREATE FUNCTION unchanged(key text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN key; END $$;
CREATE FUNCTION with_call(n int = 20) RETURNS TABLE (id uuid, key text, payload jsonb) LANGUAGE sql
	AS $$ SELECT id, unchanged(key), payload FROM outbox.consume('s', n) $$;
SELECT (SELECT string_agg(DISTINCT outcome(format('DO $$ DECLARE r record; BEGIN %s; END $$', replace(line, '$f', f))), ' / ')
		FROM unnest('{by_sql,by_plpgsql,by_both,with_call}'::text[]) f), line FROM lines($q$
	PERFORM * FROM $f() LIMIT 1
	PERFORM $f() LIMIT 1
	PERFORM * FROM $f(1) WHERE key = 'k3'
	PERFORM * FROM $f() JOIN account USING (key)
	PERFORM DISTINCT key FROM $f()
	PERFORM EXISTS (SELECT FROM $f())
	SELECT * INTO r FROM $f()
	SELECT * INTO r FROM $f() ORDER BY key
	FOR r IN SELECT * FROM $f(5) LOOP EXIT; END LOOP
	PERFORM * FROM $f() ORDER BY key
	PERFORM $f()
	PERFORM * FROM $f() LEFT JOIN account USING (key)
	PERFORM * FROM $f() WHERE outbox.receive('c', id, payload)
	PERFORM * FROM $f(), jsonb_to_record(jsonb_build_object('n', payload)) AS x (n int)
	SELECT * INTO r FROM $f(1)
	SELECT count(*) INTO r FROM $f()
	INSERT INTO seen SELECT id FROM $f()
	FOR r IN SELECT * FROM $f() LOOP PERFORM * FROM lines('another query') LIMIT 1; END LOOP
$q$) line;
CREATE FUNCTION handled() RETURNS SETOF uuid LANGUAGE sql AS $$ INSERT INTO seen SELECT id FROM outbox.consume('s') RETURNING id $$;
SELECT outcome('SELECT * FROM handled() LIMIT 1');

BEGIN;
DECLARE batch CURSOR FOR SELECT payload FROM outbox.consume('s');
FETCH 1 FROM batch;
COMMIT;
BEGIN;
DECLARE batch CURSOR FOR SELECT payload FROM outbox.consume('s', 3);
MOVE 1 IN batch;
FETCH ALL FROM batch;
COMMIT;

-- A savepoint that swallows the error does not let the batch commit.
BEGIN;
DECLARE batch CURSOR FOR SELECT payload FROM outbox.consume('s');
FETCH 1 FROM batch;
SAVEPOINT closing;
CLOSE batch;
ROLLBACK TO closing;
COMMIT;

-- The first commit would mark the whole batch as done.
DO $$ DECLARE r record; BEGIN
	FOR r IN SELECT * FROM outbox.consume('s') LOOP INSERT INTO seen VALUES (r.id); COMMIT; END LOOP;
END $$;
BEGIN;
DECLARE batch CURSOR WITH HOLD FOR SELECT payload FROM outbox.consume('s');
COMMIT;

-- With autocommit, the events would be done before the client has them.
SELECT payload FROM outbox.consume('s');
SELECT payload FROM outbox.consume('empty');
SELECT count(*), max(random()) FROM outbox.consume('s');
SELECT outbox.consume('s');
WITH batch AS MATERIALIZED (SELECT * FROM outbox.consume('s')) SELECT payload FROM batch;
SET work_mem = '8MB' \; SELECT payload FROM outbox.consume('s');
PREPARE bare AS SELECT payload FROM outbox.consume('s');
EXECUTE bare;
EXPLAIN (ANALYZE) SELECT payload FROM outbox.consume('s');
COPY (SELECT payload FROM outbox.consume('s')) TO STDOUT;

-- Each guard holds for a connection's first statement, which loads the library.
\connect
SELECT payload FROM outbox.consume('s');
\connect
INSERT INTO seen SELECT id FROM outbox.consume('s') LIMIT 1;
\connect
DO $$ DECLARE r record; BEGIN SELECT * INTO r FROM outbox.consume('s'); END $$;
\connect
INSERT INTO seen SELECT id FROM by_sql() LIMIT 1;
\connect
DO $$ DECLARE r record; BEGIN SELECT * INTO r FROM by_plpgsql(); END $$;
\connect
DO $$ BEGIN PERFORM outbox.consume('empty'); END $$;

-- All are still owed.
SELECT count(*), (SELECT backlog FROM outbox.subscriptions WHERE name = 's') FROM seen;

-- These handle their events.
INSERT INTO seen SELECT id FROM outbox.consume('s', 2);
CREATE TABLE copy AS SELECT * FROM outbox.consume('s', 2);
WITH written AS (INSERT INTO seen SELECT id FROM outbox.consume('s', 2)) SELECT 'written';
SELECT count(outbox.publish('elsewhere', payload)) FROM outbox.consume('s', 2);
DO $$ DECLARE r record; BEGIN
	FOR r IN SELECT * FROM outbox.consume('s', 1) LOOP INSERT INTO seen VALUES (r.id); COMMIT; END LOOP;
END $$;
BEGIN;
DECLARE batch CURSOR FOR SELECT payload FROM outbox.consume('s', 2);
FETCH 2 FROM batch;
COMMIT;
BEGIN \; SELECT payload FROM outbox.consume('s', 1);
COMMIT;
SELECT backlog FROM outbox.subscriptions WHERE name = 's';

\set VERBOSITY default
SELECT payload FROM outbox.consume('s') LIMIT 1;
SELECT payload FROM outbox.consume('s');
