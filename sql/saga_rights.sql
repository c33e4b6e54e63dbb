-- Who may call what, and the rights that a step's function has while a superuser runs maintenance.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY terse
CREATE ROLE regress_saga_admin;
CREATE ROLE regress_saga_owner;
CREATE ROLE regress_saga_other;
SELECT outbox.grant_access('regress_saga_admin', 'admin'), outbox.grant_access('regress_saga_other', 'saga', 'mine'),
	outbox.grant_access('regress_saga_other', 'claim', 'mine');
CREATE SCHEMA app AUTHORIZATION regress_saga_owner;
GRANT USAGE ON SCHEMA app TO PUBLIC;
CREATE TABLE private (secret text);

SET ROLE regress_saga_owner;
CREATE TABLE app.target (id int);
CREATE TABLE app.seen (place text, role text);
CREATE FUNCTION app.note(place text) RETURNS boolean LANGUAGE sql AS $$
	INSERT INTO app.seen VALUES (place, CASE current_user WHEN session_user THEN 'the maintainer' ELSE current_user END) RETURNING true $$;
CREATE FUNCTION app.noting() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM app.note('trigger'); RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER noting AFTER INSERT ON app.target INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION app.noting();
CREATE FUNCTION app.run(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$ BEGIN EXECUTE command ->> 'input'; RETURN NULL; END $$;

-- Defining takes admin, and membership of the function's owner.
\set steps '[{"name": "run", "action": {"function": "app.run"}}]'
SELECT outbox.define_saga('run', :'steps');
SET ROLE regress_saga_admin;
SELECT outbox.define_saga('run', :'steps');
RESET ROLE;
GRANT regress_saga_owner TO regress_saga_admin;
SET ROLE regress_saga_admin;
SET search_path = app;
SELECT outbox.define_saga('run', :'steps');
RESET search_path;
RESET ROLE;

-- The function runs as its owner, and leaves nothing in the session to run later.
SELECT count(outbox.start_saga('run', key, to_jsonb(statement))) FROM (VALUES
	('1 itself', $$SELECT note('function')$$),
	('2 private table', 'TABLE public.private'),
	('3 deferred trigger', 'INSERT INTO target VALUES (1)'),
	('4 deferred again', 'SET CONSTRAINTS ALL DEFERRED; INSERT INTO target VALUES (2)'),
	('5 held cursor', $$DECLARE c CURSOR WITH HOLD FOR SELECT note('cursor')$$),
	('6 role', 'RESET ROLE'),
	('7 temporary table', 'CREATE TEMP TABLE private (id int)'),
	('8 temporary function', 'CREATE FUNCTION pg_temp.mine() RETURNS int LANGUAGE sql RETURN 1'),
	('9 setting', 'SET search_path = app')) AS steps (key, statement);
CALL outbox.maintain();
SELECT key, state, split_part(error, ':', 1) FROM outbox.sagas ORDER BY key;
SELECT * FROM app.seen ORDER BY 1;
SELECT current_user = session_user, current_setting('search_path'), current_setting('lock_timeout');

-- run_sagas() calls it as the caller instead, under the same restrictions, and an error fails only its saga.
BEGIN;
SELECT outbox.set_testing(true);
DELETE FROM app.seen;
GRANT INSERT ON app.seen TO regress_saga_other;
SELECT count(outbox.start_saga('run', key, to_jsonb(statement)))
FROM (VALUES ('test 1', 'RESET ROLE'), ('test 2', $$SELECT note('test')$$)) AS steps (key, statement);
SET ROLE regress_saga_other;
SELECT outbox.run_sagas();
RESET ROLE;
SELECT key, state FROM outbox.sagas WHERE key LIKE 'test %' ORDER BY key;
TABLE app.seen;
ROLLBACK;

-- A function that was given to a role that the definer cannot act as does not run.
ALTER FUNCTION app.run OWNER TO regress_saga_other;
SELECT outbox.start_saga('run', 'given away', '"SELECT 1"') AS id \gset
CALL outbox.maintain();
SELECT state, error FROM outbox.saga_status(:'id');

-- The saga capability goes by the saga's name, and resuming is for admins.
SELECT outbox.define_saga(name, '[{"name": "a", "action": {"topic": "t"}}]') FROM unnest('{mine,theirs}'::text[]) name;
SELECT outbox.start_saga('theirs', 'k', '{}') AS theirs \gset
SELECT payload AS command FROM outbox.events \gset
SET ROLE regress_saga_other;
SELECT outbox.start_saga('mine', 'k', '{}') AS mine \gset
SELECT outbox.cancel_saga(:'mine', 'why');
SELECT state FROM outbox.saga_status(:'mine');
SELECT outbox.resume_saga(:'mine', 'retry', 'why');
SELECT outbox.start_saga('theirs', 'k', '{}');
SELECT outbox.cancel_saga(:'theirs', 'why');
SELECT state FROM outbox.saga_status(:'theirs');
SELECT outbox.saga_reply(:'command'::jsonb ->> 'command_id', true);
SELECT outbox.saga_enter('theirs', :'command');
SELECT outbox.saga_leave('theirs', :'command', true);
SELECT outbox.saga_enter('mine', :'command'), outbox.saga_leave('mine', :'command', true);
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA app CASCADE;
DROP ROLE regress_saga_admin, regress_saga_owner, regress_saga_other;
