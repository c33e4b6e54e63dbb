-- Two-phase commit with this database as the participant, and bad input.
\pset format unaligned
\pset tuples_only on
\pset null '(null)'
\set SHOW_CONTEXT never
\set ECHO none
\i sql/global.psql
CREATE TABLE account (id int PRIMARY KEY, balance int);
INSERT INTO account VALUES (1, 100), (2, 100);

-- A transfer.
SELECT outbox.begin_global('2PC', '1h') AS id \gset
SELECT outbox.enlist(:'id', 'debit') AS debit, outbox.enlist(:'id', 'credit', params => '{"n": 30, "a": 1}') AS credit \gset
SELECT outbox.enlist(:'id', 'credit', params => '{"a":1,"n":30.0}') = :'credit' AS same_again, :'debit' <> :'credit';
BEGIN;
UPDATE account SET balance = balance - 30 WHERE id = 1;
PREPARE TRANSACTION :'debit';
SELECT try(format('SELECT outbox.decide(%L, ''commit'')', :'id'));
BEGIN;
UPDATE account SET balance = balance + 30 WHERE id = 2;
PREPARE TRANSACTION :'credit';
SELECT DISTINCT decision, global_id = :'id', advice FROM outbox.prepared;
CALL outbox.resolve(:'id');

-- A decision that was rolled back never stood.  One that committed stands.
BEGIN;
SELECT outbox.decide(:'id', 'abort');
ROLLBACK;
SELECT outbox.decide(:'id', 'commit');
SELECT outbox.decide(:'id', 'abort');
SELECT DISTINCT decision, advice FROM outbox.prepared;
SELECT protocol, decision, state, branches, unfinished, timed_out, inherited FROM outbox.global_transactions;
CALL outbox.resolve(:'id');
CALL outbox.resolve(:'id');
SELECT state, unfinished FROM outbox.global_transactions;
SELECT branch, participant, params, outcome, attempts FROM outbox.global_branches ORDER BY branch;
SELECT * FROM account ORDER BY id;

-- After the decision enlist still answers a repeat, and nothing else.
SELECT outbox.enlist(:'id', 'debit') = :'debit';
SELECT try(format(statement, :'id', :'debit')) FROM unnest(ARRAY[
	$$SELECT outbox.enlist(%L, 'fee')$$,
	$$SELECT outbox.enlist(%L, 'debit', 'east')$$,
	$$SELECT outbox.enlist(%L, 'debit', params => '1')$$,
	$$SELECT outbox.enlist(%L, 'credit')$$,
	$$SELECT outbox.vote(%2$L, true)$$]) statement;

-- Past the timeout.
SELECT outbox.begin_global('2pc', '1 us') AS late \gset
SELECT try(format('SELECT outbox.enlist(%L, ''a'')', :'late'));
SELECT try(format('SELECT outbox.decide(%L, ''commit'')', :'late'));
SELECT outbox.decide(:'late', 'abort');
SELECT outbox.begin_global('2pc', '1 us') AS late \gset
CALL outbox.maintain();
SELECT decision, state, timed_out FROM outbox.global_transactions WHERE id = :'late';

-- Bad input.
CREATE FOREIGN DATA WRAPPER other_wrapper;
CREATE SERVER not_postgres FOREIGN DATA WRAPPER other_wrapper;
SELECT outbox.begin_global('2pc', '1h') AS id \gset
SELECT try(format(statement, :'id')) FROM unnest(ARRAY[
	$$SELECT outbox.begin_global('3pc')$$,
	$$SELECT outbox.begin_global(NULL)$$,
	$$SELECT outbox.begin_global('2pc', '0')$$,
	$$SELECT outbox.begin_global('2pc', NULL)$$,
	$$SELECT outbox.enlist(gen_random_uuid(), 'a')$$,
	$$SELECT outbox.enlist(NULL, 'a')$$,
	$$SELECT outbox.enlist(%L, '')$$,
	$$SELECT outbox.enlist(%L, repeat('a', 256))$$,
	$$SELECT outbox.enlist(%L, 'a', '')$$,
	$$SELECT outbox.enlist(%L, 'a', 'nowhere')$$,
	$$SELECT outbox.enlist(%L, 'a', 'not_postgres')$$,
	$$SELECT outbox.decide(gen_random_uuid(), 'commit')$$,
	$$SELECT outbox.decide(gen_random_uuid(), 'rollback')$$,
	$$SELECT outbox.decide(%L, NULL)$$,
	$$SELECT outbox.close_global(%L, 'too early')$$,
	$$CALL outbox.resolve()$$,
	$$CALL outbox.force_resolve('a', 'abort', 'in a function')$$,
	$$CALL outbox.force_resolve('a', 'abort', NULL)$$,
	$$CALL outbox.force_resolve('a', 'abort', ' ')$$,
	$$CALL outbox.force_resolve('a', 'maybe', 'why not')$$,
	$$SET LOCAL transaction_read_only = on; SELECT outbox.decide(%L, 'abort')$$]) statement;
CALL outbox.resolve('00000000-0000-0000-0000-000000000000');
\echo :SQLSTATE
CALL outbox.force_resolve('no such gid', 'abort', 'a test');
\echo :SQLSTATE
BEGIN;
CALL outbox.resolve();
\echo :SQLSTATE
ROLLBACK;

-- The record cannot be inside a prepared transaction, unless it was rolled back to a savepoint.
BEGIN;
SELECT outbox.begin_global('2pc') IS NOT NULL;
PREPARE TRANSACTION 'global_2pc';
\echo :SQLSTATE
BEGIN;
SAVEPOINT kept;
SELECT outbox.enlist(:'id', 'a') IS NOT NULL;
RELEASE kept;
SAVEPOINT undone;
ROLLBACK TO undone;
PREPARE TRANSACTION 'global_2pc';
BEGIN;
SELECT outbox.decide(:'id', 'abort');
PREPARE TRANSACTION 'global_2pc';
BEGIN;
SAVEPOINT undone;
SELECT outbox.decide(:'id', 'abort');
ROLLBACK TO undone;
PREPARE TRANSACTION 'global_2pc';
ROLLBACK PREPARED 'global_2pc';

-- Other people's prepared transactions are shown, and never touched.
SELECT 'BEGIN', format('PREPARE TRANSACTION %L', gid) FROM unnest(ARRAY[
	'42_Z3RyaWQ=_YnF1YWw=', '-1_AP9c_', '42_Z3RyaWQ_YnF1YWw=', '99999999999_YQ==_YQ==', 'outbox_1.2.3_x',
	$$it's "odd"; DROP TABLE account; --\$$]) gid \gexec
CALL outbox.maintain();
CALL outbox.resolve();
SELECT gid, xa_format, xa_gtrid, xa_bqual, decision, owner = current_user, age >= '0', xid_age > 0, blocked_pids, E'\n  ' || advice
FROM outbox.prepared ORDER BY gid COLLATE "C";
SELECT ok FROM outbox.health WHERE name = 'prepared_transactions';
SET outbox.prepared_warning_age = 0;
SELECT ok, detail, hint FROM outbox.health WHERE name = 'prepared_transactions';
SELECT ok FROM outbox.health WHERE name = 'global_transactions';
RESET outbox.prepared_warning_age;
SELECT format('CALL outbox.force_resolve(%L, ''abort'', ''left over'')', gid) FROM outbox.prepared ORDER BY gid COLLATE "C" \gexec
SELECT action, target, reason, detail FROM outbox.interventions ORDER BY at;

-- An order that goes against the decision makes a mixed outcome.  One that agrees with it does not.
SELECT outbox.enlist(:'id', 'debit') AS debit, outbox.enlist(:'id', 'credit') AS credit \gset
BEGIN;
UPDATE account SET balance = balance - 5 WHERE id = 1;
PREPARE TRANSACTION :'debit';
BEGIN;
UPDATE account SET balance = balance + 5 WHERE id = 2;
PREPARE TRANSACTION :'credit';
CALL outbox.force_resolve(:'debit', 'commit', 'it blocks the payroll');
SELECT outbox.decide(:'id', 'commit');
SET client_min_messages = error;
CALL outbox.force_resolve(:'credit', 'abort', 'a mistake');
RESET client_min_messages;
CALL outbox.resolve(:'id');
SELECT * FROM account ORDER BY id;
SELECT state FROM outbox.global_transactions WHERE id = :'id';
SELECT branch, outcome, mixed FROM outbox.global_branches WHERE global_id = :'id' ORDER BY branch;
SELECT name FROM outbox.health WHERE NOT ok AND name = 'mixed_outcomes';
SELECT outbox.close_global(:'id', 'credited by hand');
SELECT outbox.close_global(:'id', 'again');
SELECT state FROM outbox.global_transactions WHERE id = :'id';
SELECT reason, detail FROM outbox.interventions WHERE action = 'close_global';

-- Capabilities.
CREATE ROLE regress_2pc_app;
CREATE ROLE regress_2pc_admin;
SET ROLE regress_2pc_app;
SELECT left(try(format(statement, :'id')), 5), statement FROM unnest(ARRAY[
	$$SELECT outbox.begin_global('2pc')$$,
	$$SELECT outbox.enlist(%L, 'debit')$$,
	$$SELECT outbox.vote('a', true)$$,
	$$SELECT outbox.decide(%L, 'commit')$$,
	$$CALL outbox.resolve()$$,
	$$SELECT * FROM outbox.prepared$$,
	$$SELECT * FROM outbox.global_transactions$$,
	$$SELECT * FROM outbox.global_branches$$]) statement;
RESET ROLE;
SELECT outbox.grant_access('regress_2pc_app', 'coordinate'), outbox.grant_access('regress_2pc_app', 'monitor'),
	outbox.grant_access('regress_2pc_admin', 'admin');
SET ROLE regress_2pc_app;
SELECT left(try(format(statement, :'id')), 5), statement FROM unnest(ARRAY[
	$$CALL outbox.force_resolve('a', 'abort', 'why not')$$,
	$$SELECT outbox.close_global(%L, 'why not')$$,
	$$SELECT outbox.adopt_coordinator()$$]) statement;
SELECT count(*), count(params) FROM outbox.global_branches;
SELECT outbox.begin_global('2pc', '1h') AS id \gset
SELECT outbox.enlist(:'id', 'own') AS own, outbox.enlist(:'id', 'foreign') AS other \gset
BEGIN;
PREPARE TRANSACTION :'own';
RESET ROLE;
BEGIN;
PREPARE TRANSACTION :'other';

-- A branch is finished with the rights of the role that enlisted it, whoever resolves.
SELECT outbox.decide(:'id', 'commit');
SET client_min_messages = error;
CALL outbox.resolve(:'id');
RESET client_min_messages;
SELECT gid = :'other', advice FROM outbox.prepared;
SET ROLE regress_2pc_admin;
\set VERBOSITY sqlstate
CALL outbox.force_resolve(:'other', 'commit', 'not mine');
\set VERBOSITY default
RESET ROLE;
SELECT count(*) FROM outbox.interventions WHERE reason = 'not mine';
CALL outbox.force_resolve(:'other', 'commit', 'mine');
SELECT state FROM outbox.global_transactions WHERE id = :'id';
SELECT count(*) FROM outbox.prepared;
DROP ROLE regress_2pc_app, regress_2pc_admin;

-- A failover took the prepare back, and the new primary has not reached its id.  Nothing is known then.
CREATE TABLE lost AS SELECT wanted, id, outbox.enlist(id, 'lost') AS gid
	FROM unnest('{abort,commit}'::text[]) wanted, outbox.begin_global('2pc', length(wanted) * interval '1 hour') id;
SELECT min(gid) AS first, max(gid) AS second FROM lost \gset
BEGIN;
PREPARE TRANSACTION :'first';
BEGIN;
PREPARE TRANSACTION :'second';
SELECT outbox.decide(id, wanted) FROM lost ORDER BY 1;
ROLLBACK PREPARED :'first';
ROLLBACK PREPARED :'second';
UPDATE outbox.global_branch SET xid = xid + 1000000000 WHERE branch = 'lost';
SET client_min_messages = error;
CALL outbox.resolve();
RESET client_min_messages;
SELECT wanted, outcome, mixed FROM lost JOIN outbox.global_branches ON branch_id = gid ORDER BY 1;
