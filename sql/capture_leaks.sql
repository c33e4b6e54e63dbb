-- Capture gives no subscriber what nobody chose to give it.
\pset null (null)
\pset format unaligned
\pset tuples_only on

\set ECHO none
\i sql/capture.psql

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

-- A column that is added after the table was restricted is left out.
CREATE TABLE opened (id int);
SELECT outbox.capture('opened');
ALTER TABLE opened ADD name text;
INSERT INTO opened VALUES (1, 'Ann');
SET client_min_messages = warning;
ALTER TABLE opened ENABLE ROW LEVEL SECURITY, ADD salary int;
INSERT INTO opened VALUES (2, 'Bob', 90000);
SELECT payload -> 'new' ?& '{id}', payload -> 'new' ? 'salary', key IS NULL AND payload @> '{"new": {"name": "Ann"}}' FROM fresh();
