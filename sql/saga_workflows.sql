-- Parallel groups, sleeps, awaits, late replies and the history.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY terse
CREATE VIEW sent AS
SELECT position, topic, payload, payload ->> 'key' AS saga FROM outbox.events WHERE payload ? 'saga_id';
CREATE FUNCTION answer(saga text, topic text, ok boolean = true, result jsonb = NULL) RETURNS boolean LANGUAGE sql AS $$
	SELECT outbox.saga_reply((SELECT payload ->> 'command_id' FROM sent WHERE saga = $1 AND topic = $2 LIMIT 1), ok, result) $$;
CREATE FUNCTION id(saga text) RETURNS uuid LANGUAGE sql AS $$ SELECT id FROM outbox.sagas WHERE key = saga $$;
CREATE FUNCTION report(saga text) RETURNS text LANGUAGE sql AS $$
	SELECT concat_ws(' | ', state, step, error,
		(SELECT string_agg(name || ' ' || state, ', ' ORDER BY position) FROM outbox.saga_steps WHERE saga_id = id(saga)),
		(SELECT string_agg(topic, ' ' ORDER BY position) FROM sent WHERE saga = $1))
	FROM outbox.saga_status(id(saga)) $$;
CREATE FUNCTION history(saga text) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT concat_ws(' ', event, step, phase, attempt, '-- ' || error) FROM outbox.saga_history
	WHERE saga_id = id(saga) ORDER BY at $$;
CREATE PROCEDURE time_out(saga text, step int) LANGUAGE plpgsql AS $$
BEGIN
	UPDATE outbox.saga_timer SET due_at = now() WHERE saga_id = id(saga) AND position = step;
	CALL outbox.maintain();
END $$;
CREATE FUNCTION work(command jsonb) RETURNS jsonb LANGUAGE sql RETURN to_jsonb(1 / (command ->> 'input')::int);

SELECT outbox.define_saga('trip', '[
	{"name": "open", "action": {"topic": "open"}, "compensation": {"topic": "close"}, "timeout": "1h"},
	{"parallel": [
		{"name": "car", "action": {"topic": "car"}, "compensation": {"topic": "uncar"}, "attempts": 1, "timeout": "1h"},
		{"name": "bed", "action": {"topic": "bed"}, "compensation": {"topic": "unbed"}, "attempts": 2, "timeout": "1h"},
		{"name": "mail", "action": {"topic": "mail"}, "attempts": 1, "timeout": "1h"}]},
	{"name": "pay", "action": {"topic": "pay"}, "attempts": 1, "timeout": "1h", "pivot": true}]');
SELECT count(outbox.start_saga('trip', key, '{}')), bool_and(answer(key, 'open'))
FROM unnest('{plain,refused,silent,unmailed,unpaid,cancelled}'::text[]) key;

-- A group's steps start together, and the saga goes on when all have worked.
SELECT report('plain');
SELECT answer('plain', 'car', result => '"red"'), answer('plain', 'car'), answer('plain', 'mail'), report('plain');

-- A resend is the same, although other steps of the group have results by now.
CALL time_out('plain', 3);
SELECT count(*), count(DISTINCT payload) FROM sent WHERE saga = 'plain' AND topic = 'bed';
SELECT answer('plain', 'bed', result => '2'), answer('plain', 'pay'), report('plain');
SELECT payload -> 'results' FROM sent WHERE saga = 'plain' AND topic = 'pay';
SELECT history('plain');

-- If one fails, the others that worked or may have are undone.  The earlier steps wait for all of them.
SELECT answer('refused', 'bed', false, '"full"'), report('refused');
SELECT answer('refused', 'car'), answer('refused', 'uncar'), report('refused');
SELECT answer('refused', 'mail'), answer('refused', 'close'), report('refused');
SELECT history('refused');

-- One that gets no answer is undone too.
SELECT answer('silent', 'bed'), answer('silent', 'mail');
CALL time_out('silent', 2);
SELECT answer('silent', 'unbed'), report('silent');
SELECT answer('silent', 'uncar'), answer('silent', 'close'), report('silent');

-- A step that is stuck does not stop the rest of its group, and its late reply frees the saga.
CALL time_out('unmailed', 4);
SELECT answer('unmailed', 'car'), answer('unmailed', 'bed'), report('unmailed');
SELECT outbox.reply(payload) FROM sent WHERE saga = 'unmailed' AND topic = 'mail';
CALL outbox.maintain();
SELECT report('unmailed');

-- A late refusal of the pivot has the whole group undone.
SELECT answer('unpaid', 'car'), answer('unpaid', 'bed'), answer('unpaid', 'mail');
CALL time_out('unpaid', 5);
SELECT report('unpaid');
SELECT answer('unpaid', 'pay', false), report('unpaid');

-- A late reply frees a stuck compensation.  "retry" is for every stuck step, and "skip" for the one that is shown.
SELECT answer('cancelled', 'mail', true), outbox.cancel_saga(id('cancelled'), 'no time');
CALL time_out('cancelled', 2);
CALL time_out('cancelled', 3);
CALL time_out('cancelled', 3);
SELECT report('cancelled');
BEGIN;
SELECT outbox.resume_saga(id('cancelled'), 'retry', 'they are back'), report('cancelled');
ROLLBACK;
SELECT outbox.resume_saga(id('cancelled'), 'skip', 'by phone'), report('cancelled');
SELECT answer('cancelled', 'unbed'), answer('cancelled', 'close'), report('cancelled');

-- A group may mix functions, commands and waits.
SELECT outbox.define_saga('mixed', '[{"parallel": [
	{"name": "first", "action": {"function": "work"}, "compensation": {"topic": "unfirst"}},
	{"name": "second", "action": {"function": "work"}, "compensation": {"topic": "unsecond"}},
	{"name": "nap", "sleep": "1h"},
	{"name": "ask", "await": "yes"}]}]');
SELECT count(outbox.start_saga('mixed', key, input::jsonb)) FROM (VALUES ('mixed', '1'), ('zero', '0'), ('denied', '1')) v (key, input);
CALL outbox.maintain();
SELECT report('zero');
SELECT outbox.signal_saga('mixed', 'denied', 'yes', false), report('denied');
SELECT outbox.signal_saga('mixed', 'mixed', 'yes'), report('mixed');
CALL time_out('mixed', 3);
SELECT report('mixed');

-- One round calls every function of a group, however slow they are and however long they have been due.
CREATE FUNCTION dawdle(jsonb) RETURNS jsonb LANGUAGE sql AS 'SELECT NULL::jsonb FROM pg_sleep(0.03)';
SELECT outbox.define_saga('slow', jsonb_build_array(jsonb_build_object('parallel',
	(SELECT jsonb_agg(jsonb_build_object('name', name, 'action', '{"function": "dawdle"}'::jsonb)) FROM unnest('{a,b,c}'::text[]) name))));
SELECT outbox.start_saga('slow', 'slow', '{}') IS NOT NULL;
UPDATE outbox.saga_timer SET due_at = due_at - interval '1h' WHERE is_call;
CALL outbox.maintain();
SELECT report('slow');

SELECT outbox.define_saga('loan', '[
	{"name": "hold", "action": {"function": "work"}, "compensation": {"topic": "unhold"}},
	{"name": "cool off", "sleep": "1 day"},
	{"name": "review", "await": "approval", "timeout": "7 days"},
	{"name": "pay out", "action": {"function": "work"}, "pivot": true},
	{"name": "receipt", "await": "receipt", "timeout": "7 days"}]');
SELECT count(outbox.start_saga('loan', key, '1')) FROM unnest('{early,rejected,forgotten,asleep,waiting,unsigned}'::text[]) key;
CALL outbox.maintain();
SELECT name, due_at - issued_at FROM outbox.saga_steps WHERE saga_id = id('early') AND state = 'running';

-- A signal that comes early is kept.  A repeat, and one for a saga that has finished, is false.
SELECT outbox.signal_saga('loan', 'early', 'receipt'), outbox.signal_saga('loan', 'early', 'approval', result => '{"by": "ann"}'),
	outbox.signal_saga('loan', 'early', 'approval', false), report('early');
CALL time_out('early', 2);
SELECT state, results, outbox.signal_saga('loan', 'early', 'approval') FROM outbox.saga_status(id('early'));
SELECT history('early');

-- A refusal and a timeout are definite failures.
CALL time_out('rejected', 2);
SELECT outbox.signal_saga('loan', 'rejected', 'approval', false, '"too risky"'), report('rejected');
CALL time_out('forgotten', 2);
CALL time_out('forgotten', 3);
SELECT outbox.signal_saga('loan', 'forgotten', 'approval'), outbox.signal_saga('loan', 'forgotten', 'receipt'), report('forgotten');

-- A cancel during a sleep or an await compensates at once.
CALL time_out('waiting', 2);
SELECT outbox.cancel_saga(id(key), 'no need'), report(key) FROM unnest('{asleep,waiting}'::text[]) key;

-- After the pivot an await that fails is stuck.  A retry waits anew, and a late signal frees it.
SELECT outbox.signal_saga('loan', 'unsigned', 'approval'), outbox.signal_saga('loan', 'unsigned', 'receipt', false);
CALL time_out('unsigned', 2);
SELECT report('unsigned');
SELECT outbox.resume_saga(id('unsigned'), 'retry', 'asked again');
CALL time_out('unsigned', 5);
SELECT report('unsigned');
SELECT outbox.signal_saga('loan', 'unsigned', 'receipt'), report('unsigned');

-- A sleep ends by the clock, and an await without a timeout has no timer.
SELECT outbox.define_saga('brief', '[{"name": "nap", "sleep": "20ms"}, {"name": "ask", "await": "yes"}]');
SELECT outbox.start_saga('brief', 'brief', '{}') IS NOT NULL;
DO $$ BEGIN WHILE (SELECT step FROM outbox.sagas WHERE key = 'brief') = 'nap' LOOP CALL outbox.maintain('10ms'); END LOOP; END $$;
SELECT max(issued_at) - min(issued_at) >= '20ms', count(due_at) FROM outbox.saga_steps WHERE saga_id = id('brief');

-- Bad signals.
SELECT outbox.signal_saga('brief', 'nobody', 'yes');
\echo :SQLSTATE
SELECT outbox.signal_saga('brief', 'brief', 'no');
\echo :SQLSTATE
SELECT outbox.signal_saga('brief', 'brief', 'yes', NULL);
SELECT outbox.signal_saga('brief', 'brief', '');
SELECT outbox.signal_saga('brief', 'brief', 'yes', result => (repeat('[', 995) || repeat(']', 995))::jsonb);

-- A monitor reads the history without what was said, and a signal needs the saga's name.
CREATE ROLE regress_saga_watcher;
SELECT outbox.grant_access('regress_saga_watcher', 'monitor'), outbox.grant_access('regress_saga_watcher', 'saga', 'loan');
SET ROLE regress_saga_watcher;
SELECT event, error FROM outbox.saga_history WHERE saga_id = id('refused') AND error IS NOT NULL ORDER BY at;
SELECT outbox.signal_saga('brief', 'brief', 'yes');
RESET ROLE;
DROP ROLE regress_saga_watcher;
SELECT position, step, parallel, sleep::text, await, timeout::text FROM outbox.saga_definitions WHERE name = 'mixed' ORDER BY position;
