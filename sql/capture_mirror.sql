-- A mirror that applies a table's events ends with the table's rows.
\pset null (null)
\pset format unaligned
\pset tuples_only on

-- The events since the last call.
CREATE TABLE shown (id uuid);
CREATE FUNCTION fresh() RETURNS TABLE (topic text, key text, type text, payload jsonb) LANGUAGE sql AS $$
	WITH found AS (SELECT * FROM outbox.event WHERE id NOT IN (TABLE shown)),
		 noted AS (INSERT INTO shown SELECT id FROM found)
	SELECT topic, key, type, payload FROM found ORDER BY position
$$;

-- TRUNCATE publishes a delete for each row, with the capture's settings, and is undone with its transaction.
CREATE TABLE orders (id int PRIMARY KEY, note text, secret text);
INSERT INTO orders VALUES (1, 'a', 's'), (2, 'b', 's'), (3, 'gone', 's');
DELETE FROM orders WHERE id = 3;
SELECT FROM outbox.capture('orders', columns => '{id,note}');
BEGIN;
TRUNCATE orders;
ROLLBACK;
BEGIN;
UPDATE orders SET note = 'c' WHERE id = 2;
TRUNCATE orders;
COMMIT;
SELECT * FROM fresh();

-- It publishes only where DELETE would.
CREATE TABLE lines (id int PRIMARY KEY, "order" int REFERENCES orders);
CREATE TABLE visits (id int PRIMARY KEY);
CREATE PROCEDURE fill() LANGUAGE sql SET session_replication_role = replica AS $$
	INSERT INTO orders VALUES (4); INSERT INTO lines VALUES (5, 4); INSERT INTO visits VALUES (6);
$$;
SELECT outbox.capture('lines'), outbox.capture('visits', operations => '{insert,update}');
CALL fill();
TRUNCATE orders, visits CASCADE;
SELECT topic, key, type FROM fresh();
CALL fill();
ALTER TABLE lines ENABLE ALWAYS TRIGGER _outbox_capture;
SET session_replication_role = replica;
TRUNCATE orders, visits CASCADE;
RESET session_replication_role;
SELECT topic, key, type FROM fresh();
CALL fill();
ALTER TABLE lines DISABLE TRIGGER _outbox_capture;
TRUNCATE orders, visits CASCADE;
SELECT topic, key, type FROM fresh();

-- Every partition is covered, once, however it came and whoever made it.
CREATE ROLE regress_mirror_owner;
GRANT CREATE ON SCHEMA public TO regress_mirror_owner;
SET ROLE regress_mirror_owner;
CREATE TABLE stock (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE before PARTITION OF stock FOR VALUES FROM (1) TO (2);
RESET ROLE;
SELECT FROM outbox.capture('stock');
CREATE SCHEMA annex CREATE TABLE in_schema PARTITION OF public.stock FOR VALUES FROM (2) TO (3);
SET ROLE regress_mirror_owner;
CREATE TABLE after PARTITION OF stock FOR VALUES FROM (3) TO (4);
CREATE TABLE attached (id int NOT NULL) PARTITION BY RANGE (id);
CREATE TABLE deep PARTITION OF attached FOR VALUES FROM (4) TO (5);
ALTER TABLE stock ATTACH PARTITION attached FOR VALUES FROM (4) TO (9);
CREATE TABLE deep_after PARTITION OF attached FOR VALUES FROM (5) TO (6);
INSERT INTO stock SELECT generate_series(1, 5);
TRUNCATE after;
TRUNCATE stock;
RESET ROLE;
SELECT type, string_agg(key, ' ') FROM fresh() GROUP BY type ORDER BY type;

-- A renamed column leaves each partition's trigger as enabled as it was.
CREATE VIEW triggers AS
SELECT tgrelid::regclass::text, string_agg(tgname || ':' || tgenabled::text, ' ' ORDER BY tgname)
FROM pg_trigger WHERE tgname ~ '^_outbox' AND tgrelid >= 'stock'::regclass GROUP BY 1 ORDER BY 1;
SELECT outbox.uncapture('stock'), outbox.capture('stock', key_column => 'id');
ALTER TABLE deep DISABLE TRIGGER _outbox_capture;
ALTER TABLE stock RENAME id TO sku;
INSERT INTO stock VALUES (4), (5);
SELECT * FROM fresh();
TABLE triggers;

-- No trigger is left on a detached partition, or after uncapture.
ALTER TABLE stock DETACH PARTITION attached;
ALTER TABLE stock DETACH PARTITION after CONCURRENTLY;
TABLE triggers;
SELECT FROM outbox.uncapture('stock');
TABLE triggers;
SET client_min_messages = warning;
DROP OWNED BY regress_mirror_owner CASCADE;
DROP ROLE regress_mirror_owner;
RESET client_min_messages;

-- A new primary key is a delete and an insert, if the key is the primary key and all operations are captured.
CREATE FUNCTION rekey(primary_key text, key_column name = NULL, operations text[] = '{insert,update,delete}')
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE TABLE item (a int, b text, c int, PRIMARY KEY (%s))', primary_key);
	INSERT INTO item VALUES (1, 'x', 1);
	PERFORM outbox.capture('item', key_column => key_column, operations => operations);
	UPDATE item SET a = a, b = b || '', c = 2;
	UPDATE item SET a = 2, b = 'y';
	DROP TABLE item;
	RETURN (SELECT string_agg(type || ' ' || key, '; ') FROM fresh());
END $$;
SELECT rekey('a');
SELECT rekey('c, b');
SELECT rekey('b', 'b');
SELECT rekey('a', 'b');
SELECT rekey('a, b', 'a');
SELECT rekey('a', operations => '{update,delete}');
SELECT rekey('a', operations => '{insert,update}');

-- Under a deferrable primary key, a key that another row has taken is not deleted.
CREATE TABLE ranked (list text, rank int, name text, PRIMARY KEY (list, rank) DEFERRABLE);
INSERT INTO ranked VALUES ('l', 1, 'a'), ('l', 2, 'b');
SELECT FROM outbox.capture('ranked');
UPDATE ranked SET rank = rank + 1;
TRUNCATE ranked;
SELECT key, type, payload #>> '{new,name}' FROM fresh();

-- A json value that jsonb cannot hold travels as a string of its text.
CREATE TABLE documents (id int PRIMARY KEY, body json, list json[]);
INSERT INTO documents VALUES (1, '{"a": "\u0000"}', ARRAY['"\ud800"', '1e1000000', '{"a": "\\u0000"}']::json[]);
SELECT FROM outbox.capture('documents');
UPDATE documents SET list = NULL;
INSERT INTO documents VALUES (2, '{"\u0000": 1}');
DELETE FROM documents;
SELECT type, payload FROM fresh();

-- No event may be unreadable.  Such a row cannot be written, but one that is there can be corrected or deleted.
CREATE TABLE odd (id text PRIMARY KEY, data jsonb);
CREATE VIEW unfit (id, data) AS VALUES
	('long', ('[' || repeat('1e131071,', 9000) || '1]')::jsonb), ('deep', (repeat('[', 999) || repeat(']', 999))::jsonb);
INSERT INTO odd SELECT * FROM unfit UNION ALL VALUES ('', '1'::jsonb), (repeat('k', 1025), '2');
SELECT FROM outbox.capture('odd');
\set VERBOSITY terse
INSERT INTO odd SELECT 'new', data FROM unfit WHERE id = 'long';
INSERT INTO odd SELECT 'new', data FROM unfit WHERE id = 'deep';
UPDATE odd SET data = '0' WHERE id = 'long';
UPDATE odd SET id = 'named' WHERE id = '';
TRUNCATE odd;
SELECT key, type, left(payload::text, 70) FROM fresh();
