-- Saying what became of a delivery's events.

-- A delivery's id begins with its subscription's, so that it can be checked after the lease is gone.
CREATE FUNCTION outbox._new_delivery_id(subscription int) RETURNS uuid
RETURN encode(overlay(uuid_send(gen_random_uuid()) PLACING int4send(subscription) || bytea '\x0b0c' FROM 1),
	'hex')::uuid;

CREATE FUNCTION outbox._subscription_of(delivery_id uuid) RETURNS int IMMUTABLE
RETURN CASE WHEN substr(delivery_id::text, 10, 4) = '0b0c' THEN ('x' || left(delivery_id::text, 8))::bit(32)::int END;

-- Checks the caller, and returns a delivery's lease, which is NULL once it is finished.  A writer locks it.
CREATE FUNCTION outbox._find_lease(caller name, id uuid, writer text) RETURNS outbox.lease LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	name text;
	l outbox.lease;
BEGIN
	SELECT s.name INTO name FROM outbox.subscription s WHERE s.id = outbox._subscription_of(id);
	IF outbox._required(id, 'delivery_id') IS NOT NULL AND outbox._require(caller, 'consume', name, writer)
		AND writer IS NULL THEN
		SELECT * INTO l FROM outbox.lease WHERE delivery_id = id;
	ELSE
		SELECT * INTO l FROM outbox.lease WHERE delivery_id = id FOR UPDATE;
	END IF;

	IF FOUND THEN
		RETURN l;
	ELSIF NOT EXISTS (SELECT FROM outbox.subscription s WHERE s.id = outbox._subscription_of(id)) THEN
		RAISE undefined_object USING MESSAGE = format('delivery %s does not exist', id),
			HINT = 'Pass the delivery_id of a batch, not the id of an event. Its subscription may have been removed.';
	ELSIF EXISTS (SELECT FROM outbox.lost_lease WHERE delivery_id = id) THEN
		RAISE SQLSTATE 'OB005' USING MESSAGE = 'the delivery was lost',
			DETAIL = format('The lease of delivery %s expired and its events were taken again, or outbox.seek() voided it.', id),
			HINT = 'Stop working on the batch. Take a longer lease or a smaller batch, or call outbox.extend() in time.';
	END IF;
	RETURN NULL;
END $$;

CREATE FUNCTION outbox._require_in_lease(l outbox.lease, ids uuid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	stranger uuid;
BEGIN
	IF l.ids IS NULL OR ids IS NULL OR cardinality(ids) <= 100 AND ids <@ l.ids THEN
		RETURN;
	END IF;
	SELECT id INTO stranger FROM unnest(ids) id WHERE id NOT IN (SELECT unnest(l.ids));
	IF FOUND THEN
		RAISE undefined_object USING MESSAGE = format('event %s is not in delivery %s', stranger, l.delivery_id),
			HINT = 'Answer each event with the delivery_id that it came with.';
	END IF;
END $$;

-- What an ack from a handler of process() returns, or NULL if the ack is not one.  It changes nothing, since an event
-- is done when its handler returns.
CREATE FUNCTION outbox._ack_in_handler(l outbox.lease, ids uuid[]) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	handling constant uuid[] := nullif(current_setting('outbox.handling', true), '')::uuid[];
BEGIN
	IF handling[1] IS DISTINCT FROM l.delivery_id THEN
		RETURN NULL;
	ELSIF EXISTS (
		SELECT FROM outbox._named_with_their_keys(l, ids)
		WHERE is_named AND id <> handling[2] AND n > array_position(l.ids, handling[2]))
	THEN
		RAISE SQLSTATE 'OB006' USING MESSAGE = 'a handler cannot call outbox.ack() for events that it has not been given',
			HINT = 'Leave the call out: an event is done when its handler returns.';
	END IF;
	RETURN (handling[2] = ANY (ids))::int;
END $$;

CREATE FUNCTION outbox._ack(caller outbox._caller, id uuid)
RETURNS int LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	l constant outbox.lease := outbox._find_lease(caller, id, 'ack');
BEGIN
	IF l.lease_until = 'infinity' AND outbox._ack_in_handler(l, l.ids) IS NOT NULL THEN
		RETURN 1;
	ELSIF l.has_parked THEN
		DELETE FROM outbox.parked WHERE subscription = l.subscription AND position = ANY (ARRAY(
			SELECT position FROM unnest(l.positions, l.is_open) AS i (position, is_open) WHERE is_open));
	END IF;
	DELETE FROM outbox.lease WHERE delivery_id = l.delivery_id;
	RETURN coalesce(cardinality(array_remove(l.is_open, false)), 0);
END $$;

CREATE FUNCTION outbox.ack(delivery_id uuid) RETURNS int RETURN outbox._ack(current_user, delivery_id);

CREATE FUNCTION outbox._ack_some(caller outbox._caller, delivery uuid, ids uuid[])
RETURNS int LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	l outbox.lease;
	now_open boolean[];
	item record;
	done bigint[];
	too_early uuid;
BEGIN
	delivery := outbox._required(delivery, 'delivery_id');
	ids := outbox._array(ids, 'ids');
	l := outbox._find_lease(caller, delivery, 'ack');
	PERFORM outbox._require_in_lease(l, ids);
	IF l.lease_until = 'infinity' AND outbox._ack_in_handler(l, ids) IS NOT NULL THEN
		RETURN outbox._ack_in_handler(l, ids);
	END IF;

	now_open := l.is_open;
	FOR item IN
		SELECT *, bool_or(NOT is_named) OVER (PARTITION BY key ORDER BY n) AND key IS NOT NULL AS follows_open
		FROM outbox._named_with_their_keys(l, ids)
	LOOP
		CONTINUE WHEN NOT item.is_named;
		too_early := CASE WHEN item.follows_open THEN item.id ELSE too_early END;
		now_open[item.n] := false;
		done := done || item.position;
	END LOOP;
	IF too_early IS NULL AND cardinality(ids) > coalesce(cardinality(done), 0) THEN
		SELECT id INTO too_early
		FROM outbox.parked p, LATERAL (SELECT id FROM outbox.event WHERE position = p.position LIMIT 1) e
		WHERE p.behind_in = delivery AND e.id = ANY (ids);
	END IF;
	IF too_early IS NOT NULL THEN
		RAISE SQLSTATE 'OB006' USING MESSAGE = format('event %s cannot be acknowledged', too_early),
			DETAIL = 'An earlier event of its key is open, or was handed back.',
			HINT = 'Answer a key''s events in order, and pass over those whose ids outbox.nack() returns.';
	ELSIF done IS NULL THEN
		RETURN 0;
	ELSIF l.has_parked THEN
		DELETE FROM outbox.parked WHERE subscription = l.subscription AND position = ANY (done);
	END IF;
	PERFORM outbox._save_lease(delivery, now_open);
	RETURN cardinality(done);
END $$;

CREATE FUNCTION outbox.ack(delivery_id uuid, ids uuid[]) RETURNS int
RETURN outbox._ack_some(current_user, delivery_id, ids);

-- Serves nack() and both forms of release().
CREATE FUNCTION outbox._return_events(caller outbox._caller, function text, delivery uuid, has_ids boolean, ids uuid[],
	error text, retry_in interval)
RETURNS uuid[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	l outbox.lease;
BEGIN
	delivery := outbox._required(delivery, 'delivery_id');
	ids := CASE WHEN has_ids THEN outbox._array(ids, 'ids') END;
	IF retry_in IS NOT NULL OR function <> 'nack' THEN
		retry_in := outbox._delay(coalesce(retry_in, '0'), 'retry_in');
	END IF;
	l := outbox._find_lease(caller, delivery, function);
	IF l.delivery_id IS NULL THEN
		RETURN '{}'::uuid[];
	END IF;
	PERFORM outbox._require_in_lease(l, ids);

	-- If a crash or a failover opened these events again, the worker's ack of the rest would cover them too.
	IF l.lease_until <> 'infinity' THEN
		PERFORM outbox._commit_synchronously();
	END IF;
	RETURN outbox._hand_back(l, coalesce(ids, l.ids), function = 'nack', error, retry_in,
		CASE WHEN function <> 'nack' THEN l.batch_limit END);
END $$;

CREATE FUNCTION outbox.nack(delivery_id uuid, ids uuid[], error text DEFAULT NULL, retry_in interval DEFAULT NULL)
RETURNS uuid[] RETURN outbox._return_events(current_user, 'nack', delivery_id, true, ids, error, retry_in);

CREATE FUNCTION outbox.release(delivery_id uuid) RETURNS int
RETURN cardinality(outbox._return_events(current_user, 'release', delivery_id, false, NULL, NULL, NULL));

CREATE FUNCTION outbox.release(delivery_id uuid, ids uuid[], error text DEFAULT NULL, retry_in interval DEFAULT NULL)
RETURNS uuid[] RETURN outbox._return_events(current_user, 'release', delivery_id, true, ids, error, retry_in);

CREATE FUNCTION outbox._extend(caller outbox._caller, delivery uuid, duration interval)
RETURNS timestamptz LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	until timestamptz;
BEGIN
	delivery := outbox._required(delivery, 'delivery_id');
	duration := outbox._duration(duration, 'duration');
	IF coalesce((outbox._find_lease(caller, delivery, 'extend')).lease_until, 'infinity') = 'infinity' THEN
		RAISE SQLSTATE 'OB006' USING MESSAGE = format('delivery %s has no lease to extend', delivery),
			HINT = 'Extend a lease only while some of its events are open.';
	END IF;
	UPDATE outbox.lease SET lease_until = clock_timestamp() + duration
	WHERE delivery_id = delivery RETURNING lease_until INTO until;
	RETURN until;
END $$;

CREATE FUNCTION outbox.extend(delivery_id uuid, duration interval) RETURNS timestamptz
RETURN outbox._extend(current_user, delivery_id, duration);

CREATE FUNCTION outbox._lease_errors(caller outbox._caller, delivery uuid)
RETURNS TABLE (id uuid, error text, failed_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	l constant outbox.lease := outbox._find_lease(caller, delivery, NULL);
BEGIN
	RETURN QUERY
	SELECT i.id, p.error, p.failed_at
	FROM unnest(l.positions, l.ids, l.is_open) WITH ORDINALITY AS i (position, id, is_open, n)
		JOIN outbox.parked p ON p.position = i.position AND p.subscription = l.subscription
	WHERE i.is_open AND p.failed_at IS NOT NULL ORDER BY i.n;
END $$;

CREATE FUNCTION outbox.lease_errors(delivery_id uuid) RETURNS TABLE (id uuid, error text, failed_at timestamptz) ROWS 10
BEGIN ATOMIC SELECT * FROM outbox._lease_errors(current_user, delivery_id); END;
