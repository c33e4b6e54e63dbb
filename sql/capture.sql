\pset null (null)

\set ECHO none
\i sql/capture.psql

-- The defaults.  Only what commits is published.
CREATE TABLE orders (id int PRIMARY KEY, amount numeric, note text);
SELECT outbox.capture('orders');
INSERT INTO orders VALUES (1, 30.50, 'first');
UPDATE orders SET note = NULL;
UPDATE orders SET id = 2;
INSERT INTO orders VALUES (2, 0, 'skipped') ON CONFLICT DO NOTHING;
INSERT INTO orders VALUES (2, 0, 'upserted') ON CONFLICT (id) DO UPDATE SET note = excluded.note;
BEGIN;
SAVEPOINT undone;
INSERT INTO orders VALUES (3, 1, 'rolled back');
ROLLBACK TO undone;
DELETE FROM orders;
COMMIT;
SELECT * FROM fresh();

-- COPY is captured; what a replica applies is not.
COPY orders FROM STDIN;
4	1	copied
5	2	\N
\.
DELETE FROM orders;
SET session_replication_role = replica;
INSERT INTO orders VALUES (6, 1, 'applied');
RESET session_replication_role;
SELECT * FROM fresh();

-- Columns come, go and change, and so do the table's name and its primary key.
ALTER TABLE orders DROP COLUMN note, ADD COLUMN state text DEFAULT 'open';
UPDATE orders SET amount = 2;
ALTER TABLE orders RENAME id TO number;
ALTER TABLE orders ALTER amount TYPE text;
ALTER TABLE orders RENAME TO purchases;
INSERT INTO purchases VALUES (7, '3');
ALTER TABLE purchases DROP CONSTRAINT orders_pkey;
INSERT INTO purchases VALUES (8, '4');
ALTER TABLE purchases ADD PRIMARY KEY (state, number) INCLUDE (amount) DEFERRABLE;
DELETE FROM purchases WHERE number = 8;
SELECT * FROM fresh();

-- uncapture ends it, and may be repeated.
SELECT outbox.uncapture('purchases'), outbox.uncapture('purchases');
DELETE FROM purchases;
SELECT * FROM fresh();

-- Chosen settings, under names that need quoting.
CREATE SCHEMA "A b";
CREATE TABLE "A b"."it's ""x""" (id int PRIMARY KEY, "The Key" text, "a,b=\" int, secret text);
\set odd '\'"A b"."it\'\'s ""x"""\''
SELECT outbox.capture(:odd, 'o''dd\', 'The Key', ARRAY['id', 'a,b=\'], '{DELETE,insert,insert}');
INSERT INTO "A b"."it's ""x""" VALUES (1, 'k', 5, 's'), (2, NULL, 6, 's');
UPDATE "A b"."it's ""x""" SET secret = 't';
SELECT * FROM fresh();

-- The same settings again do nothing, in whatever order.  Others are refused.
SELECT outbox.capture(:odd, 'o''dd\', 'The Key', ARRAY['a,b=\', 'id', 'id'], '{insert,delete}');
\set VERBOSITY sqlstate
SELECT outbox.capture(:odd);
SELECT outbox.capture(:odd, 'other', 'The Key', ARRAY['id', 'a,b=\'], '{insert,delete}');
SELECT outbox.capture(:odd, 'o''dd\', 'id', ARRAY['id', 'a,b=\'], '{insert,delete}');
SELECT outbox.capture(:odd, 'o''dd\', 'The Key', '{id}', '{insert,delete}');
SELECT outbox.capture(:odd, 'o''dd\', 'The Key', ARRAY['id', 'a,b=\'], '{insert}');
SELECT outbox.capture_outbox_table(:odd);
\set VERBOSITY default

-- Partitions: those made before and after, with their columns in another order.  A row that moves is deleted and inserted.
CREATE TABLE stock (region text, sku int, count int, PRIMARY KEY (region, sku)) PARTITION BY LIST (region);
CREATE TABLE stock_eu PARTITION OF stock FOR VALUES IN ('eu');
SELECT outbox.capture('stock', columns => '{sku,count}');
CREATE TABLE stock_us (gone int, count int, sku int NOT NULL, region text NOT NULL);
ALTER TABLE stock_us DROP COLUMN gone;
ALTER TABLE stock ATTACH PARTITION stock_us FOR VALUES IN ('us');
INSERT INTO stock VALUES ('eu', 1, 10), ('us', 2, 20);
UPDATE stock_us SET count = 19;
UPDATE stock SET region = 'us' WHERE sku = 1;
ALTER TABLE stock DETACH PARTITION stock_eu;
INSERT INTO stock_eu VALUES ('eu', 3, 30);
SELECT * FROM fresh();
\set VERBOSITY sqlstate
SELECT outbox.capture('stock_us');
SELECT outbox.uncapture('stock_us');
\set VERBOSITY default
SELECT outbox.uncapture('stock');
DELETE FROM stock_us;
SELECT * FROM fresh();

-- The row is as BEFORE triggers left it, and what an AFTER trigger does to it comes afterwards.
CREATE TABLE counted (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	IF TG_WHEN = 'AFTER' THEN UPDATE counted SET n = n + 10 WHERE id = NEW.id; END IF;
	NEW.n := NEW.n + 1;
	RETURN NEW;
END $$;
CREATE TRIGGER a_before BEFORE INSERT ON counted FOR EACH ROW EXECUTE FUNCTION bump();
CREATE TRIGGER a_after AFTER INSERT ON counted FOR EACH ROW EXECUTE FUNCTION bump();
SELECT outbox.capture('counted');
INSERT INTO counted VALUES (1, 0);
SELECT * FROM fresh();

-- A cascade is captured, and so is an update that changes nothing.  A child table's rows are not.
CREATE TABLE basket (id int PRIMARY KEY);
CREATE TABLE line (id int PRIMARY KEY, basket int REFERENCES basket ON DELETE CASCADE);
CREATE TABLE old_line () INHERITS (line);
INSERT INTO basket VALUES (1);
INSERT INTO line VALUES (1, 1);
SELECT outbox.capture('line');
INSERT INTO old_line VALUES (2, 1);
UPDATE line SET basket = basket;
DELETE FROM basket;
SELECT * FROM fresh();

-- Toasted values are whole in every event, also when they did not change, and outlive the row.
CREATE TABLE documents (id int PRIMARY KEY, n int, body text, packed text, data jsonb);
SELECT outbox.capture('documents');
SELECT string_agg(md5(i::text), '') AS body FROM generate_series(1, 3000) i \gset
INSERT INTO documents VALUES (1, 0, :'body', repeat('x', 9000), jsonb_build_object('body', :'body'));
UPDATE documents SET n = 1;
DELETE FROM documents;
DROP TABLE documents;
SELECT type, side, row ->> 'body' = :'body' AND row #>> '{data,body}' = :'body' AND row ->> 'packed' = repeat('x', 9000) AS whole
FROM fresh(), jsonb_each(payload) AS sides(side, row)
WHERE row <> 'null';

-- A row whose event would break a limit is refused with it.
CREATE TABLE notes (id text PRIMARY KEY, body text);
SELECT outbox.capture('notes');
\set VERBOSITY terse
INSERT INTO notes VALUES ('', 'x');
INSERT INTO notes VALUES (repeat('k', 1025), 'x');
SET outbox.max_payload = '1MB';
INSERT INTO notes VALUES ('k', repeat('x', 1100000));
RESET outbox.max_payload;
CREATE TEMPORARY TABLE scratch (id int);
SELECT outbox.capture('scratch');
BEGIN READ ONLY;
INSERT INTO scratch VALUES (1);
ROLLBACK;
\set VERBOSITY default
SELECT (SELECT count(*) FROM notes) AS rows, (SELECT count(*) FROM fresh()) AS events;

-- Bad arguments install nothing.
CREATE TABLE plain (id int);
CREATE VIEW a_view AS SELECT 1;
SELECT outbox.capture(NULL);
SELECT outbox.capture('plain', '');
SELECT outbox.capture('plain', repeat('t', 256));
SELECT outbox.capture('plain', key_column => '');
SELECT outbox.capture('plain', key_column => 'ID');
SELECT outbox.capture('plain', key_column => 'ctid');
SELECT outbox.capture('plain', columns => '{}');
SELECT outbox.capture('plain', columns => '{id,NULL}');
SELECT outbox.capture('plain', columns => '{id,missing}');
SELECT outbox.capture('plain', operations => NULL);
SELECT outbox.capture('plain', operations => '{}');
SELECT outbox.capture('plain', operations => '{truncate}');
SELECT outbox.capture('a_view');
SELECT outbox.capture('outbox.event');
SELECT outbox.capture('pg_class');
SELECT outbox.capture(0);
SELECT outbox.uncapture(NULL);
BEGIN READ ONLY;
SELECT outbox.capture('plain');
ROLLBACK;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'plain'::regclass;

-- Set-up needs admin and ownership.  Writing, and adding a partition, need no capability.
CREATE ROLE regress_capture_owner;
CREATE ROLE regress_capture_admin;
SELECT outbox.grant_access('regress_capture_admin', 'admin');
GRANT CREATE ON SCHEMA public TO regress_capture_owner;
SET ROLE regress_capture_owner;
CREATE TABLE owned (id int PRIMARY KEY) PARTITION BY RANGE (id);
GRANT ALL ON owned TO regress_capture_admin;
SELECT outbox.capture('owned');
\set VERBOSITY sqlstate
SELECT outbox.uncapture('owned');
SET ROLE regress_capture_admin;
SELECT outbox.uncapture('owned');
SELECT outbox.capture_outbox_table('owned');
\set VERBOSITY default
SELECT outbox.capture('owned');
RESET ROLE;
GRANT regress_capture_owner TO regress_capture_admin;
SET ROLE regress_capture_admin;
SELECT outbox.capture('owned');
SET ROLE regress_capture_owner;
CREATE TABLE owned_all PARTITION OF owned DEFAULT;
INSERT INTO owned VALUES (1);
RESET ROLE;
SELECT * FROM fresh();
DROP OWNED BY regress_capture_owner, regress_capture_admin;
DROP ROLE regress_capture_owner, regress_capture_admin;
