-- Versions of a saga, and the definitions that are refused.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
SET IntervalStyle = postgres;
CREATE FUNCTION step(jsonb) RETURNS jsonb LANGUAGE sql RETURN $1;

-- The same steps again, however they are written, keep their version.
SELECT outbox.define_saga('order', '[{"name": "a", "action": {"function": "step"}}]');
SELECT outbox.define_saga('order', '[{"name": "a", "action": {"function": "public.step"}, "compensation": null,
	"timeout": "0.5 minutes", "attempts": 5.0, "pivot": false}]');
SELECT outbox.start_saga('order', 'old', '{}') IS NOT NULL;
SELECT outbox.define_saga('order', '[{"name": "b", "action": {"function": "step"}},
	{"name": "c", "action": {"topic": "t"}, "compensation": {"topic": "u"}, "timeout": "1h", "attempts": 2, "pivot": true}]');
SELECT outbox.start_saga('order', 'new', '{}') IS NOT NULL;
SELECT name, version, position, step, action_topic, action_function, compensation_topic, timeout, attempts, pivot
FROM outbox.saga_definitions ORDER BY 1, 2, 3;

-- A running saga keeps its own.
CALL outbox.maintain();
SELECT key, version, s.state, t.name, t.state FROM outbox.sagas s JOIN outbox.saga_steps t ON saga_id = id ORDER BY version, position;

CREATE FUNCTION refusal(steps jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN outbox.define_saga('bad', steps);
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
CREATE FUNCTION returns_text(jsonb) RETURNS text LANGUAGE sql RETURN '';
CREATE FUNCTION returns_set(jsonb) RETURNS SETOF jsonb LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION pg_temp.passing(jsonb) RETURNS jsonb LANGUAGE sql RETURN $1;

SELECT refusal(steps) FROM unnest(ARRAY[NULL, 'null', '1', '{}', '[]', '[1]', '[[]]', '[{}]', '[{"name": "a"}]']::jsonb[]) steps;
SELECT refusal(jsonb_agg(jsonb_build_object('name', i::text, 'action', '{"topic": "t"}'::jsonb))) FROM generate_series(1, 1001) i;

-- Each of these spoils the second step.
SELECT refusal(jsonb_build_array('{"name": "a", "action": {"topic": "t"}}'::jsonb, '{"name": "b", "action": {"topic": "t"}}' || change))
FROM unnest(ARRAY[
	'{"name": "a"}', '{"name": ""}', '{"name": 1}', '{"name": null}', jsonb_build_object('name', repeat('x', 256)),
	'{"compensate": {"topic": "t"}}', '{"Timeout": null}',
	'{"action": "t"}', '{"action": {}}', '{"action": {"topik": "t"}}', '{"action": {"topic": "t", "function": "step"}}',
	'{"action": {"topic": ""}}', '{"action": {"topic": 1}}', '{"action": {"topic": "outbox.replies.saga"}}',
	'{"action": {"function": "missing"}}', '{"compensation": {"function": "nowhere.step"}}',
	'{"action": {"function": "step(jsonb); --"}}', '{"action": {"function": "returns_text"}}',
	'{"action": {"function": "returns_set"}}', '{"action": {"function": "pg_temp.passing"}}',
	'{"timeout": 30}', '{"timeout": "soon"}', '{"timeout": "0s"}', '{"timeout": "-1s"}',
	'{"attempts": 0}', '{"attempts": 1.5}', '{"attempts": "3"}', '{"attempts": 1e12}', '{"pivot": "true"}']::jsonb[]) change;

-- And each of these is the second element.
SELECT refusal(jsonb_build_array('{"name": "a", "await": "yes"}'::jsonb, element))
FROM unnest(ARRAY[
	'{"parallel": []}', '{"parallel": {}}', '{"parallel": "b"}', '{"parallel": [1]}',
	'{"parallel": [{"name": "b", "sleep": "1s"}], "name": "group"}',
	'{"parallel": [{"name": "b", "sleep": "1s"}, {"parallel": [{"name": "c", "sleep": "1s"}]}]}',
	'{"parallel": [{"name": "b", "action": {"topic": "t"}, "pivot": true}]}',
	'{"parallel": [{"name": "a", "sleep": "1s"}]}', '{"parallel": [{"name": "b", "action": {"function": "missing"}}]}',
	'{"name": "b", "sleep": "1s", "action": {"topic": "t"}}', '{"name": "b", "sleep": "1s", "await": "no"}',
	'{"name": "b", "sleep": "1s", "timeout": "2s"}', '{"name": "b", "sleep": "1s", "pivot": true}',
	'{"name": "b", "sleep": "a while"}', '{"name": "b", "sleep": "-1h"}', '{"name": "b", "sleep": 5}',
	'{"name": "b", "await": "yes"}', '{"name": "b", "await": ""}', '{"name": "b", "await": "no", "timeout": "0"}',
	'{"name": "b", "await": "no", "action": {"topic": "t"}}', '{"name": "b", "await": "no", "attempts": 2}',
	'{"name": "b", "await": "no", "compensation": {"topic": "t"}}']::jsonb[]) element;
SELECT count(*) FROM outbox.saga_definitions WHERE name = 'bad';

-- A version that was rolled back is forgotten.
BEGIN;
SELECT outbox.define_saga('redone', '[{"name": "first try", "await": "yes"}]'), outbox.start_saga('redone', 'k', '{}') IS NOT NULL;
ROLLBACK;
SELECT outbox.define_saga('redone', '[{"name": "second try", "await": "no"}]'), outbox.start_saga('redone', 'k', '{}') IS NOT NULL;
SELECT outbox.signal_saga('redone', 'k', 'no');

-- The other functions' arguments.
\set VERBOSITY sqlstate
\set nobody '00000000-0000-0000-0000-000000000000'
SELECT outbox.define_saga('', '[{"name": "a", "action": {"topic": "t"}}]');
SELECT outbox.start_saga('missing', 'k', '{}');
SELECT outbox.start_saga('order', '', '{}');
SELECT outbox.start_saga('order', repeat('k', 1025), '{}');
SELECT outbox.start_saga('order', 'k', NULL);
SELECT outbox.saga_reply(NULL, true);
SELECT outbox.saga_reply('', true);
SELECT outbox.saga_reply('unknown', NULL);
SELECT outbox.saga_reply('unknown', true);
SELECT outbox.cancel_saga(:'nobody', ' ');
SELECT outbox.cancel_saga(:'nobody', 'why');
SELECT outbox.resume_saga(:'nobody', 'ignore', 'why');
SELECT outbox.resume_saga(:'nobody', 'retry', NULL);
SELECT outbox.resume_saga(:'nobody', 'retry', 'why');
SELECT * FROM outbox.saga_status(NULL);
SELECT count(*) FROM outbox.saga_status(:'nobody');
SET default_transaction_read_only = on;
SELECT outbox.define_saga('order', '[{"name": "a", "action": {"topic": "t"}}]');
SELECT outbox.start_saga('order', 'k', '{}');
SELECT outbox.saga_reply('unknown', true);
SELECT outbox.cancel_saga(:'nobody', 'why');
SELECT outbox.resume_saga(:'nobody', 'retry', 'why');
SELECT status.state FROM outbox.sagas, outbox.saga_status(id) status WHERE key = 'old';
