-- A deduplicated table skips an INSERT that repeats a key.
\pset null '(null)'
\set VERBOSITY sqlstate
CREATE TABLE payment (id int PRIMARY KEY, request text, amount numeric, note text);
SELECT outbox.deduplicate('payment', 'request', '{amount}');
CREATE VIEW keys AS SELECT string_agg(key, ' ' ORDER BY key) AS keys FROM outbox.idempotency_key WHERE scope = 'payment';
CREATE VIEW requests AS SELECT string_agg(request || id, ' ' ORDER BY request, id) AS requests FROM payment;

-- Only the listed columns are compared, and as JSON compares them.
INSERT INTO payment VALUES (1, 'a', 30, 'first') RETURNING id;
INSERT INTO payment VALUES (2, 'a', 30.00, 'retry') RETURNING id;
INSERT INTO payment VALUES (3, 'a', 31);
INSERT INTO payment VALUES (3, 'a', NULL);
SELECT outbox.receive('payment', 'a', '[30]') AS is_new;

-- Repeats within one statement.
INSERT INTO payment VALUES (4, 'b', 1), (5, 'b', 1), (6, 'c', 1), (7, 'a', 30) RETURNING id;
INSERT INTO payment VALUES (8, 'd', 1), (9, 'd', 2);
COPY payment (id, request, amount) FROM stdin;
10	e	1
11	e	1
12	b	1
\.
SELECT * FROM keys, requests;

-- The key outlives its row.
DELETE FROM payment WHERE request = 'e';
INSERT INTO payment VALUES (10, 'e', 1) RETURNING id;
TRUNCATE payment;
DELETE FROM outbox.idempotency_key;

-- A row that never arrives leaves no key: first, in the middle or last.
INSERT INTO payment VALUES (1, 'a', 1);
INSERT INTO payment VALUES (1, 'x', 1), (2, 'b', 1), (2, 'y', 1), (3, 'c', 1), (3, 'z', 1) ON CONFLICT DO NOTHING;
INSERT INTO payment VALUES (1, 'x', 1) ON CONFLICT (id) DO UPDATE SET note = 'updated' WHERE false;
SELECT * FROM keys, requests;

-- Nor does it stand in the way of a later row of the same statement.
INSERT INTO payment VALUES (1, 'd', 1), (4, 'd', 2), (5, 'd', 2) ON CONFLICT DO NOTHING RETURNING id;

-- A row that updates another has had its effect, and has it once.
CREATE TABLE total (account text PRIMARY KEY, request text, v int);
SELECT outbox.deduplicate('total', 'request', '{v}');
PREPARE deposit AS INSERT INTO total AS t VALUES ('a', $1, 5) ON CONFLICT (account) DO UPDATE SET v = t.v + excluded.v RETURNING v;
EXECUTE deposit('first');
EXECUTE deposit('second');
EXECUTE deposit('second');

-- Another trigger may prepare the row before ours, and may turn it away or insert others after it.
CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.request := lower(NEW.request); RETURN NEW; END $$;
CREATE TRIGGER tidy BEFORE INSERT ON payment FOR EACH ROW EXECUTE FUNCTION tidy();
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO payment VALUES (NEW.id + 100, NEW.request || '-nested', 1), (1, 'x', 1) ON CONFLICT DO NOTHING;
	BEGIN
		INSERT INTO payment VALUES (1, 'y', 1);
	EXCEPTION WHEN unique_violation THEN
	END;
	RETURN CASE WHEN NEW.note = 'keep' THEN NEW END;
END
$$;
CREATE TRIGGER zzz_meddle BEFORE INSERT ON payment FOR EACH ROW WHEN (NEW.note IS NOT NULL) EXECUTE FUNCTION meddle();
INSERT INTO payment VALUES (6, 'A', 1, NULL), (7, 'e', 1, 'drop'), (8, 'f', 1, 'keep'), (9, 'g', 1, 'drop') RETURNING id;
SELECT * FROM keys, requests;
DROP FUNCTION tidy, meddle CASCADE;
TRUNCATE payment;
DELETE FROM outbox.idempotency_key;

-- Several inserts in one statement, and one in a function that the statement calls.
CREATE FUNCTION add(id int, request text) RETURNS int LANGUAGE sql AS
	'INSERT INTO payment VALUES (id, request, 1) ON CONFLICT DO NOTHING; SELECT id';
WITH one AS (INSERT INTO payment VALUES (1, 'a', 1), (1, 'x', 1) ON CONFLICT DO NOTHING RETURNING id),
	two AS (INSERT INTO payment VALUES (2, 'b', 1), (2, 'y', 1) ON CONFLICT DO NOTHING)
INSERT INTO payment SELECT add(id + 2, 'c'), 'z', 1 FROM one ON CONFLICT DO NOTHING;
SELECT * FROM keys, requests;

-- A failed statement takes its keys with it, and no others.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SAVEPOINT s;
INSERT INTO payment VALUES (4, 'x', 1), (1, 'y', 1);
ROLLBACK TO s;
INSERT INTO payment VALUES (4, 'd', 1), (4, 'z', 1) ON CONFLICT DO NOTHING;
COMMIT;
INSERT INTO payment VALUES (1, 'x', 1);
INSERT INTO payment VALUES (5, 'e', 1);
SELECT * FROM keys, requests;

-- Logical replication applies rows as they come.
SET session_replication_role = replica;
INSERT INTO payment VALUES (6, 'a', 99), (7, 'f', 1);
RESET session_replication_role;
SELECT * FROM keys, requests;

-- The writer needs no capability, and gains none.
CREATE ROLE regress_writer;
GRANT INSERT, UPDATE ON payment TO regress_writer;
SET ROLE regress_writer;
INSERT INTO payment VALUES (8, 'g', 1), (9, 'g', 1);
UPDATE payment SET note = 'by a writer';
SELECT outbox.undeduplicate('payment');
RESET ROLE;
SELECT outbox.grant_access('regress_writer', 'admin');
SET ROLE regress_writer;
SELECT outbox.undeduplicate('payment');
RESET ROLE;
DROP OWNED BY regress_writer;
DROP ROLE regress_writer;

-- No setting of the session changes a key or a digest.
CREATE TYPE pair AS (at timestamptz, f float8);
CREATE TABLE typed (at timestamptz, span interval, day date, f float8, bytes bytea, during tstzrange, doc jsonb, pairs pair[]);
SELECT outbox.deduplicate('typed', 'at', '{span,day,f,bytes,during,doc,pairs}');
PREPARE add_typed (float8) AS INSERT INTO typed
SELECT at, interval '1 day 2 hours', date '2024-02-03', $1, '\x41ff', tstzrange(at, NULL), '{"a": [1]}', ARRAY[(at, 0.1)::pair]
FROM to_timestamp(1700000000) at RETURNING 'stored';
EXECUTE add_typed(0.30000000000000004);
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = 'iso_8601';
SET extra_float_digits = -5;
SET bytea_output = 'escape';
EXECUTE add_typed(0.30000000000000004);
EXECUTE add_typed(0.3);
RESET ALL;
SELECT key FROM outbox.idempotency_key WHERE scope = 'typed';

-- Set-up can be repeated, and follows renamed and retyped columns.
CREATE TABLE item (unused int, request uuid, a int, b text);
SELECT outbox.deduplicate('item', 'request', '{a,b}', 'items'), outbox.deduplicate('item', 'request', '{b,a,b}', 'items');
SELECT outbox.deduplicate('item', 'request', '{a}', 'items');
SELECT outbox.deduplicate('item', 'b', '{a,b}', 'items');
SELECT outbox.deduplicate('item', 'request', '{a,b}');
INSERT INTO item VALUES (0, md5('')::uuid, 1, 'x');
ALTER TABLE item RENAME a TO z;
ALTER TABLE item RENAME request TO id;
ALTER TABLE item DROP unused, ALTER z TYPE bigint;
INSERT INTO item VALUES (md5('')::uuid, 1, 'x') RETURNING z;
SELECT outbox.undeduplicate('item'), outbox.undeduplicate('item');
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'item'::regclass;
SELECT outbox.deduplicate('item', 'id', '{b,z}', 'items');
INSERT INTO item VALUES (md5('')::uuid, 1, 'x') RETURNING z;

-- Bad keys.
\set VERBOSITY default
INSERT INTO payment VALUES (20, NULL, 1);
INSERT INTO payment VALUES (20, '', 1);
INSERT INTO payment VALUES (20, repeat('x', 1025), 1);

-- Changes to the table that would make it unsafe.
ALTER TABLE item DISABLE TRIGGER zz_outbox_deduplicate_arrived;
INSERT INTO item VALUES (gen_random_uuid(), 1, 'x');
ALTER TABLE item ENABLE TRIGGER ALL;
CREATE TABLE parted (LIKE item) PARTITION BY LIST (z);
ALTER TABLE parted ATTACH PARTITION item DEFAULT;
INSERT INTO parted VALUES (gen_random_uuid(), 1, 'x');
ALTER TABLE parted DETACH PARTITION item;
ALTER TABLE item DROP b;
INSERT INTO item VALUES (gen_random_uuid(), 1);

-- Bad set-up.
CREATE TABLE part PARTITION OF parted DEFAULT;
CREATE SCHEMA other;
CREATE TABLE other.payment (request text, amount int, doubled int GENERATED ALWAYS AS (amount * 2) STORED);
SELECT outbox.deduplicate('parted', 'id', '{z}');
SELECT outbox.deduplicate('other.payment', 'request', '{doubled}', 's');
SELECT outbox.deduplicate('other.payment', 'request', '{amount}');
\set VERBOSITY sqlstate
SELECT outbox.deduplicate('part', 'id', '{z}');
SELECT outbox.deduplicate('keys', 'keys', '{keys}');
SELECT outbox.deduplicate('other.payment', 'doubled', '{amount}', 's');
SELECT outbox.deduplicate('other.payment', 'missing', '{amount}', 's');
SELECT outbox.deduplicate('other.payment', 'request', '{ctid}', 's');
SELECT outbox.deduplicate('other.payment', 'request', '{}', 's');
SELECT outbox.deduplicate('other.payment', 'request', '{NULL}', 's');
SELECT outbox.deduplicate('other.payment', 'request', NULL, 's');
SELECT outbox.deduplicate('other.payment', '', '{amount}', 's');
SELECT outbox.deduplicate('other.payment', 'request', '{amount}', '');
SELECT outbox.deduplicate(NULL, 'request', '{amount}');
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'other.payment'::regclass;

-- Tables may share a scope on purpose.
SELECT outbox.deduplicate('other.payment', 'request', '{amount}', 'payment');
INSERT INTO other.payment VALUES ('a', 1), ('new', 1) RETURNING request;
