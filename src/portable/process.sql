-- Running a handler for each event of a batch.  All of this runs as the caller, on top of a lease.

-- Whether an event is still open, which it is not if its handler has answered it or an earlier one of its key has
-- failed.
CREATE FUNCTION outbox._is_open(caller outbox._caller, delivery uuid, event_id uuid)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	l constant outbox.lease := outbox._find_lease(caller, delivery, NULL);
	n int;
BEGIN
	FOREACH n IN ARRAY coalesce(array_positions(l.ids, event_id), '{}') LOOP
		IF l.is_open[n] THEN
			RETURN true;
		END IF;
	END LOOP;
	RETURN false;
END $$;

-- Raises what the deferred constraints would at commit.  They stay pending.
CREATE FUNCTION outbox._try_constraints() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	SET CONSTRAINTS ALL IMMEDIATE;
	RAISE SQLSTATE 'OBUND';
EXCEPTION WHEN SQLSTATE 'OBUND' THEN
	NULL;
END $$;

-- Gives each open event a subtransaction, and nacks those that fail.
CREATE FUNCTION outbox._handle_batch(callers_path text, handler text, call text, batch outbox.message[],
	checks_each boolean)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	m outbox.message;
	outer_event constant text := coalesce(current_setting('outbox.handling', true), '');
BEGIN
	FOREACH m IN ARRAY batch LOOP
		CONTINUE WHEN NOT outbox._is_open(current_user, m.delivery_id, m.id);
		PERFORM set_config('outbox.handling', ARRAY[m.delivery_id, m.id]::text, true);
		BEGIN
			IF outbox._run_handler(callers_path, call, m) = 'false' THEN
				RAISE data_exception USING
					MESSAGE = format('handler %s returned false, which does not count as success',
						outbox._quoted(handler));
			ELSIF checks_each THEN
				PERFORM outbox._try_constraints();
			END IF;
		EXCEPTION WHEN OTHERS OR assert_failure THEN
			-- Trying again under the same snapshot could not help.
			IF SQLSTATE = '40001' AND NOT outbox._is_read_committed() THEN
				RAISE;
			END IF;
			PERFORM outbox.nack(m.delivery_id, ARRAY[m.id], format('%s (SQLSTATE %s)', left(SQLERRM, 2000), SQLSTATE));
		END;
	END LOOP;
	PERFORM set_config('outbox.handling', outer_event, true);
END $$;

CREATE FUNCTION outbox._process(callers_path text, subscription text, handler text, max_events int)
RETURNS int LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	batch constant outbox.message[] := ARRAY(SELECT m
		FROM outbox._take(current_user, 'process', subscription, max_events, NULL) m);
	call constant text := outbox._handler_call(callers_path, handler, 'outbox.message', NULL);
	outer_calls constant text := coalesce(current_setting('outbox.processing', true), '');
	is_handled boolean := false;
	checks_each boolean := false;
BEGIN
	IF cardinality(batch) = 0 THEN
		RETURN 0;
	END IF;
	PERFORM set_config('outbox.processing', (nullif(outer_calls, '')::text[] || subscription)::text, true);

	BEGIN
		PERFORM outbox._handle_batch(callers_path, handler, call, batch, false);
		is_handled := true;
		PERFORM outbox._try_constraints();
	EXCEPTION WHEN OTHERS THEN
		IF NOT is_handled THEN
			RAISE;
		END IF;

		-- The batch is undone.  Run it again and find the event to blame, unless the caller's own work fails the check.
		BEGIN
			PERFORM outbox._try_constraints();
			checks_each := true;
		EXCEPTION WHEN OTHERS THEN
			NULL;
		END;
		PERFORM outbox._handle_batch(callers_path, handler, call, batch, checks_each);
	END;

	PERFORM set_config('outbox.processing', outer_calls, true);
	RETURN outbox.ack((batch[1]).delivery_id);
END $$;

CREATE FUNCTION outbox.process(subscription text, handler text, max_events int DEFAULT 50) RETURNS int
RETURN outbox._process(current_setting('search_path'), subscription, handler, max_events);
