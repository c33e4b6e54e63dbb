-- Sagas whose steps are commands, answered with saga_reply.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY sqlstate
CREATE VIEW sent AS SELECT position, topic, type, payload, payload ->> 'key' AS saga FROM outbox.events WHERE payload ? 'saga_id';
CREATE FUNCTION answer(saga text, topic text, ok boolean, result jsonb = NULL) RETURNS boolean LANGUAGE sql AS $$
	SELECT outbox.saga_reply((SELECT payload ->> 'command_id' FROM sent WHERE saga = $1 AND topic = $2 LIMIT 1), ok, result) $$;
CREATE FUNCTION id(saga text) RETURNS uuid LANGUAGE sql AS $$ SELECT id FROM outbox.sagas WHERE key = saga $$;
CREATE FUNCTION report(saga text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT concat_ws(' | ', state, step, results, error) FROM outbox.saga_status(id(saga))
	UNION ALL SELECT string_agg(concat_ws(' ', name, state, attempts), ', ' ORDER BY position) FROM outbox.saga_steps WHERE saga_id = id(saga)
	UNION ALL SELECT 'sent: ' || string_agg(topic, ' ' ORDER BY position) FROM sent WHERE saga = $1 $$;

-- Lets the current command time out.
CREATE PROCEDURE time_out(saga text) LANGUAGE plpgsql AS $$
BEGIN
	UPDATE outbox.saga_timer SET due_at = now() WHERE saga_id = id(saga);
	CALL outbox.maintain();
END $$;

SELECT outbox.define_saga('order', '[
	{"name": "stock", "action": {"topic": "reserve"}, "compensation": {"topic": "release"}, "attempts": 2, "timeout": "1h"},
	{"name": "mail", "action": {"topic": "mail"}, "attempts": 1, "timeout": "1h"},
	{"name": "pay", "action": {"topic": "charge"}, "compensation": {"topic": "refund"}, "attempts": 1, "timeout": "1h", "pivot": true},
	{"name": "ship", "action": {"topic": "ship"}, "compensation": {"topic": "unship"}, "attempts": 2, "timeout": "1h"}]');
SELECT count(outbox.start_saga('order', key, '{"amount": 30}'))
FROM unnest('{plain,declined,silent,unmailed,unpaid,unshipped,cancelled,patient}'::text[]) key;

-- Each reply sends the next command in its own transaction, and counts once.
SELECT answer('plain', 'reserve', true, '{"shelf": 7}'), answer('plain', 'reserve', true), answer('plain', 'reserve', false);
BEGIN;
SELECT answer('plain', 'mail', false);
ROLLBACK;
SELECT answer('plain', 'mail', true), answer('plain', 'charge', true, '"receipt"');
SELECT outbox.cancel_saga(id('plain'), 'past the pivot');
SELECT answer('plain', 'ship', true), answer('plain', 'ship', true);
SELECT report('plain');
SELECT type, payload - '{command_id,saga_id,step_id,issued_at}'::text[], payload ->> 'command_id' ~ '^[0-9a-f]{32}$',
	(payload ->> 'saga_id')::uuid = id('plain')
FROM sent WHERE saga = 'plain' ORDER BY position;

-- A definite failure.  The compensation has its own command_id, and its action's step_id, date and result.
SELECT answer('declined', 'reserve', true, '7'), answer('declined', 'mail', true), answer('declined', 'charge', false, '{"why": "funds"}');
SELECT report('declined');
SELECT count(DISTINCT payload -> 'command_id'), count(DISTINCT payload -> 'step_id'), count(DISTINCT payload -> 'issued_at'),
	max(payload ->> 'results') FILTER (WHERE type = 'compensation')
FROM sent WHERE saga = 'declined' AND topic IN ('reserve', 'release');

-- A failed compensation is sent again; a repeat of that failure costs nothing.
SELECT answer('declined', 'release', false), answer('declined', 'release', false);
CALL outbox.maintain();
SELECT answer('declined', 'release', false, '"locked"'), answer('declined', 'release', false);
SELECT report('declined');
SELECT outbox.resume_saga(id('declined'), 'fail', 'it did not work');
SELECT outbox.resume_saga(id('declined'), 'skip', 'released by hand');
SELECT report('declined');

-- A timeout sends the very same command again.  Then the step is compensated, and its reply comes too late.
CALL time_out('silent');
CALL time_out('silent');
SELECT count(*), count(DISTINCT payload) FROM sent WHERE saga = 'silent' AND topic = 'reserve';
SELECT answer('silent', 'reserve', true);
SELECT report('silent');
CALL time_out('silent');
CALL time_out('silent');
SELECT report('silent');
SELECT outbox.resume_saga(id('silent'), 'retry', 'it is back'), answer('silent', 'release', true);
SELECT report('silent');

-- An unknown outcome that cannot be compensated is for an operator: with no compensation, at the pivot, and past it.
SELECT answer('unmailed', 'reserve', true);
CALL time_out('unmailed');
SELECT report('unmailed');
SELECT outbox.resume_saga(id('unmailed'), 'skip', 'it was sent');
SELECT report('unmailed');

SELECT answer('unpaid', 'reserve', true), answer('unpaid', 'mail', true);
SELECT outbox.cancel_saga(id('unpaid'), 'the pivot was sent');
CALL time_out('unpaid');
SELECT report('unpaid');
SELECT outbox.resume_saga(id('unpaid'), 'fail', 'the bank has no such charge'), answer('unpaid', 'release', true);
SELECT report('unpaid');

SELECT answer('unshipped', 'reserve', true), answer('unshipped', 'mail', true), answer('unshipped', 'charge', true), answer('unshipped', 'ship', false);
CALL outbox.maintain();
CALL time_out('unshipped');
SELECT report('unshipped');

-- Cancelling compensates the command that is out, or else waits for its answer.
SELECT outbox.cancel_saga(id('cancelled'), 'by the buyer'), answer('cancelled', 'reserve', true), answer('cancelled', 'release', true);
SELECT report('cancelled');
SELECT answer('patient', 'reserve', true), outbox.cancel_saga(id('patient'), 'by the buyer');
SELECT report('patient');
SELECT answer('patient', 'mail', true), answer('patient', 'release', true);
SELECT report('patient');

-- Timers run by the clock.
SELECT outbox.define_saga('hasty', '[{"name": "only", "action": {"topic": "void"}, "attempts": 3, "timeout": "1ms"}]');
SELECT outbox.start_saga('hasty', 'hasty', '{}') IS NOT NULL;
DO $$ BEGIN WHILE (SELECT state FROM outbox.sagas WHERE key = 'hasty') = 'running' LOOP CALL outbox.maintain(); END LOOP; END $$;
SELECT report('hasty');

-- A monitor sees no input, result, refusal or command_id.
CREATE ROLE regress_saga_monitor;
SELECT outbox.grant_access('regress_saga_monitor', 'monitor');
SELECT string_agg(DISTINCT payload ->> 'command_id', '|') AS command_ids FROM sent \gset
SET ROLE regress_saga_monitor;
SELECT state, error, input FROM outbox.sagas WHERE key = 'declined';
SELECT name, state, result, error FROM outbox.saga_steps WHERE saga_id = id('declined') ORDER BY position;
SELECT count(*) > 0, count(*) FILTER (WHERE shown ~ :'command_ids') FROM (
	SELECT v::text FROM outbox.sagas v UNION ALL SELECT v::text FROM outbox.saga_steps v
	UNION ALL SELECT v::text FROM outbox.events v UNION ALL SELECT v::text FROM outbox.interventions v) AS views (shown);
RESET ROLE;
DROP ROLE regress_saga_monitor;
