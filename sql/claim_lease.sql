-- Leased claims.  A lease of a microsecond has ended by the next statement.
\pset null '(null)'
\set VERBOSITY terse
CREATE VIEW held AS
SELECT key, params, attempt, lease_until > clock_timestamp() AS live, abandoned FROM outbox.open_claims ORDER BY key;

-- It commits unfinished, and keeps repeats out.
SELECT is_new, result, attempt, expires_at AS until FROM outbox.claim('card', 'a', '{"amount": 30}', lease => '1 hour') \gset
SELECT :'is_new' AS is_new, :attempt AS attempt, state, expires_at = :'until' AS same_end,
	expires_at - created_at BETWEEN '1 hour' AND '61 minutes' AS for_an_hour
FROM outbox.lookup('card', 'a');
TABLE held;
\set VERBOSITY sqlstate
SELECT is_new FROM outbox.claim('card', 'a', '{"amount": 30}', lease => '1 hour');
SELECT is_new FROM outbox.claim('card', 'a', '{"amount": 30}');
SELECT outbox.receive('card', 'a', '{"amount": 30}');
SELECT is_new FROM outbox.claim('card', 'a', '{"amount": 31}', lease => '1 hour');
SELECT outbox.complete('card', 'a', '"no attempt"');
SELECT outbox.complete('card', 'a', '"not yet given out"', 2);
SELECT outbox.extend_claim('card', 'a', 1, '2 hours') - :'until' BETWEEN '1 hour' AND '61 minutes' AS extended;

-- Once it lapses the next caller takes over, and the earlier holder is refused.
SELECT outbox.extend_claim('card', 'a', 1, '1 microsecond') IS NOT NULL AS shortened;
SELECT state FROM outbox.lookup('card', 'a');
SELECT is_new FROM outbox.claim('card', 'a', '{"amount": 31}', lease => '1 hour');
SELECT is_new, attempt FROM outbox.claim('card', 'a', '{"amount": 30}', lease => '1 hour');
SELECT outbox.complete('card', 'a', '"first"', 1);
SELECT outbox.extend_claim('card', 'a', 1, '1 hour');
SELECT outbox.abandon('card', 'a', 1);

-- Abandoning ends the lease at once; the params stay bound.
SELECT outbox.abandon('card', 'a', 2), outbox.abandon('card', 'a', 2);
TABLE held;
SELECT state FROM outbox.lookup('card', 'a');
SELECT outbox.complete('card', 'a', '"second"', 2);
SELECT outbox.extend_claim('card', 'a', 2, '1 hour');
SELECT is_new FROM outbox.claim('card', 'a', '{"amount": 31}', lease => '1 hour');
SELECT is_new, attempt FROM outbox.claim('card', 'a', '{"amount": 30}', lease => '1 hour');

-- The first completion stands.
SELECT outbox.complete('card', 'a', '"third"', 3);
SELECT outbox.complete('card', 'a', '"changed"', 3), outbox.abandon('card', 'a', 3);
SELECT outbox.complete('card', 'a', '"first"', 1);
SELECT outbox.extend_claim('card', 'a', 3, '1 hour');
SELECT is_new, result, attempt FROM outbox.claim('card', 'a', '{"amount": 30}', lease => '1 hour');
SELECT state, created_at < :'until'::timestamptz - interval '1 hour' + interval '1 microsecond' AS created_at_first_claim
FROM outbox.lookup('card', 'a');
TABLE held;

-- A holder that is late, but was not replaced, may still extend and complete.
SELECT count(*) FROM unnest('{late,slow,local,event}'::text[]) key, outbox.claim('card', key, '{}', lease => '1 microsecond');
SELECT outbox.complete('card', 'late', '1', 1), outbox.extend_claim('card', 'slow', 1, '1 hour') > now() AS extended;

-- A caller without a lease takes over within its own transaction.
SELECT is_new, attempt FROM outbox.claim('card', 'local', '{}');
BEGIN;
SELECT is_new, attempt FROM outbox.claim('card', 'local', '{}');
SAVEPOINT s;
SELECT outbox.complete('card', 'local', '"old holder"', 1);
ROLLBACK TO s;
SELECT outbox.abandon('card', 'local', 2);
ROLLBACK TO s;
SELECT outbox.complete('card', 'local', '"here"');
COMMIT;
SELECT outbox.receive('card', 'event', '{}');
SELECT outbox.receive('card', 'event', '{}');
SELECT key, c.result, c.attempt FROM unnest('{late,local,event}'::text[]) key, outbox.claim('card', key, '{}') c;

-- Unknown keys.
SELECT outbox.extend_claim('card', 'unknown', 1, '1 hour');
SELECT outbox.abandon('card', 'unknown', 1);
SELECT outbox.complete('card', 'unknown', '1', 1);

-- Toasted params survive an extension and a takeover.
SELECT jsonb_agg(md5(i::text)) AS large FROM generate_series(1, 1000) i \gset
SELECT attempt FROM outbox.claim('card', 'large', :'large', lease => '1 hour');
SELECT outbox.extend_claim('card', 'large', 1, '1 microsecond') IS NOT NULL AS shortened;
SELECT attempt FROM outbox.claim('card', 'large', :'large', lease => '1 hour');
VACUUM outbox.idempotency_key;
SELECT params = :'large' AS same FROM outbox.open_claims WHERE key = 'large';
SELECT outbox.forget('card', 'large', 'the provider never got it');

-- health reports a claim that nobody came back for.
SELECT ok, detail FROM outbox.health WHERE name = 'lapsed_claims';
UPDATE outbox.idempotency_key SET lease_until = now() - interval '2 hours' WHERE key = 'slow';
SELECT ok, detail FROM outbox.health WHERE name = 'lapsed_claims';
