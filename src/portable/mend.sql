-- Operator commands that mend, withdraw or erase events.

-- The events that have these ids.  One that is no default id, or that a publisher has used again, takes a pass over the
-- log.
CREATE FUNCTION outbox._positions_of(ids uuid[]) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
BEGIN
	IF EXISTS (
		SELECT FROM unnest(ids) id WHERE NOT EXISTS (SELECT FROM outbox._event_with_default_id(id))
			OR EXISTS (SELECT FROM outbox.idempotency_key
				WHERE key BETWEEN id::text AND id || '!' AND scope = 'outbox.import'))
	THEN
		RETURN ARRAY(SELECT position FROM outbox.event WHERE id IN (SELECT unnest(ids)));
	END IF;
	RETURN ARRAY(SELECT DISTINCT e.position FROM unnest(ids) AS i (id), outbox._event_with_default_id(i.id) e);
END $$;

CREATE FUNCTION outbox._require_events(ids uuid[]) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
DECLARE
	positions constant bigint[] := outbox._positions_of(ids);
	unknown uuid;
BEGIN
	SELECT unnest(ids) EXCEPT SELECT id FROM outbox.event WHERE position = ANY (positions) INTO unknown;
	IF FOUND THEN
		RAISE undefined_object USING MESSAGE = format('event %s does not exist', unknown),
			HINT = 'Take the ids from outbox.failures or outbox.trace(). The event may have been purged.';
	END IF;
	RETURN positions;
END $$;

-- Ends the expired leases that have any of these events, and refuses a live one.  The caller has locked the
-- subscription.
CREATE FUNCTION outbox._require_not_leased(s outbox.subscription, wanted bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	l outbox.lease;
BEGIN
	FOR l IN
		SELECT * FROM outbox.lease WHERE subscription = s.id AND EXISTS (
			SELECT FROM unnest(positions, is_open) AS i (position, is_open) WHERE i.is_open AND position = ANY (wanted))
	LOOP
		IF l.lease_until > clock_timestamp() THEN
			RAISE SQLSTATE 'OB006' USING MESSAGE = format('the event is leased in subscription %s',
				outbox._quoted(s.name)),
				DETAIL = format('The lease ends at %s.', l.lease_until),
				HINT = 'Pause the subscription, and wait until its worker has answered or the lease has ended.';
		END IF;
		PERFORM outbox._expire(l);
	END LOOP;
END $$;

-- Serves redrive() and discard().  Without has_ids it acts on all dead letters.
CREATE FUNCTION outbox._mend(caller outbox._caller, function text, name text, has_ids boolean, ids uuid[],
	force boolean)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	s outbox.subscription;
	chosen bigint[];
	keys text[];
	too_old timestamptz;
BEGIN
	PERFORM outbox._text(name, 'subscription'), outbox._required(force, 'force');
	ids := CASE WHEN has_ids IS NOT FALSE THEN outbox._array(ids, 'ids') END;
	PERFORM outbox._require(caller, 'admin', writer => function), outbox._require_read_committed(function);
	s := outbox._exclude_workers(name);

	IF ids IS NULL THEN
		chosen := ARRAY(SELECT position FROM outbox.parked
			WHERE subscription = s.id AND failed_at IS NOT NULL AND not_before = 'infinity');
	ELSIF function = 'redrive' THEN
		chosen := outbox._require_events(ids);
		chosen := ARRAY(SELECT position FROM outbox.parked
			WHERE subscription = s.id AND position = ANY (chosen) AND failed_at IS NOT NULL AND not_before IS NOT NULL);
	ELSE
		chosen := outbox._require_events(ids);
		PERFORM outbox._require_not_leased(s, chosen);
		PERFORM outbox._catch_up(s, max(position))
		FROM outbox._owed WHERE subscription = s.id AND place = 'unread'
			AND position = ANY (chosen) HAVING count(*) > 0;
		chosen := ARRAY(SELECT position FROM outbox.parked WHERE subscription = s.id AND position = ANY (chosen));
	END IF;
	IF chosen = '{}' THEN
		RETURN 0;
	END IF;

	IF function = 'discard' THEN
		PERFORM outbox._unpark(s.id, chosen);
	ELSE
		-- A failed attempt may have had its effect, and a consumer remembers that only for the default key retention.
		SELECT min(first_failed_at) INTO too_old FROM outbox.parked
		WHERE subscription = s.id AND position = ANY (chosen);
		IF NOT force AND too_old < clock_timestamp() - outbox._key_retention('*') THEN
			RAISE SQLSTATE 'OB003' USING MESSAGE = 'an event could take effect twice',
				DETAIL = format('It first failed at %s, and consumers remember an id only for the default key retention.', too_old),
				HINT = 'If a repeat would do no harm, pass force => true. Otherwise discard the event.';
		END IF;
		WITH revived AS (
			UPDATE outbox.parked p
			SET not_before = moment, due_at = CASE WHEN p.due_at IS NOT NULL THEN moment END,
				(attempts, batch_limit, failed_at, error) = (
					SELECT p.attempts, p.batch_limit, p.failed_at, p.error WHERE p.not_before < 'infinity'
					UNION ALL SELECT 0, NULL, NULL, NULL WHERE p.not_before = 'infinity')
			FROM clock_timestamp() AS moment
			WHERE p.subscription = s.id AND p.position = ANY (chosen) RETURNING p.key)
		SELECT array_agg(key) INTO keys FROM revived;
		PERFORM outbox._mark_fronts(s.id, keys);
	END IF;

	PERFORM outbox._record(caller, function, name, NULL, CASE
		WHEN ids IS NULL THEN 'all dead letters: ' || cardinality(chosen)
		ELSE (SELECT 'ids ' || string_agg(id::text, ' ') FROM outbox.event WHERE position = ANY (chosen)) END);
	RETURN cardinality(chosen);
END $$;

-- The default stands for all.  NULL cannot, since it is what array_agg() gives for no rows.
CREATE FUNCTION outbox.redrive(subscription text, ids uuid[] DEFAULT '{ffffffff-ffff-ffff-ffff-ffffffffffff}',
	force boolean DEFAULT false) RETURNS bigint
RETURN outbox._mend(current_user, 'redrive', subscription, ids <> '{ffffffff-ffff-ffff-ffff-ffffffffffff}', ids, force);

CREATE FUNCTION outbox.discard(subscription text, ids uuid[]) RETURNS bigint
RETURN outbox._mend(current_user, 'discard', subscription, true, ids, false);

CREATE FUNCTION outbox.discard(subscription text) RETURNS bigint
RETURN outbox._mend(current_user, 'discard', subscription, false, NULL, false);

-- Locks and returns the subscriptions that are owed any of these events.
CREATE FUNCTION outbox._exclude_readers(positions bigint[]) RETURNS SETOF outbox.subscription LANGUAGE plpgsql AS $$
DECLARE
	reader text;
BEGIN
	FOR reader IN
		SELECT name FROM outbox.subscription s
		WHERE EXISTS (SELECT FROM outbox._owed WHERE subscription = s.id AND position = ANY (positions) OFFSET 0)
		ORDER BY id
	LOOP
		RETURN NEXT outbox._exclude_workers(reader);
	END LOOP;
END $$;

CREATE FUNCTION outbox._amend(caller outbox._caller, function text, event_id uuid, new_payload jsonb, new_bytes bytea,
	reason text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	new_size int;
	positions bigint[];
BEGIN
	event_id := outbox._required(event_id, 'id');
	new_size := coalesce(outbox._check_size(length(new_bytes), 'payload'), outbox._json_size(new_payload, 'payload'));
	PERFORM outbox._require_utf8(new_payload::text, 'payload'), outbox._reason(reason),
		outbox._require(caller, 'admin', writer => function), outbox._require_read_committed(function);

	-- A seek or a new subscription could make the event owed again meanwhile, and lease it.
	LOCK outbox.topic_horizon IN EXCLUSIVE MODE;
	positions := outbox._require_events(ARRAY[event_id]);
	IF (SELECT count(DISTINCT (payload, payload_bytes)) FROM outbox.event WHERE position = ANY (positions)) > 1 THEN
		RAISE SQLSTATE 'OB006' USING MESSAGE = format('id %s belongs to events with different payloads', event_id),
			HINT = 'Discard the wrong event, and publish it again.';
	END IF;
	PERFORM outbox._require_not_leased(s, positions) FROM outbox._exclude_readers(positions) s;
	UPDATE outbox.event
	SET payload = new_payload, payload_bytes = new_bytes, size = new_size + coalesce(octet_length(headers::text), 0)
	WHERE position = ANY (positions);
	PERFORM outbox._record(caller, function, event_id::text, reason, NULL);
END $$;

CREATE FUNCTION outbox.amend(id uuid, payload jsonb, reason text) RETURNS void
RETURN outbox._amend(current_user, 'amend', id, payload, NULL, reason);

CREATE FUNCTION outbox.amend_bytes(id uuid, payload bytea, reason text) RETURNS void
RETURN outbox._amend(current_user, 'amend_bytes', id, NULL, payload, reason);

-- A read locks a delayed event before it hands it out.  So one that is locked here, and still not due, has reached no
-- worker.  A parked row that this misses is dropped when it falls due.
CREATE FUNCTION outbox._cancel_delayed(caller outbox._caller, by_id boolean, event_id uuid, of_topic text, of_key text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	e record;
	withdrawn bigint := 0;
BEGIN
	IF by_id THEN
		event_id := outbox._required(event_id, 'id');
	ELSE
		PERFORM outbox._text(of_topic, 'topic'), outbox._text(of_key, 'key', 1024);
	END IF;
	PERFORM outbox._require(caller, 'publish', of_topic, 'cancel_delayed');

	FOR e IN
		SELECT position, id, topic, deliver_at FROM outbox.event
		WHERE position = ANY (ARRAY(
			SELECT position FROM outbox.event WHERE by_id AND deliver_at > statement_timestamp() AND id = event_id
			UNION ALL
			SELECT position FROM outbox.event
			WHERE key = of_key AND deliver_at > statement_timestamp() AND topic = of_topic))
		ORDER BY position FOR UPDATE
	LOOP
		CONTINUE WHEN outbox._require(caller, 'publish', e.topic) AND e.deliver_at <= clock_timestamp();
		DELETE FROM outbox.event WHERE position = e.position;
		DELETE FROM outbox.parked
		WHERE ctid = ANY (ARRAY(SELECT ctid FROM outbox.parked WHERE position = e.position FOR UPDATE SKIP LOCKED));
		DELETE FROM outbox.idempotency_key
		WHERE scope = 'outbox.import' AND key IN (e.id::text, e.id || ' ' || e.topic) AND result = to_jsonb(e.topic);
		withdrawn := withdrawn + 1;
	END LOOP;
	RETURN withdrawn;
END $$;

CREATE FUNCTION outbox.cancel_delayed(id uuid) RETURNS boolean
RETURN outbox._cancel_delayed(current_user, true, id, NULL, NULL) > 0;

CREATE FUNCTION outbox.cancel_delayed(topic text, key text) RETURNS bigint
RETURN outbox._cancel_delayed(current_user, false, NULL, topic, key);

-- A lease keeps an erased event's id and the hash of its key, so that its worker can still answer.
CREATE FUNCTION outbox._erase_events(caller outbox._caller, topics text, of_key text, reason text)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	positions bigint[];
	erased bigint;
BEGIN
	-- subscribe() takes its topics as an array.  Written so here, they would match nothing, and the data would stay.
	IF outbox._text(topics, 'topics') LIKE '{%}' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'topics must be one pattern, not an array',
			HINT = 'Leave out the braces, as in ''users.*'', and make one call for each pattern.';
	END IF;
	PERFORM outbox._text(of_key, 'key', 1024), outbox._reason(reason),
		outbox._require(caller, 'admin', writer => 'erase_events'), outbox._require_read_committed('erase_events');

	-- A seek or a new subscription could make the events owed again meanwhile.
	LOCK outbox.topic_horizon IN EXCLUSIVE MODE;
	positions := ARRAY(SELECT position FROM outbox.event WHERE key = of_key AND outbox._matches(topics, topic));
	PERFORM outbox._unpark(s.id, positions) FROM outbox._exclude_readers(positions) s;
	DELETE FROM outbox.event WHERE position = ANY (positions);
	GET DIAGNOSTICS erased = ROW_COUNT;
	PERFORM outbox._record(caller, 'erase_events', topics, reason, 'events: ' || erased);
	RETURN erased;
END $$;

CREATE FUNCTION outbox.erase_events(topics text, key text, reason text) RETURNS bigint
RETURN outbox._erase_events(current_user, topics, key, reason);
