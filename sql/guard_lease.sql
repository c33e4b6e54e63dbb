-- A lease whose query hid rows can be acknowledged only by ids.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('s', '{s}');
SELECT count(outbox.publish('s', to_jsonb(n), 'k' || n)) FROM generate_series(1, 20) n;
CREATE TABLE account (key text);
INSERT INTO account SELECT 'k1' FROM generate_series(1, 20);
CREATE TABLE batch (delivery_id uuid);
CREATE FUNCTION leased() RETURNS SETOF outbox.message LANGUAGE sql AS $$ SELECT * FROM outbox.lease('s') $$;

-- What ack() without ids says after the statement has leased 20 events.  All is then undone.
CREATE FUNCTION ack_after(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('DO $do$ DECLARE d uuid; BEGIN %s; INSERT INTO batch VALUES (d); END $do$',
		replace(regexp_replace(statement, '^SELECT (?!.* INTO )', 'INSERT INTO batch SELECT '), '$events', $e$outbox.lease('s')$e$));
	RAISE '%', outbox.ack((SELECT delivery_id FROM batch WHERE delivery_id IS NOT NULL LIMIT 1));
EXCEPTION WHEN OTHERS THEN
	RETURN CASE SQLSTATE WHEN 'P0001' THEN SQLERRM ELSE SQLSTATE END;
END $$;

SELECT ack_after(btrim(line, E'\t')), btrim(line, E'\t') FROM string_to_table(btrim($q$
	SELECT delivery_id FROM $events LIMIT 1
	SELECT delivery_id FROM $events ORDER BY payload LIMIT 19
	SELECT delivery_id FROM $events OFFSET 1
	SELECT delivery_id FROM $events WHERE key <> 'k7'
	SELECT DISTINCT delivery_id FROM $events
	SELECT delivery_id FROM $events JOIN account USING (key)
	SELECT delivery_id FROM $events LEFT JOIN account USING (key) LIMIT 20
	SELECT delivery_id FROM $events GROUP BY delivery_id, key HAVING min(key) = 'k1'
	SELECT delivery_id INTO d FROM $events
	SELECT (WITH b AS (SELECT * FROM $events) SELECT delivery_id FROM b LIMIT 1)
	SELECT delivery_id FROM leased() LIMIT 1
	FOR d IN SELECT delivery_id FROM outbox.lease('s', 5) LOOP EXIT; END LOOP
	SELECT delivery_id FROM leased()
	FOR d IN SELECT delivery_id FROM $events LOOP END LOOP
	SELECT delivery_id FROM $events
	SELECT delivery_id FROM $events ORDER BY payload LIMIT 20
	SELECT delivery_id FROM $events WHERE key <> 'k77'
	SELECT delivery_id FROM $events WHERE outbox.receive('c', left(key, 2), '{}')
	SELECT delivery_id FROM $events LEFT JOIN account USING (key)
	SELECT delivery_id FROM $events, jsonb_to_record(jsonb_build_object('n', payload)) AS r (n int)
	SELECT (array_agg(delivery_id))[1] INTO d FROM $events
	SELECT (WITH b AS MATERIALIZED (SELECT * FROM $events) SELECT delivery_id FROM b LIMIT 1)
$q$, E'\n'), E'\n') line;

-- An ack that comes while the query is still open is undone.
SELECT outbox.ack(delivery_id) FROM outbox.lease('s') LIMIT 1;
DO $$ DECLARE r record; BEGIN
	FOR r IN SELECT * FROM outbox.lease('s') WHERE key = 'k1' LOOP PERFORM outbox.ack(r.delivery_id); END LOOP;
END $$;
BEGIN;
SELECT sum(outbox.ack(delivery_id)) FROM outbox.lease('s');
ROLLBACK;

-- The mark is stored with the lease, so it holds on any connection.  What was hidden comes again.
\connect
SELECT delivery_id, id FROM outbox.lease('s') LIMIT 1 \gset
\connect
SELECT outbox.ack(:'delivery_id');
SELECT outbox.ack(:'delivery_id', ARRAY[:'id'::uuid]), outbox.release(:'delivery_id');

-- A cursor that the commit closes.
BEGIN;
DECLARE events CURSOR FOR SELECT delivery_id FROM outbox.lease('s');
FETCH 1 FROM events \gset
COMMIT;
SELECT outbox.ack(:'delivery_id');
SELECT backlog FROM outbox.subscriptions;
