-- Capture gives no subscriber what nobody chose to give it.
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

-- A default topic that another table has is refused.  Naming it shares it.
CREATE SCHEMA shop CREATE TABLE users (id int) CREATE TABLE "é" (id int) CREATE TABLE people (id int);
CREATE SCHEMA hr CREATE TABLE users (id int) CREATE TABLE "é" (id int) CREATE TABLE staff (id int) CREATE TABLE use (id int);
SELECT outbox.capture('shop.users'), outbox.capture('shop.é'), outbox.capture('shop.people', 'staff');
SELECT outbox.capture('hr.users');
\set VERBOSITY sqlstate
SELECT outbox.capture('hr.é');
SELECT outbox.capture('hr.staff');
SELECT outbox.capture('hr.use'), outbox.capture('hr.users', 'users'), outbox.capture('shop.users');
\set VERBOSITY default

-- With row security or a column grant, also on a partition or its parent, the columns must be named.
CREATE TABLE secured (id int);
ALTER TABLE secured ENABLE ROW LEVEL SECURITY;
SELECT outbox.capture('secured');
\set VERBOSITY sqlstate
CREATE TABLE whole (id int) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF whole DEFAULT;
GRANT SELECT (id) ON part TO PUBLIC;
SELECT outbox.capture('whole');
REVOKE SELECT (id) ON part FROM PUBLIC;
GRANT SELECT (id) ON whole TO PUBLIC;
SELECT outbox.capture('part');
REVOKE SELECT (id) ON whole FROM PUBLIC;
SELECT outbox.capture('secured', columns => '{id}');
ALTER TABLE secured ADD salary int;
INSERT INTO secured VALUES (1, 90000);
SELECT * FROM fresh();
\set VERBOSITY default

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
