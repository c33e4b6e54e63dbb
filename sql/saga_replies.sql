-- Maintenance applies the replies that participants publish.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY sqlstate
CREATE TABLE account (balance int);
INSERT INTO account VALUES (100);
CREATE VIEW sent AS SELECT position, topic, payload, payload ->> 'key' AS saga FROM outbox.events WHERE payload ? 'saga_id';
CREATE FUNCTION command(saga text, topic text) RETURNS jsonb LANGUAGE sql AS $$ SELECT payload FROM sent WHERE saga = $1 AND topic = $2 LIMIT 1 $$;
CREATE FUNCTION status(saga text) RETURNS text LANGUAGE sql AS $$ SELECT concat_ws(' | ', state, step, error) FROM outbox.sagas WHERE key = saga $$;
CREATE FUNCTION bank(command jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	verdict text := outbox.saga_enter('bank', command);
BEGIN
	IF verdict = 'apply' THEN
		UPDATE account SET balance = balance + CASE command ->> 'phase' WHEN 'action' THEN -30 ELSE 30 END;
		PERFORM outbox.saga_leave('bank', command, true);
	END IF;
	RETURN verdict || ' ' || (TABLE account);
END $$;
CREATE PROCEDURE time_out(saga text) LANGUAGE plpgsql AS $$
BEGIN
	UPDATE outbox.saga_timer SET due_at = now() WHERE saga_id = (SELECT id FROM outbox.sagas WHERE key = saga);
	CALL outbox.maintain();
END $$;
SELECT outbox.define_saga('order', '[
	{"name": "pay", "action": {"topic": "charge"}, "compensation": {"topic": "refund"}, "attempts": 1, "timeout": "1h"},
	{"name": "ship", "action": {"topic": "ship"}, "timeout": "1h"}]');
SELECT count(outbox.start_saga('order', key, '{}')) FROM unnest('{refunded,late,noisy,forgotten}'::text[]) key;

-- 100, less 30, plus somebody's 20, and the 30 back however often the refund comes.
SELECT bank(command('refunded', 'charge')) FROM generate_series(1, 2);
CALL outbox.maintain();
UPDATE account SET balance = balance + 20;
SELECT outbox.reply(command('refunded', 'ship'), false, '"no stock"');
CALL outbox.maintain();
SELECT bank(command('refunded', 'refund')) FROM generate_series(1, 3);
CALL outbox.maintain();
SELECT status('refunded');

-- A step that timed out is compensated, and its late action is refused.
CALL time_out('late');
SELECT bank(command('late', 'refund'));
SELECT bank(command('late', 'charge'));
CALL outbox.maintain();
SELECT status('late');

-- What is no reply, or nobody's, changes nothing.
SELECT count(outbox.publish('outbox.replies.saga', payload)) FROM unnest(ARRAY['null', '[]', '{}', '{"ok": true}',
	'{"command_id": "unknown", "ok": true}', '{"command_id": "", "ok": true}', '{"command_id": 1, "ok": true}',
	jsonb_build_object('command_id', repeat('x', 100000), 'ok', true),
	command('noisy', 'charge'), command('noisy', 'charge') || '{"ok": "true"}',
	command('noisy', 'charge') - 'command_id' || '{"ok": true}',
	jsonb_build_object('command_id', command('noisy', 'charge') -> 'step_id', 'ok', true)]::jsonb[]) payload;
SELECT outbox.publish_bytes('outbox.replies.saga', 'bytes') IS NOT NULL;
CALL outbox.maintain();
SELECT status('noisy');

-- A reply that waits behind many others still comes before its command's timer.
SELECT count(outbox.reply(command('refunded', 'charge'))) FROM generate_series(1, 200);
SELECT bank(command('noisy', 'charge'));
CALL time_out('noisy');
SELECT status('noisy');

-- A participant that has purged the action does not pass its compensation off as empty.
SELECT bank(command('forgotten', 'charge'));
SELECT outbox.set_retention('bank', '1 microsecond');
CALL outbox.maintain();
SELECT outbox.reply(command('forgotten', 'ship'), false);
CALL outbox.maintain();
SELECT bank(command('forgotten', 'refund'));
CALL time_out('forgotten');
SELECT status('forgotten');
SELECT name FROM outbox.health WHERE NOT ok AND name IN ('stuck_sagas', 'maintenance_steps');
