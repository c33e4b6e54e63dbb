-- What the extension's event triggers do when a captured table changes.
\pset null (null)
\set ECHO none
\i sql/capture.psql

-- A chosen column is followed through a rename, and one that takes its old name is not captured.
CREATE SCHEMA "A b";
CREATE TABLE "A b"."it's ""x""" (id int PRIMARY KEY, "The Key" text, "a,b=\" int, secret text);
INSERT INTO "A b"."it's ""x""" VALUES (1, 'k', 5, 's');
SELECT outbox.capture('"A b"."it''s ""x"""', 'o''dd\', 'The Key', ARRAY['id', 'a,b=\'], '{delete,insert}');
SELECT outbox.capture('"A b"."it''s ""x"""');
ALTER TABLE "A b"."it's ""x""" RENAME TO chosen;
ALTER TABLE "A b".chosen RENAME "The Key" TO code;
ALTER TABLE "A b".chosen RENAME "a,b=\" TO n;
ALTER TABLE "A b".chosen RENAME secret TO "a,b=\";
ALTER TABLE "A b".chosen ADD COLUMN added int;
DELETE FROM "A b".chosen WHERE id = 1;
ALTER TABLE "A b".chosen DROP COLUMN n;
INSERT INTO "A b".chosen VALUES (3, 'k3');
ALTER TABLE "A b".chosen DROP COLUMN code;
INSERT INTO "A b".chosen VALUES (4), (5);
SELECT * FROM fresh();

-- So is a partition's.
CREATE TABLE stock (sku int PRIMARY KEY, count int) PARTITION BY LIST (sku);
CREATE TABLE stock_all PARTITION OF stock DEFAULT;
SELECT outbox.capture('stock', columns => '{count}');
ALTER TABLE stock RENAME count TO units;
INSERT INTO stock_all VALUES (1, 19);
SELECT * FROM fresh();

-- A typed table's column is renamed through its type.
CREATE TYPE shape AS (id int, size int);
CREATE TABLE typed OF shape;
SELECT outbox.capture('typed', key_column => 'id', columns => '{size}');
ALTER TYPE shape RENAME ATTRIBUTE size TO width CASCADE;
INSERT INTO typed VALUES (1, 2);
SELECT key, payload FROM fresh();
DROP TYPE shape CASCADE;

-- So is an outbox table's, and one that loses a column takes no more rows.
CREATE TABLE outboxevent (id uuid, aggregatetype text, aggregateid text, type text, payload jsonb);
SELECT outbox.capture_outbox_table('outboxevent');
ALTER TABLE outboxevent RENAME aggregateid TO entity;
SELECT outbox.capture_outbox_table('outboxevent');
INSERT INTO outboxevent VALUES (NULL, 'order', '44', 'Renamed', '[1]');
SELECT * FROM fresh();
INSERT INTO outboxevent VALUES (NULL, NULL, '44', 'Renamed', '[1]');
ALTER TABLE outboxevent DROP COLUMN type;
INSERT INTO outboxevent VALUES (NULL, 'order', '44', '[1]');

-- A trigger written by hand does no harm, and only an admin can write one.
CREATE TABLE plain (id int);
SELECT outbox._capture_change();
CREATE TRIGGER by_hand AFTER INSERT ON plain FOR EACH ROW EXECUTE FUNCTION outbox._capture_change();
INSERT INTO plain VALUES (1);
DROP TRIGGER by_hand ON plain;
CREATE ROLE regress_by_hand;
ALTER TABLE plain OWNER TO regress_by_hand;
SET ROLE regress_by_hand;
\set VERBOSITY sqlstate
CREATE TRIGGER by_hand AFTER INSERT ON plain FOR EACH ROW EXECUTE FUNCTION outbox._capture_change('topic=payments');
\set VERBOSITY default
RESET ROLE;
DROP OWNED BY regress_by_hand;
DROP ROLE regress_by_hand;

\pset format unaligned
\pset tuples_only on
CREATE TABLE secured (id int);
CREATE TABLE whole (id int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF whole DEFAULT;

-- A table that was restricted after it was captured keeps the columns that it had.  Its owner needs no capability.
CREATE ROLE regress_leaks_owner;
ALTER TABLE whole OWNER TO regress_leaks_owner;
ALTER TABLE part OWNER TO regress_leaks_owner;
SELECT outbox.capture('whole');
SET ROLE regress_leaks_owner;
ALTER TABLE whole ADD name text;
GRANT SELECT (id) ON whole TO PUBLIC;
ALTER TABLE whole ADD IF NOT EXISTS name text, ADD salary int;
\set VERBOSITY terse
ALTER TABLE whole RENAME name TO called;
INSERT INTO whole VALUES (1, 'Ann', 90000);
TRUNCATE whole;
ALTER TABLE secured ADD mine int;
RESET ROLE;
SELECT * FROM fresh();
DROP OWNED BY regress_leaks_owner;
DROP ROLE regress_leaks_owner;

-- So does one that gets the column from its parent or its type, or together with row security.
CREATE TYPE shape AS (id int);
CREATE TABLE typed OF shape;
CREATE TABLE parent (id int);
CREATE TABLE child () INHERITS (parent);
CREATE TABLE at_once (id int);
SELECT outbox.capture('typed'), outbox.capture('child'), outbox.capture('at_once');
GRANT SELECT (id) ON typed, child TO PUBLIC;
ALTER TYPE shape ADD ATTRIBUTE salary int CASCADE;
ALTER TABLE parent ADD salary int;
ALTER TABLE at_once ADD salary int, ENABLE ROW LEVEL SECURITY;
ALTER TABLE IF EXISTS missing ADD salary int;
INSERT INTO typed VALUES (1, 90000);
INSERT INTO child VALUES (2, 90000);
INSERT INTO at_once VALUES (3, 90000);
SELECT * FROM fresh();
