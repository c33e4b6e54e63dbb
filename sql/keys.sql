-- The keys view, and erasing what a key holds.
\pset format unaligned
\pset null '(null)'
\set VERBOSITY sqlstate
CREATE FUNCTION echo(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT $1';
CREATE VIEW shown AS
SELECT scope, key, state, result, date_trunc('hour', expires_at - created_at + interval '1 minute') AS kept FROM outbox.keys ORDER BY 1, 2;

SELECT outbox.once('pay', 'done', '"secret"', 'echo');
SELECT attempt FROM outbox.claim('pay', 'open', '"secret"', lease => '2h');
SELECT attempt FROM outbox.claim('pay', 'lapsed', '"secret"', lease => '1h');
SELECT outbox.abandon('pay', 'lapsed', 1), outbox.set_retention('brief', '3h'), outbox.receive('brief', 'seen', '{}');
TABLE shown;
SELECT bool_and((k.state, k.created_at, k.expires_at) = (l.state, l.created_at, l.expires_at)) AS as_lookup_says
FROM outbox.keys k, outbox.lookup(k.scope, k.key) l;

CREATE ROLE regress_watcher;
SELECT outbox.grant_access('regress_watcher', 'monitor');
SET ROLE regress_watcher;
SELECT count(*) AS keys, count(result) AS results FROM outbox.keys;
RESET ROLE;
DROP ROLE regress_watcher;

-- The key still counts as used, and its params are still bound to it.
SELECT key, outbox.erase_result('pay', key, 'asked to') FROM unnest('{done,open,lapsed,unknown,done}'::text[]) key;
SELECT count(*) AS traces FROM outbox.idempotency_key k WHERE k::text ~ 'secret';
SELECT is_new, result FROM outbox.claim('pay', 'done', '"secret"');
SELECT is_new, result FROM outbox.claim('pay', 'done', '"other"');
SELECT outbox.complete('pay', 'open', '1', 1);
SELECT action, target, reason, detail FROM outbox.interventions ORDER BY at LIMIT 1;

SELECT outbox.erase_result('pay', 'done', ' ');
SELECT outbox.erase_result('pay', NULL, 'why');
BEGIN;
SELECT is_new FROM outbox.claim('pay', 'mine', '{}');
SELECT outbox.erase_result('pay', 'mine', 'why');
ROLLBACK;

-- A late retry of once is refused if it is dated.
SELECT outbox.once('dated', 'k', '1', 'echo', issued_at => '2020-01-01'), outbox.set_retention('dated', '1 microsecond');
CALL outbox.maintain();
SELECT outbox.once('dated', 'k', '1', 'echo', issued_at => '2020-01-01');
