-- Retention, purging and the horizon.  A retention of a microsecond has ended by the next statement.
\pset null '(null)'
\set VERBOSITY sqlstate
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
CREATE VIEW kept AS SELECT scope, count(*) FROM outbox.idempotency_key GROUP BY scope ORDER BY scope;

\set ECHO none
\i sql/wait_for.psql

SELECT * FROM outbox.retentions;
SELECT outbox.set_retention('brief', '1 microsecond'), outbox.set_retention('month', '30 days'),
	outbox.set_retention('month', '1 month');
SELECT count(*) FROM unnest('{brief,month,week}'::text[]) scope, generate_series(1, 2500) i
WHERE outbox.receive(scope, i::text, '{}');

-- Until it is purged, an expired key still answers.  An open claim never goes, nor a key dated ahead.
SELECT outbox.receive('brief', '1', '{}') AS is_new;
SELECT is_new FROM outbox.claim('brief', 'leased', '{}', lease => '1 microsecond');
SELECT outbox.receive('brief', 'ahead', '{}', now() + interval '50 minutes');
CALL outbox.maintain();
TABLE kept;
SELECT outbox.receive('brief', '1', '"undated, so new"') AS is_new;

-- Each scope's keys go when their own retention ends, and not before.
CALL wait_for('6 days 23 hours');
CALL outbox.maintain();
TABLE kept;
CALL wait_for('8 hours');
CALL outbox.maintain();
TABLE kept;
SELECT key, attempt FROM outbox.open_claims;
SELECT outbox.forget('brief', 'leased', 'done with it');

-- With nothing due, maintenance leaves the sweep's row alone.
SELECT outbox.reset_retention('brief');
CALL outbox.maintain();
SELECT written AS before FROM key_sweep \gset
CALL outbox.maintain();
SELECT written = :'before' AS untouched FROM key_sweep;

-- A shorter retention applies to the keys that exist, in a table of several batches.
SELECT count(*) FROM generate_series(1, 20000) i WHERE outbox.receive('week', i::text, '{}');
SELECT outbox.set_retention('*', '1 microsecond');
CALL outbox.maintain();
TABLE kept;
SELECT outbox.reset_retention('month'), outbox.reset_retention('never set');
CALL outbox.maintain();
TABLE kept;
SELECT outbox.reset_retention('*');

-- Also after a restore, which leaves out where the sweep stood.
SELECT outbox.receive('restored', 'k', '{}'), outbox.set_retention('restored', '1 microsecond');
CALL forget_sweep();
CALL outbox.maintain();
TABLE kept;

-- A longer retention applies to the keys that exist too.
SELECT outbox.set_retention(scope, '1 microsecond') FROM unnest('{hours,days}'::text[]) scope;
CREATE FUNCTION large(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT jsonb_agg(md5(i::text)) FROM generate_series(1, 1000) i';
SELECT jsonb_array_length(outbox.once(scope, 'k', '{}', 'large')) FROM unnest('{hours,days}'::text[]) scope;
SELECT outbox.set_retention('hours', '2 hours'), outbox.set_retention('days', '2 days');
CALL outbox.maintain();
VACUUM outbox.idempotency_key;
SELECT scope, expires_at - created_at AS keep, result = large('{}') AS same
FROM unnest('{hours,days}'::text[]) scope, outbox.lookup(scope, 'k');
CALL wait_for('3 hours');
CALL outbox.maintain();
TABLE kept;
CALL wait_for('2 days');
CALL outbox.maintain();
TABLE kept;

-- The horizon is the latest issued_at that was purged, and it never falls.
SELECT outbox.set_retention('dated', '1 microsecond');
SELECT outbox.receive('dated', key, '{}', issued_at::timestamptz)
FROM (VALUES ('a', '2024-01-02'), ('b', '2024-01-03'), ('c', '2024-01-01'), ('undated', NULL)) v (key, issued_at);
SELECT attempt FROM outbox.claim('dated', 'leased', '{}', issued_at => '2023-01-01', lease => '1 microsecond');
CALL outbox.maintain();
SELECT outbox.receive('dated', 'b', '{}', '2024-01-03');
SELECT is_new FROM outbox.claim('dated', 'never seen', '{}', issued_at => '2024-01-01');
SELECT outbox.receive('dated', 'later', '{}', '2024-01-03 00:00:00.000001') AS later,
	outbox.receive('dated', 'leased', '{}', '2023-01-01') AS known,
	outbox.receive('elsewhere', 'b', '{}', '2024-01-03') AS other_scope;
SELECT outbox.forget('dated', 'later', 'this does not move the horizon');
CALL outbox.maintain();
SELECT * FROM outbox.retentions WHERE scope = 'dated';

-- A longer retention does not bring back what was purged.
SELECT outbox.set_retention('dated', '100 years');
SELECT outbox.receive('dated', 'b', '{}', '2024-01-03');

-- The sweep raises the horizon too.
SELECT outbox.set_retention('elsewhere', '1 microsecond');
CALL outbox.maintain();
SELECT outbox.receive('elsewhere', 'b', '{}', '2024-01-03');

-- A retention too long to add to a date.
SELECT outbox.set_retention('forever', '178000000 years'), outbox.receive('forever', 'k', '{}');
SELECT expires_at > now() + interval '9000 years' AS far_off FROM outbox.lookup('forever', 'k');

-- A scope is never a pattern.
\set VERBOSITY default
SELECT outbox.set_retention('payments.*', '90 days');

-- Each of many scopes has its own.
SELECT count(outbox.set_retention('scope-' || i, i * interval '1 hour')) FROM generate_series(1, 40) i;
SELECT count(outbox.receive('scope-' || i, 'k', '1')) FROM generate_series(1, 40) i;
SELECT count(*) FROM generate_series(1, 40) i, outbox.lookup('scope-' || i, 'k') WHERE expires_at - created_at = i * interval '1 hour';
