-- For an application's tests.

CREATE FUNCTION outbox._set_testing(caller outbox._caller, enabled boolean)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM outbox._required(enabled, 'enabled'), outbox._require(caller, 'admin', writer => 'set_testing');
	IF enabled <> outbox._is_testing() THEN
		DELETE FROM outbox.testing_mark;
		INSERT INTO outbox.testing_mark SELECT outbox._era() WHERE enabled ON CONFLICT DO NOTHING;
	END IF;
END $$;

CREATE FUNCTION outbox.set_testing(enabled boolean) RETURNS void RETURN outbox._set_testing(current_user, enabled);

-- The cursors can stay where they are, since positions go on counting.
CREATE FUNCTION outbox._reset(caller outbox._caller)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	name text;
BEGIN
	PERFORM outbox._require_some(caller, monitor_counts => false);
	IF NOT outbox._is_testing() THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = 'outbox.reset() needs a database that is marked for tests',
			HINT = 'If this is one, have an admin call outbox.set_testing(true).';
	END IF;
	FOREACH name IN ARRAY
		'{event,parked,lease,lost_lease,topic_horizon,former_subscription,idempotency_key,horizon,sweep,intervention}'::text[]
	LOOP
		EXECUTE format('DELETE FROM outbox.%I', name);
	END LOOP;
END $$;

CREATE FUNCTION outbox.reset() RETURNS void RETURN outbox._reset(current_user);

CREATE FUNCTION outbox._assert_finished(caller outbox._caller)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM outbox._require_some(caller, monitor_counts => false);
	SET CONSTRAINTS outbox.claim_is_completed IMMEDIATE;
	RAISE SQLSTATE 'OBUND';
EXCEPTION WHEN SQLSTATE 'OBUND' THEN
	NULL;
END $$;

CREATE FUNCTION outbox.assert_finished() RETURNS void RETURN outbox._assert_finished(current_user);
