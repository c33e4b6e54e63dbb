-- An event with an id of its publisher's choosing is stored once.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY sqlstate
CREATE FUNCTION id(n int) RETURNS uuid LANGUAGE sql AS $$ SELECT lpad(n::text, 32, '0')::uuid $$;
CREATE VIEW stored AS SELECT string_agg(topic || ':' || coalesce(payload::text, payload_bytes::text), ' ' ORDER BY position)
FROM outbox.events;

-- A retry may have other headers and another deliver_at, and gets the id all the same.
SELECT outbox.publish('a', '1', 'k', id => id(1));
SELECT outbox.publish('a', '1.0', 'k', headers => '{"try": "2"}', deliver_at => now(), id => id(1));
SELECT outbox.publish_bytes('a', 'x', id => id(2)) FROM generate_series(1, 2);
TABLE stored;

-- Other content is refused.
SELECT outbox.publish('a', '2', 'k', id => id(1));
SELECT outbox.publish('a', '1', 'other', id => id(1));
SELECT outbox.publish('a', '1', 'k', 'type', id => id(1));
SELECT outbox.publish('a', '1', 'k', version => 1, id => id(1));
SELECT outbox.publish('a', '"x"', id => id(2));

-- Each further topic has the id once too, also after its first topic has forgotten it.
SELECT count(outbox.publish(topic, '3', id => id(1))) FROM unnest('{b,c,b,c}'::text[]) topic;
SELECT outbox.publish('b', '4', id => id(1));
SELECT outbox.forget('outbox.import', id(1)::text, 'as a purge would');
SELECT outbox.publish('b', '3', id => id(1));
TABLE stored;

-- A rollback frees the id.
BEGIN;
SELECT outbox.publish('d', '5', id => id(3));
ROLLBACK;
SELECT outbox.publish('d', '6', id => id(3));

-- An event that comes back from another database is known, whoever chose its id.
SELECT outbox.publish('e', '7', 'k') AS default_id \gset
SELECT outbox.import_event(:'default_id', 'e', '7', 'k'), outbox.import_event(id(3), 'd', '6');
SELECT outbox.publish('e', '7', 'k', id => :'default_id') = :'default_id';
SELECT outbox.import_event(:'default_id', 'e', '8', 'k');
SELECT outbox.import_event(:'default_id', 'other', '7', 'k');
SELECT outbox.import_event(id(4), 'f', '9'), outbox.publish('f', '9', id => id(4));
TABLE stored;

-- A default id needs no key, and is found beyond position 2^32 too.
SELECT count(*) FROM outbox.lookup('outbox.import', :'default_id');
SELECT FROM setval('outbox.event_position', 3::bigint << 32);
CREATE TABLE late AS SELECT outbox.publish('g', to_jsonb(i)) AS id, to_jsonb(i) AS payload FROM generate_series(1, 20) i;
SELECT count(*) FILTER (WHERE outbox.import_event(id, 'g', payload)), count(*) FROM late;

-- A captured outbox table gives its rows' ids the same care.
CREATE TABLE outgoing (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb);
SELECT outbox.capture_outbox_table('outgoing');
INSERT INTO outgoing SELECT id(5), 'h', 'k', 'made', '{}' FROM generate_series(1, 2);
SELECT outbox.import_event(id(5), 'h', '{}', 'k', 'made');
SELECT count(*) FROM outbox.events WHERE topic = 'h';

-- The id is new again once its key is purged.
SELECT outbox.set_retention('outbox.import', '1 microsecond');
CALL outbox.maintain();
SELECT outbox.publish('d', '10', id => id(3));
