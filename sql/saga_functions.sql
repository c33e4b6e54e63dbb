-- Sagas whose steps are functions.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY terse
CREATE TABLE account (balance int);
INSERT INTO account VALUES (100);
CREATE TABLE calls (id serial, command jsonb);
CREATE SEQUENCE tries;

CREATE FUNCTION charge(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
	UPDATE account SET balance = balance - (command #> '{input,amount}')::int RETURNING command #> '{input,amount}' $$;
CREATE FUNCTION refund(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
	UPDATE account SET balance = balance + (command #> '{results,charge}')::int RETURNING NULL::jsonb $$;

-- The input may give, under "STEP PHASE", a SQLSTATE to raise, and under "times" how often.
CREATE FUNCTION work(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	code text := command -> 'input' ->> concat(command ->> 'step', ' ', command ->> 'phase');
BEGIN
	INSERT INTO calls (command) VALUES (command);
	IF code IS NOT NULL AND nextval('tries') <= coalesce((command #> '{input,times}')::int, 1000) THEN
		RAISE 'as ordered' USING ERRCODE = code;
	END IF;
	RETURN to_jsonb(upper(command ->> 'step'));
END $$;

CREATE PROCEDURE settle() LANGUAGE plpgsql AS $$
BEGIN
	WHILE EXISTS (SELECT FROM outbox.sagas WHERE state IN ('running', 'compensating')) LOOP
		CALL outbox.maintain('10ms');
	END LOOP;
END $$;
CREATE FUNCTION report(saga uuid) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT setval('tries', 1, false);
	WITH called AS (DELETE FROM calls RETURNING *)
	SELECT concat_ws(' | ', state, step, results, error) FROM outbox.saga_status(saga)
	UNION ALL SELECT string_agg(concat_ws(' ', name, state, attempts), ', ' ORDER BY position) FROM outbox.saga_steps WHERE saga_id = saga
	UNION ALL SELECT 'calls: ' || string_agg(concat_ws(' ', command ->> 'step', command ->> 'phase', command -> 'results'), ', ' ORDER BY id) FROM called $$;

SELECT outbox.define_saga('trip', '[
	{"name": "a", "action": {"function": "work"}, "compensation": {"function": "work"}, "attempts": 2},
	{"name": "b", "action": {"function": "work"}},
	{"name": "c", "action": {"function": "work"}, "compensation": {"function": "work"}, "attempts": 2},
	{"name": "pivot", "action": {"function": "work"}, "pivot": true},
	{"name": "e", "action": {"function": "work"}, "attempts": 2}]');

-- One round runs every step.
SELECT outbox.start_saga('trip', 'plain', '{"n": 30}') AS id \gset
SELECT report(:'id');
CALL outbox.maintain();
SELECT report(:'id');

-- A start is idempotent, and rolls back with its caller.
SELECT outbox.start_saga('trip', 'plain', '{"n": 30.0}') = :'id';
SELECT outbox.start_saga('trip', 'plain', '{"n": 31}');
\echo :SQLSTATE
BEGIN;
SELECT count(DISTINCT outbox.start_saga('trip', 'undone', '{}')) FROM generate_series(1, 2);
ROLLBACK;
SELECT key FROM outbox.sagas;

-- An error is a definite failure: its work is rolled back, and the earlier steps are undone, last first.
SELECT outbox.start_saga('trip', 'failing', '{"pivot action": "23514"}') AS id \gset
CALL outbox.maintain();
SELECT report(:'id');

-- A transient error is tried again, until the attempts run out.
SELECT outbox.start_saga('trip', 'transient', '{"c action": "40001", "times": 1}') AS id \gset
CALL settle();
SELECT report(:'id');
SELECT count(outbox.start_saga('trip', code, jsonb_build_object('a action', code))) FROM unnest('{40001,40P01,55P03,53200,22012}'::text[]) code;
CALL settle();
SELECT key, s.state, attempts FROM outbox.sagas s JOIN outbox.saga_steps t ON saga_id = id AND position = 1 WHERE input ? 'a action' ORDER BY key;
SELECT setval('tries', 1, false);

-- A compensation that keeps failing leaves the saga stuck.
SELECT outbox.start_saga('trip', 'stuck', '{"pivot action": "23514", "c compensation": "23514", "times": 3}') AS id \gset
CALL settle();
SELECT ok, replace(detail, :'id', 'ID') FROM outbox.health WHERE name = 'stuck_sagas';
SELECT * FROM outbox.saga_status(:'id');
SELECT outbox.resume_saga(:'id', 'retry', 'repaired');
CALL settle();
SELECT report(:'id');
SELECT ok, detail FROM outbox.health WHERE name = 'stuck_sagas';

-- After the pivot any error is tried again, and nothing is undone.
SELECT outbox.start_saga('trip', 'forward', '{"e action": "23514"}') AS id \gset
CALL settle();
SELECT report(:'id');
\set VERBOSITY sqlstate
SELECT outbox.resume_saga(:'id', 'fail', 'no way');
SELECT outbox.cancel_saga(:'id', 'no way');
SELECT outbox.resume_saga(:'id', 'skip', 'done by hand');
SELECT outbox.resume_saga(:'id', 'skip', 'done by hand');
SELECT outbox.cancel_saga(:'id', 'too late');
SELECT report(:'id');
SELECT action, reason, detail FROM outbox.interventions ORDER BY at;

-- Cancelled before its first function ran.
SELECT outbox.start_saga('trip', 'cancelled', '{}') AS id \gset
SELECT outbox.cancel_saga(:'id', 'changed my mind');
SELECT outbox.cancel_saga(:'id', 'again');
CALL outbox.maintain();
SELECT report(:'id');

-- A compensation is a new action: the deposit made meanwhile stands.
SELECT outbox.define_saga('order', '[
	{"name": "charge", "action": {"function": "charge"}, "compensation": {"function": "refund"}},
	{"name": "ship", "action": {"topic": "shipping"}}]');
SELECT outbox.start_saga('order', 'o-1', '{"amount": 30}') AS id \gset
CALL outbox.maintain();
TABLE account;
UPDATE account SET balance = balance + 20;
SELECT outbox.saga_reply(payload ->> 'command_id', false, '"no stock"') FROM outbox.events;
CALL outbox.maintain();
SELECT outbox.saga_reply(payload ->> 'command_id', false, '"no stock"') FROM outbox.events;
CALL outbox.maintain();
TABLE account;
SELECT * FROM outbox.saga_status(:'id');

-- Whatever a function does wrong fails its own saga, and no other.
CREATE FUNCTION unfinished(jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT result FROM outbox.claim('s', 'k', '{}') $$;
CREATE FUNCTION oversized(jsonb) RETURNS jsonb LANGUAGE sql RETURN to_jsonb(repeat('x', 20000));
CREATE FUNCTION suicidal(jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT NULL::jsonb FROM outbox.cancel_saga(($1 ->> 'saga_id')::uuid, 'x') $$;
CREATE FUNCTION dropped(jsonb) RETURNS jsonb LANGUAGE sql RETURN $1;
CREATE FUNCTION parent(jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT to_jsonb(outbox.start_saga('trip', 'odd child', '{}')) $$;
SELECT count(outbox.define_saga(f, format('[{"name": "only", "action": {"function": "%s"}}]', f)::jsonb)), count(outbox.start_saga(f, 'odd ' || f, '{}'))
FROM unnest('{unfinished,oversized,suicidal,dropped,parent}'::text[]) f;
DROP FUNCTION dropped;
SET outbox.max_payload = '10kB';
CALL settle();
RESET outbox.max_payload;
SELECT key, state, error FROM outbox.sagas WHERE key LIKE 'odd %' ORDER BY key;

-- Only finished sagas are purged, each name after its own retention.  Their keys are then new.
SELECT outbox.start_saga('trip', 'stays stuck', '{"e action": "23514"}') IS NOT NULL;
CALL settle();
SELECT id FROM outbox.sagas WHERE key = 'plain' \gset
SELECT outbox.set_retention('outbox.saga.trip', '1 microsecond');
SELECT count(outbox.start_saga('trip', 'many ' || i, '{}')), count(outbox.cancel_saga(outbox.start_saga('trip', 'many ' || i, '{}'), 'x'))
FROM generate_series(1, 1200) i;
CALL outbox.maintain();
SELECT name, state FROM outbox.sagas WHERE name IN ('trip', 'order') ORDER BY name;
SELECT count(*) FROM outbox.saga_step WHERE saga_id NOT IN (SELECT id FROM outbox.sagas);
SELECT count(*) FROM outbox.saga_log WHERE saga_id NOT IN (SELECT id FROM outbox.sagas);
SELECT count(*) FROM outbox.saga_timer;
SELECT outbox.start_saga('trip', 'plain', '{"n": 31}') <> :'id';
