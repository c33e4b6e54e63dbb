-- import_event stores an event once, under the id that it came with.
\pset null '(null)'
\set VERBOSITY sqlstate
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE FUNCTION id(n int) RETURNS uuid LANGUAGE sql AS $$ SELECT lpad(n::text, 32, '0')::uuid $$;

SELECT outbox.import_event(id(1), 'orders', '{"amount": 30}', 'o-1', 'placed', NULL, '{"a": "b"}', 7, '2020-01-01');
SELECT outbox.import_event(id(2), 'orders', NULL, payload_bytes => 'abc', published_at => '2020-01-02');
SELECT id, topic, key, type, payload, payload_bytes, headers, version, published_at FROM outbox.events ORDER BY id \gx
SELECT state FROM outbox.lookup('outbox.import', id(1)::text);

-- A repeat may have other headers and another time, and nothing else.
SELECT outbox.import_event(id(1), 'orders', '{"amount": 30.0}', 'o-1', 'placed', version => 7),
	outbox.import_event(id(2), 'orders', NULL, payload_bytes => 'abc');
SELECT outbox.import_event(id(1), 'orders', '{"amount": 31}', 'o-1', 'placed', version => 7);
SELECT outbox.import_event(id(1), 'other', '{"amount": 30}', 'o-1', 'placed', version => 7);
SELECT outbox.import_event(id(1), 'orders', '{"amount": 30}', NULL, 'placed', version => 7);
SELECT outbox.import_event(id(1), 'orders', '{"amount": 30}', 'o-1', 'paid', version => 7);
SELECT outbox.import_event(id(1), 'orders', '{"amount": 30}', 'o-1', 'placed', version => 8);
SELECT outbox.import_event(id(2), 'orders', '"abc"');

-- The key and the event roll back together.
BEGIN;
SELECT outbox.import_event(id(3), 'orders', '1');
ROLLBACK;
SELECT outbox.import_event(id(3), 'orders', '2');

-- Purging never makes an old event unwelcome.
SELECT outbox.set_retention('outbox.import', '1 microsecond');
CALL outbox.maintain();
SELECT count(*) FROM outbox.lookup('outbox.import', id(1)::text);
SELECT outbox.import_event(id(5), 'orders', '{}', published_at => '2019-01-01');

-- Bad input.
\set VERBOSITY terse
SELECT outbox.import_event(NULL, 'orders', '{}');
SELECT outbox.import_event(id(6), '', '{}');
SELECT outbox.import_event(id(6), 'orders', NULL);
SELECT outbox.import_event(id(6), 'orders', '{}', payload_bytes => 'abc');
SELECT outbox.import_event(id(6), 'orders', '{}', headers => '{"a": 1}');
SELECT outbox.import_event(id(6), 'orders', '{}', published_at => 'infinity');
BEGIN READ ONLY;
SELECT outbox.import_event(id(6), 'orders', '{}');
ROLLBACK;

-- It needs the publish capability on the topic, and no other.
CREATE ROLE regress_importer;
SELECT outbox.grant_access('regress_importer', 'publish', 'orders');
SET ROLE regress_importer;
SELECT outbox.import_event(id(6), 'other', '{}');
SELECT outbox.import_event(id(6), 'orders', '{}');
RESET ROLE;
DROP ROLE regress_importer;

SELECT id, count(*) FROM outbox.events GROUP BY id ORDER BY id;
