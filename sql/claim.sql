-- claim, complete, once, lookup and forget within one session.
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE account (balance int);
INSERT INTO account VALUES (100);
CREATE FUNCTION charge(params jsonb) RETURNS jsonb LANGUAGE sql AS
	$$ UPDATE account SET balance = balance - (params->>'amount')::numeric RETURNING to_jsonb(balance) $$;

-- A repeat gets the first result, not today's balance, however its params are written.
BEGIN;
SELECT is_new, result, attempt, expires_at - now() BETWEEN '7 days' AND '7 days 1 hour' AS kept_a_week
FROM outbox.claim('pay', 'a', '{"amount": 30, "to": "x"}');
SELECT state, result FROM outbox.lookup('pay', 'a');
SELECT outbox.complete('pay', 'a', charge('{"amount": 30}'));
COMMIT;
UPDATE account SET balance = balance + 20;
SELECT is_new, result, attempt FROM outbox.claim('pay', 'a', '{ "to":"x", "amount":30.0 }');
SELECT state, result, extract(epoch FROM expires_at) - extract(epoch FROM created_at) AS seconds FROM outbox.lookup('pay', 'a');
SELECT is_new FROM outbox.claim('pay', 'a', '{"amount": 31, "to": "x"}');
\echo :SQLSTATE

-- Scopes are separate, and keys compare byte for byte.
SELECT scope, key, outbox.once(scope, key, '{"amount": 1}', 'charge')
FROM (VALUES ('pay', 'A'), ('pay', 'a '), ('Pay', 'a'), ('pa', 'ya'), ('pay', U&'\00E9'), ('pay', U&'e\0301'), ('pay', 'A')) v (scope, key);
SELECT count(*) FROM outbox.lookup('pay', 'unknown');

-- A claim cannot commit or prepare unfinished, and leaves nothing behind.
SELECT is_new FROM outbox.claim('pay', 'split', '{}');
\echo :SQLSTATE
BEGIN;
SELECT is_new FROM outbox.claim('pay', 'split', '{}');
UPDATE account SET balance = 0;
PREPARE TRANSACTION 'claim_split';
\echo :SQLSTATE
SELECT balance, (SELECT count(*) FROM outbox.lookup('pay', 'split')) AS keys FROM account;

-- One's own open claim, and completing what is not claimed.
SELECT (outbox.claim('pay', 'twice', '{}')).*;
\echo :SQLSTATE
SELECT outbox.complete('pay', 'never');
\echo :SQLSTATE
SELECT outbox.complete('pay', 'a', '1');
\echo :SQLSTATE
SELECT outbox.complete('pay', 'a', '1', attempt => 1) AS stored;

-- No result is not JSON's null.
BEGIN;
SELECT (outbox.claim('pay', key, '{}')).is_new, outbox.complete('pay', key, result)
FROM (VALUES ('none', NULL::jsonb), ('null', 'null')) v (key, result);
COMMIT;
SELECT key, c.is_new, c.result FROM unnest('{none,"null"}'::text[]) key, outbox.claim('pay', key, '{}') c;

-- Savepoints.
\set VERBOSITY sqlstate
BEGIN;
SAVEPOINT s;
SELECT is_new FROM outbox.claim('save', 'undone', '{}');
ROLLBACK TO s;
COMMIT;

-- Rolling back the completion leaves the claim open.
BEGIN;
SELECT is_new FROM outbox.claim('save', 'reopened', '{}');
SAVEPOINT s;
SELECT outbox.complete('save', 'reopened', '1');
SELECT is_new, result FROM outbox.claim('save', 'reopened', '{}');
ROLLBACK TO s;
SELECT state FROM outbox.lookup('save', 'reopened');
COMMIT;

-- Exception blocks: the work fails, and the refusal is recorded instead.
DO $$
BEGIN
	PERFORM outbox.claim('save', 'declined', '{}');
	BEGIN
		PERFORM outbox.complete('save', 'declined', '"paid"');
		PERFORM outbox.claim('save', 'inner', '{}');
		RAISE division_by_zero;
	EXCEPTION WHEN division_by_zero THEN
		PERFORM outbox.complete('save', 'declined', '"declined"');
	END;
END
$$;
SELECT key, l.result FROM unnest('{declined,inner}'::text[]) key, outbox.lookup('save', key) l;

-- Many claims may be open at once, and be completed in any order.
BEGIN;
SELECT count(*) FROM generate_series(1, 2000) i, outbox.claim('many', i::text, '{}') WHERE is_new;
SELECT count(outbox.complete('many', i::text, to_jsonb(i))) FROM generate_series(2000, 1, -1) i;
COMMIT;
SELECT count(*) FROM generate_series(1, 2000) i, outbox.claim('many', i::text, '{}') WHERE result = to_jsonb(i);

-- once: a failing handler leaves no key, and a handler may return NULL.
CREATE FUNCTION fail(jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$ BEGIN RAISE division_by_zero; END $$;
CREATE FUNCTION nothing(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT NULL::jsonb';
CREATE FUNCTION again(jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT outbox.once('once', 'again', $1, 'again') $$;
SELECT outbox.once('once', 'k', '{}', 'fail');
SELECT outbox.once('once', 'k', '{}', 'public.nothing');
SELECT outbox.once('once', 'k', '{}', 'fail');
SELECT outbox.once('once', 'k', '[]', 'fail');
SELECT outbox.once('once', 'again', '{}', 'again');
SELECT outbox.once('once', 'other', '{}', 'missing');

-- The longest names, and a result that is toasted.
CREATE FUNCTION noise(length int) RETURNS text LANGUAGE sql AS
	$$ SELECT left(string_agg(md5(i::text), ''), length) FROM generate_series(0, length / 32) i $$;
CREATE FUNCTION echo(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1';
SELECT outbox.once(noise(255), noise(1024), to_jsonb(noise(100000)), 'echo') = to_jsonb(noise(100000)) AS same
FROM generate_series(1, 2);
SELECT c.result = l.result AS same, length(c.result #>> '{}')
FROM outbox.claim(noise(255), noise(1024), to_jsonb(noise(100000))) c, outbox.lookup(noise(255), noise(1024)) l;

-- forget makes a key new, and is logged.
SELECT outbox.forget('pay', 'a', 'charged the wrong card'), outbox.forget('pay', 'a', 'again');
SELECT action, target, reason FROM outbox.interventions;
SELECT outbox.once('pay', 'a', '{"amount": 4}', 'charge');
BEGIN;
SELECT is_new FROM outbox.claim('pay', 'held', '{}');
SELECT outbox.forget('pay', 'held', 'too soon');
ROLLBACK;

-- An index that a DBA added is kept up to date.
CREATE INDEX by_result ON outbox.idempotency_key (result) WHERE scope = 'indexed';
SELECT outbox.once('indexed', 'k', '42', 'echo');
SET enable_seqscan = off;
SELECT key FROM outbox.idempotency_key WHERE scope = 'indexed' AND result = '42' ORDER BY result;
