-- Maintenance, which here is only purging.

-- Does a piece of a task, and says whether there is more.  A failure is a warning, and shows in outbox.health.
CREATE FUNCTION outbox._run_task(task text) RETURNS boolean LANGUAGE plpgsql SET lock_timeout = '1s' AS $$
DECLARE
	has_more boolean := false;
BEGIN
	CASE task
	WHEN 'heartbeat' THEN
		IF NOT EXISTS (SELECT FROM outbox.maintenance_heartbeat WHERE at > clock_timestamp() - interval '1 minute') THEN
			INSERT INTO outbox.maintenance_heartbeat VALUES (true, clock_timestamp())
			ON CONFLICT (only_row) DO UPDATE SET at = excluded.at;
			PERFORM outbox._clear_stale_grants();
		END IF;
	WHEN 'lost leases' THEN
		DELETE FROM outbox.lost_lease WHERE delivery_id = ANY (ARRAY(
			SELECT delivery_id FROM outbox.lost_lease WHERE lost_at < now() - interval '7 days' LIMIT 1000
				FOR UPDATE SKIP LOCKED));
		has_more := FOUND;
	ELSE
		has_more := outbox._sweep(task);
	END CASE;
	DELETE FROM outbox.maintenance_failure WHERE step = task;
	RETURN has_more;
EXCEPTION WHEN OTHERS THEN
	RAISE WARNING 'outbox maintenance task "%" failed: %', task, SQLERRM
		USING HINT = 'The other tasks go on, and this one will be tried again.';
	INSERT INTO outbox.maintenance_failure VALUES (task, clock_timestamp(), SQLSTATE, SQLERRM)
	ON CONFLICT (step) DO UPDATE SET sqlstate = excluded.sqlstate, message = excluded.message;
	RETURN false;
END $$;

-- One transaction's work for maintain(): a piece of the first task in "due", or a pause if there is none.  Returns the
-- tasks for the next call, or NULL to stop.  The first call, with NULL, only checks.
CREATE FUNCTION outbox._maintain(caller outbox._caller, duration interval, began timestamptz, due text[])
RETURNS text[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	tasks constant text[] := ARRAY['heartbeat', 'keys', 'events', 'lost leases'];
	deadline constant timestamptz := began + outbox._delay(duration, 'duration');
BEGIN
	IF outbox._require(caller, 'admin', writer => 'maintain') AND due IS NULL THEN
		RETURN tasks;
	ELSIF due = '{}' THEN
		PERFORM pg_sleep_until(least(deadline, clock_timestamp() + interval '1 s'));
		RETURN CASE WHEN clock_timestamp() < deadline THEN tasks END;
	ELSIF NOT due[1] = ANY (tasks) THEN
		RETURN NULL;
	END IF;

	PERFORM outbox._require_read_committed('maintain');
	IF outbox._run_task(due[1])
		AND clock_timestamp() < (CASE WHEN duration > '0' THEN deadline ELSE began + interval '30 s' END) THEN
		RETURN due[2:] || due[1];
	END IF;
	RETURN due[2:];
END $$;

-- A procedure that commits can neither be SECURITY DEFINER nor set search_path.  So it has no operator, and qualifies
-- every name.
CREATE PROCEDURE outbox.maintain(duration interval DEFAULT '0') LANGUAGE plpgsql AS $$
DECLARE
	began constant pg_catalog.timestamptz := pg_catalog.clock_timestamp();
	due pg_catalog.text[] := outbox._maintain(current_user, duration, began, NULL);
BEGIN
	WHILE due IS NOT NULL LOOP
		COMMIT;
		SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
		due := outbox._maintain(current_user, duration, began, due);
	END LOOP;
	COMMIT;
END $$;
