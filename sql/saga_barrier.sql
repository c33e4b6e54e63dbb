-- saga_enter and saga_leave.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY sqlstate
CREATE FUNCTION command(step text, phase text, more jsonb = '{}') RETURNS jsonb LANGUAGE sql RETURN jsonb_build_object(
	'command_id', step || ' ' || phase, 'reply_to', 'outbox.replies.saga', 'issued_at', '2024-01-01T00:00:00+00:00',
	'step_id', step, 'phase', phase) || more;

-- The verdict and the reply.  If the work is done, its result is "result".
CREATE FUNCTION handle(command jsonb, ok boolean = true, result jsonb = NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	before bigint := (SELECT coalesce(max(position), 0) FROM outbox.events);
	verdict text := outbox.saga_enter('stock', command);
BEGIN
	IF verdict = 'apply' THEN
		PERFORM outbox.saga_leave('stock', command, ok, result);
	END IF;
	RETURN verdict || (SELECT string_agg(' ' || payload::text, '') FROM outbox.events WHERE position > before);
END $$;

-- Each runs once, and a repeat gets the first reply.
SELECT handle(command('a', 'action'), true, '1');
SELECT handle(command('a', 'action'), true, '2');
SELECT handle(command('a', 'compensation'), true, '3');
SELECT handle(command('a', 'compensation'), true, '4');
SELECT handle(command('a', 'action'));

-- The compensation comes first.
SELECT handle(command('b', 'compensation'));
SELECT handle(command('b', 'action'));
SELECT handle(command('b', 'compensation'));

-- A failure stands, and leaves nothing to undo.
SELECT handle(command('c', 'action'), false, '"sold out"');
SELECT handle(command('c', 'action'));
SELECT handle(command('c', 'compensation'));
SELECT handle(command('c', 'action'));

-- Except where the saga cannot go back: past its pivot, and in a compensation.
SELECT handle(command('d', 'action', '{"retriable": true}'), false);
SELECT handle(command('d', 'action', '{"retriable": true}'));
SELECT handle(command('d', 'compensation'), false);
SELECT handle(command('d', 'compensation'));

-- Scopes are apart.
SELECT outbox.saga_enter('other', command('d', 'compensation'));

-- Entering and leaving commit together or not at all.
SELECT outbox.saga_enter('stock', command('e', 'action'));
SELECT outbox.saga_leave('stock', command('e', 'action'), true);
BEGIN;
SELECT outbox.saga_enter('stock', command('e', 'action'));
SAVEPOINT s;
SELECT outbox.saga_enter('stock', command('e', 'compensation'));
ROLLBACK TO s;
SELECT outbox.saga_leave('stock', command('e', 'compensation'), true);
ROLLBACK TO s;
SELECT outbox.saga_leave('stock', command('e', 'action'), true);
ROLLBACK TO s;
PREPARE TRANSACTION 'regress_saga_barrier';
BEGIN;
SELECT outbox.saga_enter('stock', command('e', 'action'));
SAVEPOINT s;
SELECT outbox.saga_leave('stock', command('e', 'action'), true);
ROLLBACK TO s;
SELECT outbox.saga_leave('stock', command('e', 'action'), false, '"second thoughts"');
COMMIT;
SELECT handle(command('e', 'action'));

-- Many commands in one transaction keep no lock.
BEGIN;
SELECT count(outbox.saga_leave('bulk', c, true)) FROM generate_series(1, 1200) i, command(i::text, 'action') c
WHERE outbox.saga_enter('bulk', c) = 'apply';
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

-- Once a step is purged, neither phase passes as new.
SELECT outbox.set_retention('bulk', '1 microsecond');
CALL outbox.maintain();
SELECT scope, count(*) FROM outbox.saga_barrier GROUP BY scope ORDER BY scope;
SELECT outbox.saga_enter('bulk', command('1', 'action'));
SELECT outbox.saga_enter('bulk', command('1', 'compensation'));
SELECT outbox.saga_enter('bulk', command('later', 'compensation', '{"issued_at": "2024-01-01T00:00:01Z"}'));

-- Bad commands.
CREATE FUNCTION refusal(command jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	RETURN outbox.saga_enter('stock', command);
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
SELECT refusal(NULL), refusal('"text"');
SELECT refusal(command('f', 'action') - member) FROM unnest('{command_id,reply_to,issued_at,step_id,phase}'::text[]) member;
SELECT refusal(command('f', 'action', change)) FROM unnest(ARRAY['{"phase": "confirm"}', '{"step_id": 1}', '{"reply_to": "orders"}',
	'{"issued_at": "soon"}', '{"issued_at": "infinity"}', '{"issued_at": "2999-01-01"}']::jsonb[]) change;
SELECT outbox.saga_enter('', command('f', 'action'));
SELECT outbox.saga_leave('stock', command('f', 'action'), NULL);
SET default_transaction_read_only = on;
SELECT outbox.saga_enter('stock', command('a', 'action'));
