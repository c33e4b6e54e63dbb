-- A call of receive() that no row affects is evaluated once for its statement.
\set ECHO none
\i sql/delivery.psql

CREATE TABLE account (name text, balance int NOT NULL DEFAULT 0);
INSERT INTO account VALUES ('Alice'), ('Bob'), ('Carol');
CREATE VIEW balances AS SELECT string_agg(balance::text, ' ' ORDER BY name) FROM account;

-- The first row scanned does not spend the key, also in a connection's first statement.
\connect
UPDATE account SET balance = balance + 1 WHERE outbox.receive('c', 'one', '{}') AND lower(name) = 'carol';
UPDATE account SET balance = balance + 1 WHERE outbox.receive('c', 'one', '{}') AND lower(name) = 'carol';
TABLE balances;

-- Every row gets the same answer, from each form.
UPDATE account SET balance = balance + 10 WHERE outbox.receive('c', id('two'), '{}', now());
UPDATE account SET balance = balance + 100 WHERE outbox.receive_version('c', 'stream', 1) = 'apply';
UPDATE account SET balance = balance + 100 WHERE outbox.receive_version('c', 'stream', 1) = 'apply';
UPDATE account SET balance = balance + CASE WHEN outbox.receive('c', 'three', '{}') THEN 1000 ELSE 0 END;
TABLE balances;
SELECT array_agg(outbox.receive('c', 'four', '{}')) FROM account;
SELECT count(*) FROM account WHERE EXISTS (SELECT WHERE outbox.receive('c', 'five', '{}') AND name <> '');
SELECT count(*) FROM account, (VALUES ('six')) event (id) WHERE outbox.receive('c', event.id, '{}');
WITH event AS MATERIALIZED (SELECT 'seven' AS id)
SELECT count(*) FROM account WHERE outbox.receive('c', (SELECT id FROM event), '{}');

-- A saved plan asks again in each execution.
UPDATE account SET balance = 0;
SET plan_cache_mode = force_generic_plan;
CREATE FUNCTION credit(event outbox.message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE account SET balance = balance + 1 WHERE outbox.receive('c', event.id, event.payload) AND name <> 'Alice';
	UPDATE account SET balance = balance + 10 WHERE outbox.receive_version('c', event) = 'apply' AND name <> 'Alice';
	IF outbox.receive('d', event.id, event.payload) THEN
		UPDATE account SET balance = balance + 1 WHERE name = 'Alice';
	END IF;
END $$;
SELECT FROM outbox.subscribe('s', '{s}');
SELECT count(outbox.publish('s', '1', 'k', version => n)) FROM generate_series(1, 2) n;
SELECT outbox.process('s', 'credit');
SELECT FROM outbox.seek('s', '-infinity');
SELECT outbox.process('s', 'credit');
TABLE balances;

-- So does a call whose other arguments are volatile, or come from a row.
SELECT array_agg(outbox.receive('c', 'eight', '{}', clock_timestamp())) FROM account;
SELECT array_agg(outbox.receive('c', 'eight', '{}', clock_timestamp())) FROM account;
SELECT array_agg(outbox.receive('c', 'nine', to_jsonb(name IS NULL))) FROM account;

-- Each evaluation in PL/pgSQL is a statement of its own, even in a function that is wrongly called STABLE.
CREATE FUNCTION is_new(id text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN outbox.receive('h', id, '{}'); END $$;
SELECT array_agg(is_new(id)) FROM unnest('{a,a,b}'::text[]) id;
DO $$ BEGIN FOR i IN 1..2 LOOP RAISE NOTICE USING ERRCODE = CASE WHEN outbox.receive('i', 'a', '{}') THEN 'YES00' ELSE 'NO000' END; END LOOP; END $$;

-- An id that comes from a row, or from a volatile call, is asked about each time.
SELECT array_agg(outbox.receive('c', id, '{}')) FROM unnest('{a,b,a}'::text[]) id;
SELECT array_agg((SELECT outbox.receive('e', id, '{}') FROM account LIMIT 1)) FROM unnest('{a,b,a}'::text[]) id;
SELECT array_agg(outbox.receive('f', (SELECT id), '{}')) FROM unnest('{a,b,a}'::text[]) id;
SELECT outbox.receive('g', count(*)::text, '{}') FROM unnest('{a,b,a,c}'::text[]) id GROUP BY id ORDER BY id;
CREATE SEQUENCE counter;
SELECT count(*), currval('counter') FROM account WHERE outbox.receive('c', nextval('counter')::text, '{}');

-- In a join, each event is asked about once, even where the planner would scan the events again for each account.
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
ANALYZE account;
UPDATE account SET balance = 0;
CREATE TABLE inbox (id text, name text);
INSERT INTO inbox VALUES ('1', 'Carol'), ('2', 'Bob'), ('2', 'Bob');
\set credit 'UPDATE account SET balance = balance + 1 FROM '
\set accounts 'account.name = e.name AND length(account.name) * 0 = 0'
WITH e AS MATERIALIZED (TABLE inbox) :credit e WHERE :accounts AND outbox.receive('j', id, '{}');
:credit inbox e WHERE :accounts AND outbox.receive('k', id, '{}');
:credit (SELECT name, outbox.receive('l', id, '{}') AS is_new FROM inbox) e WHERE :accounts AND is_new;
TABLE balances;
SELECT count(*) FROM account JOIN inbox e ON :accounts WHERE outbox.receive('m', id, '{}');

-- A row that another condition rejects keeps its key.
SELECT count(*) FROM inbox WHERE outbox.receive('n', id, '{}') AND lower(name) = 'bob';
SELECT count(*) FROM inbox WHERE outbox.receive('n', id, '{}') AND lower(name) = 'carol';

-- The barriers are planned in the same way.
SELECT count(*) FROM account WHERE outbox.tcc_try('c', 'a', '{}', now()) = 'apply';
SELECT count(*) FROM account WHERE outbox.tcc_confirm('c', 'a', '{}', now()) = 'apply';
SELECT count(*) FROM account WHERE outbox.tcc_cancel('c', 'b', '{}', now()) = 'empty';
SELECT string_agg(DISTINCT proname, ' ') FROM pg_proc WHERE prosupport = 'outbox._plan_receive'::regproc;
