-- maintain and the transactions that it commits.
SELECT ok FROM outbox.health WHERE name = 'maintenance_worker';

-- It cannot run inside another.
BEGIN;
CALL outbox.maintain();
ROLLBACK;
CREATE FUNCTION maintain_in_function() RETURNS void LANGUAGE sql AS 'CALL outbox.maintain()';
\set VERBOSITY sqlstate
SELECT maintain_in_function();
\set VERBOSITY default

-- The caller goes on at its own level.
SET default_transaction_isolation = serializable;
DO $$
DECLARE
	finished boolean;
BEGIN
	CALL outbox.maintain();
	RAISE NOTICE 'after maintain: %', current_setting('transaction_isolation');
	CALL outbox.resolve(NULL, finished);
	RAISE NOTICE 'after resolve: %', current_setting('transaction_isolation');
END $$;
RESET default_transaction_isolation;

-- A task that fails at its commit is a warning too.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON outbox.maintenance_heartbeat
	INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse();
DELETE FROM outbox.maintenance_heartbeat;
CALL outbox.maintain();
SELECT ok, regexp_replace(detail, 'since .* with', 'with') AS detail FROM outbox.health WHERE name = 'maintenance_steps';
DROP TRIGGER refuse ON outbox.maintenance_heartbeat;

-- A 57014 that code raises is a failure like any other.  Only a cancel of the call itself ends it.
CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE query_canceled; END $$;
CREATE TRIGGER refuse BEFORE INSERT ON outbox.maintenance_heartbeat FOR EACH ROW EXECUTE FUNCTION refuse();
DELETE FROM outbox.maintenance_heartbeat;
CALL outbox.maintain();
CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60);
END $$;
\set VERBOSITY terse
CALL outbox.maintain();
