-- publish, publish_bytes and the events view.
\set VERBOSITY terse

SELECT outbox.publish('orders', '{"total": 30}') IS NOT NULL AS published;
SELECT outbox.publish('orders', '[1.50]', 'order-1', 'created', '{"trace": "abc"}', 7, '2030-01-01 00:00+00',
	'00000000-0000-0000-0000-000000000001');
SELECT outbox.publish_bytes('images', '\x00ff00', key => 'k') IS NOT NULL AS published;
SELECT outbox.publish('orders', 'null') IS NOT NULL AS published;
SELECT topic, key, type, payload, payload_bytes, headers, version, deliver_at = '2030-01-01 00:00+00' AS delayed,
	published_at BETWEEN now() - interval '1 hour' AND now() AS dated
FROM outbox.events ORDER BY position;

-- A new id is a version 7 UUID that holds the time of publishing.
SELECT DISTINCT substr(id::text, 15, 1) AS version, substr(id::text, 20, 1) IN ('8', '9', 'a', 'b') AS variant,
	('x' || substr(replace(id::text, '-', ''), 1, 12))::bit(48)::bigint = floor(extract(epoch FROM published_at) * 1000) AS timed
FROM outbox.events WHERE key IS DISTINCT FROM 'order-1';
SELECT count(DISTINCT outbox.publish('many', '1')) FROM generate_series(1, 2000);

-- One id twice is two events.
SELECT outbox.publish('again', '1', id => '00000000-0000-0000-0000-000000000001');
SELECT count(*) FROM outbox.events WHERE id = '00000000-0000-0000-0000-000000000001';

-- An event shares the fate of its transaction, savepoint or exception block.
BEGIN;
SELECT outbox.publish('fate', '"rolled back"') \gset
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT outbox.publish('fate', '"savepoint rolled back"') \gset
ROLLBACK TO s;
SELECT outbox.publish('fate', '"savepoint released"') \gset
RELEASE s;
DO $$
BEGIN
	PERFORM outbox.publish('fate', '"block failed"');
	RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
	PERFORM outbox.publish('fate', '"handler"');
END $$;
COMMIT;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT outbox.publish('fate', '"repeatable read"') \gset
COMMIT;
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT outbox.publish('fate', '"serializable"') \gset
COMMIT;
BEGIN;
SELECT outbox.publish('fate', '"prepared and committed"') \gset
PREPARE TRANSACTION 'publish 1';
BEGIN;
SELECT outbox.publish('fate', '"prepared and rolled back"') \gset
PREPARE TRANSACTION 'publish 2';
SELECT count(*) AS while_prepared FROM outbox.events WHERE payload::text LIKE '"prepared%';
COMMIT PREPARED 'publish 1';
ROLLBACK PREPARED 'publish 2';
SELECT payload FROM outbox.events WHERE topic = 'fate' ORDER BY position;

-- Values at their limits, and a payload that is toasted in another table.
CREATE TABLE documents AS SELECT jsonb_agg(md5(i::text)) AS body FROM generate_series(1, 20000) i;
SELECT outbox.publish(repeat('t', 255), body, repeat('k', 1024), repeat('y', 255)) FROM documents \gset
SELECT md5(body::text) AS sum FROM documents \gset
DROP TABLE documents;
SELECT length(topic), length(key), length(type), md5(payload::text) = :'sum' AS whole FROM outbox.events WHERE id = :'publish';

-- Bad input names the argument and writes nothing.
CREATE FUNCTION attempt(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE 'SELECT outbox.' || call;
	RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SELECT count(*) AS before FROM outbox.events \gset
SET outbox.max_payload = '1kB';
SELECT call, attempt(call) FROM unnest(ARRAY[
	$$publish(NULL, '1')$$, $$publish('t', NULL)$$, $$publish_bytes('t', NULL)$$,
	$$publish('', '1')$$, $$publish('t', '1', '')$$, $$publish('t', '1', type => '')$$,
	$$publish(repeat('é', 128), '1')$$, $$publish('t', '1', repeat('k', 1025))$$,
	$$publish('t', '1', type => repeat('y', 256))$$,
	$$publish('t', to_jsonb(repeat('x', 1025)))$$, $$publish_bytes('t', repeat('x', 1025)::bytea)$$,
	$$publish('t', '1', headers => '["a"]')$$, $$publish('t', '1', headers => '{"a": 1}')$$,
	$$publish('t', '1', headers => '{"a": {"b": "c"}}')$$,
	$$publish('t', '1', headers => jsonb_build_object('a', repeat('x', 65537)))$$,
	$$publish('t', '1', deliver_at => 'infinity')$$]) call;
RESET outbox.max_payload;
BEGIN READ ONLY;
SELECT attempt($$publish('t', '1')$$);
COMMIT;
SELECT count(*) = :before AS nothing_written FROM outbox.events;
