-- A TCC participant's barrier: every verdict, rollbacks, retention and bad input.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
CREATE TABLE stock (available int CHECK (available >= 0), reserved int, consumed int);
INSERT INTO stock VALUES (10, 0, 0);
CREATE FUNCTION step(phase text, branch text, units int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	verdict text;
BEGIN
	EXECUTE format('SELECT outbox.tcc_%s(''stock'', $1, $2)', phase) INTO verdict USING branch, to_jsonb(units);
	IF verdict = 'apply' AND phase = 'try' THEN
		UPDATE stock SET available = available - units, reserved = reserved + units WHERE available >= units;
		IF NOT FOUND THEN
			PERFORM outbox.tcc_reject('stock', branch);
			verdict := 'rejected';
		END IF;
	ELSIF verdict = 'apply' AND phase = 'confirm' THEN
		UPDATE stock SET reserved = reserved - units, consumed = consumed + units;
	ELSIF verdict = 'apply' THEN
		UPDATE stock SET reserved = reserved - units, available = available + units;
	END IF;
	RETURN verdict || ' ' || (SELECT stock::text FROM stock);
END $$;
CREATE FUNCTION state_of(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE statement;
	RETURN 'fine';
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

SELECT step('try', 'a', 2), step('try', 'a', 2);
SELECT scope, branch_id, age >= '0', issued_at FROM outbox.reservations;
SELECT step('confirm', 'a', 2), step('confirm', 'a', 2), step('cancel', 'a', 2), step('try', 'a', 2);
SELECT step('cancel', 'b', 3), step('try', 'b', 3), step('confirm', 'b', 3), step('cancel', 'b', 3);
SELECT step('try', 'c', 4), step('cancel', 'c', 4), step('cancel', 'c', 4), step('try', 'c', 4), step('confirm', 'c', 4);
SELECT step('try', 'd', 9), step('try', 'd', 9), step('cancel', 'd', 9), step('confirm', 'd', 9);
SELECT count(*) FROM outbox.reservations;

-- A Confirm that came too early leaves no trace.
SELECT step('confirm', 'e', 5), step('try', 'e', 1);

-- Other params are refused in every state, and equal ones are not.  Scopes are apart, and apart from keys.
SELECT DISTINCT left(state_of(format('SELECT step(%L, %L, 7)', phase, branch)), 5)
FROM unnest('{try,confirm,cancel}'::text[]) phase, unnest('{a,b,c,d,e}'::text[]) branch;
SELECT outbox.tcc_cancel('stock', 'e', '2');
SELECT outbox.tcc_try('stock', 'e', '1.0'), outbox.tcc_cancel('seats', 'e', '2'), outbox.receive('stock', 'e', '3');

-- Only the transaction that reserved can reject.
SELECT outbox.tcc_reject('stock', 'e');
SELECT state_of(format('SELECT outbox.tcc_reject(''stock'', %L)', branch)) FROM unnest('{a,b,unknown}'::text[]) branch;

-- The state follows the transaction, its savepoints and PREPARE TRANSACTION.
BEGIN;
SELECT step('try', 'f', 1);
ROLLBACK;
BEGIN;
SAVEPOINT undone;
SELECT step('cancel', 'f', 2);
ROLLBACK TO undone;
SELECT step('try', 'f', 3);
RELEASE undone;
SAVEPOINT undone;
SELECT outbox.tcc_reject('stock', 'f');
ROLLBACK TO undone;
PREPARE TRANSACTION 'tcc_barrier';
SELECT branch_id FROM outbox.reservations;
COMMIT PREPARED 'tcc_barrier';
SELECT step('confirm', 'f', 3);

-- A transaction may hold more branches than the lock table could.
BEGIN;
SELECT count(*) FROM generate_series(1, 20000) n WHERE outbox.tcc_try('bulk', n::text, '0') = 'apply';
SELECT count(*) FROM generate_series(1, 20000) n WHERE outbox.tcc_confirm('bulk', n::text, '0') = 'apply';
SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

-- Health reports an old reservation.
SELECT ok FROM outbox.health WHERE name = 'reservations';
SET outbox.reservation_warning_age = 0;
SELECT ok, detail, hint FROM outbox.health WHERE name = 'reservations';
RESET outbox.reservation_warning_age;

-- A finished branch is kept for its scope's retention, counted from issued_at if that is later.
SELECT outbox.tcc_try('stock', 'dated later', '1'), outbox.tcc_confirm('stock', 'dated later', '1', '2020-01-03');
SELECT outbox.tcc_try('stock', 'still reserved', '1', '2020-01-01'), outbox.tcc_cancel('stock', 'ahead', '1', now() + '30 min');
SELECT count(outbox.tcc_cancel('tenant ' || n, 'a', '1')) FROM generate_series(1, 250) n;
CALL outbox.maintain();
SELECT count(*) FROM outbox.tcc_outcome;
SELECT outbox.set_retention('*', '1 us'), outbox.set_retention('seats', '1 h');
CALL outbox.maintain();
SELECT scope, branch_id FROM outbox.tcc_outcome ORDER BY 1, 2;
SELECT scope, branch_id FROM outbox.reservations ORDER BY 1, 2;

-- After that a call that is dated no later is refused, whatever its phase.  A known branch is still served.
SELECT state_of(format('SELECT outbox.tcc_%s(''stock'', ''dated later'', ''1'', ''2020-01-03'')', phase))
FROM unnest('{try,confirm,cancel}'::text[]) phase;
SELECT outbox.tcc_confirm('stock', 'still reserved', '1', '2020-01-01'), outbox.tcc_try('stock', 'newer', '1', '2020-01-04'),
	outbox.tcc_try('seats', 'other scope', '1', '2020-01-01'), outbox.tcc_try('stock', 'a', '"undated"');

-- A table that a DBA has added to is written through the executor.
CREATE INDEX added ON outbox.tcc_outcome (confirmed);
CREATE INDEX added_too ON outbox.tcc_reservation (scope);
SELECT step('try', 'g', 1), step('cancel', 'g', 1), step('try', 'h', 9), step('try', 'h', 9);
DROP INDEX outbox.added, outbox.added_too;

-- Bad input, and the capability.
SELECT state_of('SELECT outbox.' || call) FROM unnest(ARRAY[
	$$tcc_try(NULL, 'a', '1')$$,
	$$tcc_try('', 'a', '1')$$,
	$$tcc_confirm('stock', NULL, '1')$$,
	$$tcc_confirm('stock', repeat('a', 1025), '1')$$,
	$$tcc_cancel('stock', 'a', NULL)$$,
	$$tcc_cancel('stock', 'a', '1', 'infinity')$$,
	$$tcc_cancel('stock', 'a', '1', now() + '2 h')$$,
	$$tcc_reject('stock', '')$$,
	$$tcc_try('stock', 'a', '1') FROM set_config('transaction_read_only', 'on', true)$$]) call;
CREATE ROLE regress_tcc_stock;
SELECT outbox.grant_access('regress_tcc_stock', 'claim', 'stock');
SET ROLE regress_tcc_stock;
SELECT outbox.tcc_try('stock', 'granted', '1');
SELECT left(state_of('SELECT outbox.' || call), 5) FROM unnest(ARRAY[
	$$tcc_try('seats', 'a', '1')$$, $$tcc_confirm('seats', 'a', '1')$$, $$tcc_cancel('seats', 'a', '1')$$, $$tcc_reject('seats', 'a')$$]) call;
RESET ROLE;
DROP ROLE regress_tcc_stock;
