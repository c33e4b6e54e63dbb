-- Changes to the extension's tables that would lose data are refused at the next call.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
SELECT FROM outbox.publish('t', '1');

-- A trigger that swallows the row.
BEGIN;
CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER swallow BEFORE INSERT ON outbox.event FOR EACH ROW EXECUTE FUNCTION swallow();
CREATE TRIGGER swallow BEFORE INSERT ON outbox.idempotency_key FOR EACH ROW EXECUTE FUNCTION swallow();
SAVEPOINT before_the_call;
SELECT outbox.publish('t', '2');
ROLLBACK TO before_the_call;
SELECT outbox.receive('c', 'k', '2');
ROLLBACK;

-- A column of another type, a dropped column, and a renamed table.
BEGIN;
ALTER TABLE outbox.key_version ALTER version TYPE numeric;
SELECT outbox.next_version('t', 'k');
ROLLBACK;
BEGIN;
ALTER TABLE outbox.stream DROP COLUMN last_version;
SELECT outbox.receive_version('c', 's', 1);
ROLLBACK;
BEGIN;
ALTER TABLE outbox.event RENAME TO elsewhere;
SELECT outbox.publish('t', '3');
ROLLBACK;

-- A digest that was cut short is neither a match nor a new key.
SELECT outbox.receive('c', 'k', '4');
UPDATE outbox.idempotency_key SET digest = substring(digest FOR 8);
SELECT outbox.receive('c', 'k', '4');

-- With the tables as they were, it goes on.
SELECT FROM outbox.publish('t', '5');
SELECT payload FROM outbox.events ORDER BY position;
