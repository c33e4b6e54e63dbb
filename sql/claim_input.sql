-- Bad arguments, missing capabilities and read-only transactions, for every function on keys.
\pset format unaligned
\pset tuples_only on

\set ECHO none
\i sql/try.psql

INSERT INTO good VALUES
	('claim', ARRAY['''s''', '''k''', '''{}''', 'true']),
	('complete', ARRAY['''s''', '''held''']),
	('extend_claim', ARRAY['''s''', '''held''', '1', '''1 hour''']),
	('abandon', ARRAY['''s''', '''held''', '1']),
	('once', ARRAY['''s''', '''k''', '''{}''', '''jsonb_strip_nulls''']),
	('receive', ARRAY['''s''', '''k''', '''{}''']),
	('lookup', ARRAY['''s''', '''k''']),
	('forget', ARRAY['''s''', '''held''', '''why''']),
	('digest', ARRAY['''{}''']),
	('set_retention', ARRAY['''s''', '''1 day''']),
	('reset_retention', ARRAY['''s''']);
SELECT attempt FROM outbox.claim('s', 'held', '{"card": "secret"}', lease => '1 hour');

-- Each required argument as NULL.
SELECT function, try_with(g, n, 'NULL') FROM good g, generate_subscripts(arguments, 1) n;

-- Empty and oversized names and keys.  The limits count bytes.
SELECT n, try_with(g, n, argument) AS outcome, string_agg(function, ' ' ORDER BY function COLLATE "C")
FROM good g, (VALUES (1, ''''''), (1, 'repeat(chr(233), 128)'), (2, ''''''), (2, 'repeat(chr(233), 512) || 1')) v (n, argument)
WHERE function <> 'digest' AND (n = 1 OR function NOT LIKE '%retention')
GROUP BY 1, 2 ORDER BY 1, 2;

-- Other values out of range.
SET outbox.max_payload = '1kB';
CREATE FUNCTION big(jsonb DEFAULT NULL) RETURNS jsonb LANGUAGE sql AS $$ SELECT to_jsonb(repeat('x', 2000)) $$;
SELECT call, try(call) FROM unnest(ARRAY[
	$$claim('s', 'k', '{}', lease => '0')$$,
	$$claim('s', 'k', '{}', lease => '-1 second')$$,
	$$claim('s', 'k', '{}', issued_at => now() + '59 minutes')$$,
	$$claim('s', 'k', '{}', issued_at => now() + '2 hours')$$,
	$$claim('s', 'k', '{}', issued_at => 'infinity')$$,
	$$receive('s', 'k', '{}', '-infinity')$$,
	$$receive('s', NULL::uuid, '{}')$$,
	$$complete('s', 'held', '1', 0)$$,
	$$extend_claim('s', 'held', -1, '1 hour')$$,
	$$extend_claim('s', 'held', 1, '0')$$,
	$$abandon('s', 'held', 0)$$,
	$$set_retention('s', '0')$$,
	$$set_retention('s', '1 day -25 hours')$$,
	$$forget('s', 'held', ' ')$$,
	$$once('s', 'k', '{}', 'jsonb_typeof')$$,
	$$claim('s', 'k', big())$$,
	$$receive('s', 'k', big())$$,
	$$digest(big())$$,
	$$complete('s', 'held', big(), 1)$$,
	$$once('s', 'k', '{}', 'big')$$]) call;
RESET outbox.max_payload;

-- OB001 names the scope and the key, and shows nothing of the first request.
SELECT outbox.claim('s', 'held', '{"card": "other"}');

BEGIN READ ONLY;
SELECT function, left(try_with(g), 5) FROM good g;
ROLLBACK;

-- With no grant; with a grant on another scope; with one on this scope.
CREATE ROLE regress_claimant;
GRANT SELECT ON good TO regress_claimant;
CREATE VIEW denied AS SELECT string_agg(function, ' ') FROM good g WHERE try_with(g) LIKE '42501%';
GRANT SELECT ON denied TO regress_claimant;
SET ROLE regress_claimant;
TABLE denied;
RESET ROLE;
SELECT outbox.grant_access('regress_claimant', 'claim', 't*');
SET ROLE regress_claimant;
TABLE denied;
RESET ROLE;
SELECT outbox.grant_access('regress_claimant', 'claim', 's');
SET ROLE regress_claimant;
TABLE denied;
RESET ROLE;

-- The extension's own scopes are out of reach of "*".
SELECT outbox.grant_access('regress_claimant', 'claim');
SET ROLE regress_claimant;
SELECT try($$receive('outbox.import', 'k', '{}')$$);
RESET ROLE;
DROP OWNED BY regress_claimant;
DROP ROLE regress_claimant;

-- A handler needs EXECUTE.
CREATE ROLE regress_claim_caller;
CREATE FUNCTION private_handler(jsonb) RETURNS jsonb LANGUAGE sql RETURN $1;
REVOKE EXECUTE ON FUNCTION private_handler FROM PUBLIC;
SELECT outbox.grant_access('regress_claim_caller', 'claim');
SET ROLE regress_claim_caller;
SELECT outbox.once('private', 'k', '1', 'private_handler');
RESET ROLE;
DROP ROLE regress_claim_caller;
