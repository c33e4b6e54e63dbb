-- Taking a batch under a lease.

CREATE FUNCTION outbox._is_testing() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN EXISTS (SELECT FROM outbox.testing_mark WHERE era = outbox._era());
END $$;

CREATE FUNCTION outbox._is_at_lease_limit(s outbox.subscription) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
BEGIN
	IF s.max_leases IS NULL THEN
		RETURN false;
	END IF;
	RETURN (SELECT count(*) FROM outbox.lease WHERE subscription = s.id) >= s.max_leases;
END $$;

-- What a read of a lane would find: 'work', only something to 'park', or NULL.
CREATE FUNCTION outbox._probe(s outbox.subscription, c outbox.cursor, with_own boolean) RETURNS text STABLE
LANGUAGE plpgsql AS $$
DECLARE
	busy constant record := outbox._busy(c);
	batch outbox._batch;
BEGIN
	IF busy.has_expired THEN
		RETURN 'work';
	ELSIF outbox._is_at_lease_limit(s) THEN
		RETURN NULL;
	END IF;
	batch := outbox._fill(s, c, busy.keys, 1, with_own, clock_timestamp());
	RETURN CASE WHEN batch.positions <> '{}' OR batch.is_long THEN 'work' WHEN batch.to_park <> '{}' THEN 'park' END;
END $$;

-- Reads a lane that the caller has locked, and returns the new lease, if any.  A NULL duration is for process(): that
-- lease never ends, but no other transaction ever sees it.
CREATE FUNCTION outbox._read_lane(s outbox.subscription, number int, max_events int, duration interval,
	with_own boolean)
RETURNS outbox.lease LANGUAGE plpgsql AS $$
DECLARE
	c outbox.cursor;
	busy record;
	batch outbox._batch;
	l outbox.lease;
	moment timestamptz;
	keys text[];
	withdrawn uuid[];
	retries_waited boolean;
	locked bigint[] := ARRAY[]::bigint[];
BEGIN
	SELECT * INTO c FROM outbox.cursor WHERE subscription = s.id AND lane = number ORDER BY revision DESC LIMIT 1;
	busy := outbox._busy(c);
	IF busy.has_expired THEN
		FOR l IN
			SELECT * FROM outbox.lease WHERE delivery_id = ANY (c.leases) AND lease_until <= clock_timestamp()
			FOR UPDATE SKIP LOCKED
		LOOP
			PERFORM outbox._expire(l);
		END LOOP;
		busy := outbox._busy(c);
	END IF;
	IF outbox._is_at_lease_limit(s) THEN
		RETURN NULL;
	END IF;

	moment := clock_timestamp();
	LOOP
		batch := outbox._fill(s, c, busy.keys, max_events, with_own, moment, locked);
		EXIT WHEN NOT batch.has_delayed AND batch.to_park = '{}';
		EXIT WHEN NOT EXISTS (
			SELECT FROM outbox.parked
			WHERE subscription = s.id AND position = ANY (batch.unparked || batch.to_park) AND rank IS NULL
				AND NOT outbox._try_lock_parked(s.id, position));

		-- To change a row that cancel_delayed() has deleted, the whole lane would wait for that transaction.
		locked := ARRAY(
			SELECT position FROM outbox.parked
			WHERE subscription = s.id AND lane = number AND due_at <= moment AND rank IS NULL AND xmax <> '0'
				AND NOT outbox._try_lock_parked(s.id, position));
	END LOOP;
	retries_waited := c.retry_debt > 0;
	c := batch.cursor;
	c.leases := busy.leases;
	l := ROW(NULL, coalesce(moment + duration, 'infinity'), s.id, batch.batch_limit, false, NULL, batch.positions,
		batch.ids,
		batch.keys)::outbox.lease;

	IF batch.unparked <> '{}' THEN
		SELECT array_agg(e.position), array_agg(e.id), array_agg(outbox._key_id(e.key)) INTO l.positions, l.ids, l.keys
		FROM unnest(outbox._in_publish_order(batch.positions)) AS i (position),
			LATERAL (SELECT * FROM outbox.event WHERE position = i.position LIMIT 1) e;

		-- A parked row stays during the lease only if it has attempts or an error to keep.
		WITH kept AS (
			UPDATE outbox.parked SET rank = NULL, not_before = NULL, due_at = NULL, behind_in = NULL
			WHERE subscription = s.id AND position = ANY (batch.unparked) AND position IN (SELECT unnest(l.positions))
				AND first_failed_at IS NOT NULL
			RETURNING position, key),
		removed AS (
			DELETE FROM outbox.parked
			WHERE subscription = s.id AND position = ANY (batch.unparked)
				AND position NOT IN (SELECT position FROM kept)
			RETURNING key)
		SELECT EXISTS (TABLE kept), ARRAY(SELECT key FROM kept UNION ALL TABLE removed) INTO l.has_parked, keys;
		PERFORM outbox._mark_fronts(s.id, keys);
	END IF;
	IF batch.to_park <> '{}' THEN
		PERFORM outbox._park(s, batch.to_park, moment);
	END IF;

	IF l.positions <> '{}' THEN
		l.delivery_id := outbox._new_delivery_id(s.id);
		l.is_open := array_fill(true, ARRAY[cardinality(l.positions)]);
		INSERT INTO outbox.lease SELECT (l).*;
		c.leases := c.leases || l.delivery_id;
		c.last_active := moment;
	END IF;
	PERFORM outbox._save_cursor(c);

	-- No fresh event could go, so the retries no longer wait for any.
	IF retries_waited AND c.retry_debt = 0 AND batch.is_long AND batch.positions = '{}' THEN
		RETURN outbox._read_lane(s, number, max_events, duration, with_own);
	END IF;

	-- An event that cannot be locked is being withdrawn.  It and its key wait for the outcome.
	IF batch.has_delayed THEN
		withdrawn := ARRAY(
			SELECT i.id FROM unnest(l.positions, l.ids) AS i (position, id)
			WHERE NOT EXISTS (SELECT FROM outbox.event WHERE position = i.position AND deliver_at IS NULL)
				AND NOT EXISTS (SELECT FROM outbox.event WHERE position = i.position FOR KEY SHARE SKIP LOCKED));
		IF withdrawn <> '{}' THEN
			PERFORM outbox._hand_back(l, withdrawn, false, NULL, '50 ms');
			SELECT * INTO l FROM outbox.lease WHERE delivery_id = l.delivery_id;
		END IF;
	END IF;
	RETURN l;
END $$;

-- A lease's open events as they are delivered, or with a NULL delivery_id any events.
CREATE FUNCTION outbox._messages(l outbox.lease) RETURNS SETOF outbox.message STABLE BEGIN ATOMIC
	SELECT e.id, e.topic, e.key, e.type, e.payload, e.payload_bytes, e.headers, e.version,
		coalesce(e.published_at, e.stored_at),
		1 + coalesce(CASE WHEN l.has_parked THEN
			(SELECT attempts FROM outbox.parked WHERE position = i.position AND subscription = l.subscription) END, 0),
		l.delivery_id
	FROM unnest(l.positions, l.is_open) AS i (position, is_open),
		LATERAL (SELECT * FROM outbox.event WHERE position = i.position LIMIT 1) e
	WHERE i.is_open IS NOT FALSE;
END;

-- Serves lease() and process().  It locks only a lane that has something to do, since the lock lasts for the
-- transaction.
CREATE FUNCTION outbox._take(caller outbox._caller, function text, name text, max_events int, duration interval)
RETURNS SETOF outbox.message LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	began constant timestamptz := clock_timestamp();
	with_own boolean := false;
	s outbox.subscription;
	candidate record;
	was_locked boolean;
	l outbox.lease;
BEGIN
	name := outbox._text(name, 'subscription');
	max_events := outbox._positive(max_events, 'max_events');
	duration := CASE WHEN function = 'lease' THEN outbox._duration(duration, 'duration') END;
	IF outbox._require(caller, 'consume', name, function)
		AND name = ANY (nullif(current_setting('outbox.processing', true), '')::text[])
	THEN
		RAISE object_in_use USING HINT = 'Its later events would overtake the rest of the batch. Return, and call again.',
			MESSAGE = format('a handler of subscription %s cannot call outbox.%s() on it', outbox._quoted(name),
				function);
	END IF;

	-- Under an older snapshot, one's own event could overtake an earlier one of its key that is not in view.
	IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
		with_own := duration IS NULL AND outbox._is_read_committed() OR outbox._is_testing();
	END IF;

	LOOP
		was_locked := false;
		s := outbox._subscription(name);
		EXIT WHEN s.paused;
		s.max_leases := CASE WHEN duration IS NOT NULL THEN s.max_leases END;

		-- If the very next event is the lane's own, that saves the probe.
		FOR candidate IN
			SELECT lane, cursor, s.max_leases IS NULL AND (
				SELECT key_hash % s.lanes = lane AND outbox._subject(topic) LIKE ANY (s.likes)
				FROM outbox.event WHERE position > (cursor).high_water ORDER BY position LIMIT 1) AS is_next
			FROM outbox._cursor WHERE subscription = s.id ORDER BY (cursor).last_active NULLS FIRST, lane
		LOOP
			CONTINUE WHEN candidate.is_next IS NOT TRUE AND outbox._probe(s, candidate.cursor, with_own) IS NULL;

			-- Leases in different lanes must count each other.
			IF s.max_leases IS NOT NULL AND s.lanes > 1 THEN
				PERFORM FROM outbox.subscription WHERE id = s.id FOR NO KEY UPDATE SKIP LOCKED;
				was_locked := NOT FOUND;
				EXIT WHEN was_locked;
				IF NOT outbox._is_read_committed() THEN
					PERFORM outbox._require_read_committed('lease');
				END IF;
			END IF;
			PERFORM FROM outbox.lane WHERE subscription = s.id AND number = candidate.lane FOR UPDATE SKIP LOCKED;
			was_locked := was_locked OR NOT FOUND;
			CONTINUE WHEN NOT FOUND;

			-- The topics or lanes may have changed before the lock.
			s := outbox._subscription(name);
			s.max_leases := CASE WHEN duration IS NOT NULL THEN s.max_leases END;
			l := outbox._read_lane(s, candidate.lane, max_events, duration, with_own);
			IF l.delivery_id IS NOT NULL THEN
				IF duration IS NOT NULL AND current_setting('synchronous_commit') <> 'on' THEN
					PERFORM outbox._commit_synchronously();
				END IF;
				RETURN QUERY SELECT * FROM outbox._messages(l);
				RETURN;
			END IF;
		END LOOP;

		EXIT WHEN NOT was_locked OR clock_timestamp() > began + interval '250 ms';
		PERFORM pg_sleep_for((clock_timestamp() - began) / 8);
	END LOOP;
END $$;

CREATE FUNCTION outbox.lease(subscription text, max_events int DEFAULT 100, duration interval DEFAULT '30s')
RETURNS SETOF outbox.message ROWS 100
BEGIN ATOMIC SELECT * FROM outbox._take(current_user, 'lease', subscription, max_events, duration); END;

CREATE FUNCTION outbox.consume(subscription text, max_events int DEFAULT 100)
RETURNS SETOF outbox.message ROWS 100 LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RAISE feature_not_supported USING MESSAGE = 'outbox.consume() is not in the portable edition',
		DETAIL = 'SQL cannot tell whether the query around it drops events, as a LIMIT or a WHERE would.',
		HINT = format('Use outbox.process(), or outbox.lease(%L, %s) and outbox.ack() in one transaction.',
			subscription, max_events);
END $$;
