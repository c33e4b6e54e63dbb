-- The coordinator's side of TCC: votes, one decision, and commands that are repeated until they are answered.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set ECHO none
\i sql/global.psql
CREATE VIEW command AS
SELECT (payload->>'global_id')::uuid AS global_id, topic, type, payload FROM outbox.events WHERE payload ? 'phase';
CREATE PROCEDURE let_time_pass() LANGUAGE sql AS
	$$ UPDATE outbox.global_branch SET due_at = now() - interval '1 s' WHERE due_at IS NOT NULL $$;
SET outbox.tcc_resend_interval = '1h';

-- Commit needs every vote, and a vote cannot be changed.
SELECT outbox.begin_global('tcc', '1h') AS id \gset
SELECT outbox.enlist(:'id', 'stock', 'stock', '{"units": 2}') AS stock, outbox.enlist(:'id', 'payment', 'payment') AS payment \gset
SELECT outbox.vote(:'stock', true), outbox.vote(:'stock', true);
SELECT try(format(statement, :'id', :'stock')) FROM unnest(ARRAY[
	$$SELECT outbox.decide(%L, 'commit')$$,
	$$SELECT outbox.vote(%2$L, false)$$,
	$$SELECT outbox.vote(%2$L, NULL)$$,
	$$SELECT outbox.vote('nobody', true)$$,
	$$SELECT outbox.enlist(%L, 'stock', 'stock', '{"units": 3}')$$,
	$$SELECT outbox.enlist(%L, 'other')$$,
	$$SELECT outbox.enlist(%L, 'other', 'outbox.replies.tcc')$$,
	$$SET LOCAL outbox.max_payload = 1000; SELECT outbox.enlist(%L, 'other', 'other', to_jsonb(repeat('x', 900)))$$]) statement;
SELECT outbox.vote(:'payment', true);

-- The commands are in the decision's transaction.
BEGIN;
SELECT outbox.decide(:'id', 'abort');
SELECT topic, type FROM command ORDER BY topic;
ROLLBACK;
SELECT count(*) FROM command;
SELECT outbox.decide(:'id', 'commit'), outbox.decide(:'id', 'commit'), outbox.decide(:'id', 'abort');
SELECT topic, type, payload - '{command_id,issued_at,global_id,branch_id}'::text[], payload->>'command_id' ~ '^[0-9a-f]{32}$',
	(payload->>'issued_at')::timestamptz = enlisted_at
FROM command JOIN outbox.global_branches ON branch_id = payload->>'branch_id' ORDER BY topic;

-- A command is repeated unchanged, when it is due, until its reply is ok.
CALL outbox.maintain();
SELECT count(*) FROM command;
SELECT outbox.reply(payload, topic = 'stock') FROM command;
CALL outbox.resolve(:'id');
CALL let_time_pass();
CALL outbox.maintain();
SELECT topic, count(*), count(DISTINCT payload) FROM command GROUP BY topic ORDER BY topic;
SELECT branch, vote, outcome, attempts, error FROM outbox.global_branches ORDER BY branch;
SELECT state, unfinished FROM outbox.global_transactions;

-- A reply without the command_id changes nothing, and no view for monitors gives that away.
SELECT outbox.reply(payload || jsonb_build_object('command_id', :'payment')) FROM command WHERE topic = 'payment' LIMIT 1;
CALL outbox.resolve(:'id');
SELECT count(*) FROM command, (SELECT b::text FROM outbox.global_branches b UNION ALL SELECT h::text FROM outbox.health h) v (shown)
WHERE strpos(shown, payload->>'command_id') > 0;

-- Repeated replies, and a refusal after an ok, change nothing either.
SELECT outbox.reply(payload, topic = 'payment') FROM command;
CALL outbox.resolve(:'id');
CALL let_time_pass();
CALL outbox.maintain();
SELECT count(*) FROM command;
SELECT branch, outcome, error FROM outbox.global_branches ORDER BY branch;
SELECT decision, state FROM outbox.global_transactions;

-- On a timeout every enlisted branch gets Cancel: yes, no or silent.
SELECT outbox.begin_global('tcc', '1h') AS id \gset
SELECT outbox.vote(outbox.enlist(:'id', 'yes', 'a'), true), outbox.vote(outbox.enlist(:'id', 'no', 'b'), false);
SELECT outbox.enlist(:'id', 'silent', 'c') AS silent \gset
SELECT try(format('SELECT outbox.decide(%L, ''commit'')', :'id'));
UPDATE outbox.global_transaction SET deadline = now() WHERE id = :'id';
CALL outbox.maintain();
SELECT outbox.vote(:'silent', true);
SELECT try(format('SELECT outbox.decide(%L, ''commit'')', :'id'));
SELECT topic, type FROM command WHERE global_id = :'id' ORDER BY topic;

-- An unanswered one is never purged, and an operator can close it.
SELECT outbox.reply(payload) FROM command WHERE topic IN ('a', 'b');
SELECT outbox.set_retention('outbox.global', '1 us');
CALL outbox.maintain();
SELECT id = :'id', decision, state, timed_out, unfinished FROM outbox.global_transactions;
SELECT outbox.close_global(:'id', 'service c is gone');
SELECT branch, outcome FROM outbox.global_branches ORDER BY branch;
CALL outbox.maintain();
SELECT (SELECT count(*) FROM outbox.global_transactions), (SELECT count(*) FROM outbox.global_branches);

-- Unlike a 2PC record, a TCC one may be prepared with the caller's transaction.
BEGIN;
SELECT outbox.decide(id, 'abort') FROM outbox.begin_global('tcc') id, outbox.enlist(id, 'a', 'prepared');
PREPARE TRANSACTION 'global_tcc';
SELECT count(*) FROM command WHERE topic = 'prepared';
COMMIT PREPARED 'global_tcc';
SELECT type FROM command WHERE topic = 'prepared';

-- Resolving one transaction does not read the others that are due.
SELECT count(outbox.begin_global('tcc', '1 us')) FROM generate_series(1, 2000);
SELECT count(outbox.decide(id, 'abort')) FROM generate_series(1, 2000) i,
	outbox.begin_global('tcc', i * interval '1 hour') id, outbox.enlist(id, 'a', 'backlog');
UPDATE outbox.global_branch SET due_at = now() WHERE participant = 'backlog';
SET plan_cache_mode = force_generic_plan;
CREATE VIEW entries_read AS SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
	WHERE relnamespace = 'outbox'::regnamespace AND relname LIKE 'global%';
DO $$
DECLARE
	id uuid := outbox.begin_global('tcc', '1 us');
	before numeric := (TABLE entries_read);
	finished boolean;
BEGIN
	CALL outbox.resolve(id, finished);
	RAISE NOTICE 'finished: %, read few: %', finished, (TABLE entries_read) - before < 100;
END $$;
