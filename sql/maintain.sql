-- Until it has run, health says so.
SELECT ok, detail FROM outbox.health WHERE name = 'maintenance_running';
CALL outbox.maintain();
SELECT name, ok FROM outbox.health WHERE name IN ('maintenance_running', 'maintenance_steps') ORDER BY name;

-- Bad input and bad places.
CALL outbox.maintain(NULL);
CALL outbox.maintain('-1s');
\set VERBOSITY sqlstate
SET default_transaction_read_only = on;
CALL outbox.maintain();
RESET default_transaction_read_only;
\set VERBOSITY default

-- It may be called from a procedure, and at any isolation level.
DO $$ BEGIN CALL outbox.maintain(); END $$;
SET default_transaction_isolation = serializable;
CALL outbox.maintain();
RESET default_transaction_isolation;

-- It goes on for its duration, and leaves the caller's settings as they were.
SET lock_timeout = '7min';
SELECT clock_timestamp() AS started \gset
CALL outbox.maintain('100ms');
SELECT clock_timestamp() - :'started' >= '100ms' AS lasted, current_setting('lock_timeout') AS lock_timeout;

-- A recent heartbeat is left alone; an old one is reported, then renewed.
UPDATE outbox.maintenance_heartbeat SET at = clock_timestamp() RETURNING at AS beat \gset
CALL outbox.maintain();
SELECT at = :'beat' AS unchanged FROM outbox.maintenance_heartbeat;
UPDATE outbox.maintenance_heartbeat SET at = at - interval '6 minutes';
SELECT ok FROM outbox.health WHERE name = 'maintenance_running';
CALL outbox.maintain();
SELECT ok FROM outbox.health WHERE name = 'maintenance_running';

-- A task that fails is a warning and shows in health until it works again.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
CREATE TRIGGER refuse AFTER INSERT ON outbox.maintenance_heartbeat FOR EACH ROW EXECUTE FUNCTION refuse();
DELETE FROM outbox.maintenance_heartbeat;
CALL outbox.maintain();
SELECT ok, regexp_replace(detail, 'since .* with', 'with') AS detail FROM outbox.health WHERE name = 'maintenance_steps';
DROP TRIGGER refuse ON outbox.maintenance_heartbeat;
CALL outbox.maintain();
SELECT ok, detail FROM outbox.health WHERE name = 'maintenance_steps';
