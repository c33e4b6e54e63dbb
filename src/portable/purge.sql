-- Deleting old keys and events.
--
-- An index by age would add to the cost of every write.  So a sweep goes through each table, a piece in each
-- transaction.  The caller has locked the table's horizon, and runs at READ COMMITTED.

-- Deletes the expired keys in 128 blocks.  Returns the next block, or NULL at the end.
CREATE FUNCTION outbox._purge_keys(block bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	moment constant timestamptz := clock_timestamp();
	default_keep constant interval := outbox._key_retention('*');
BEGIN
	WITH purged AS (
		DELETE FROM outbox.idempotency_key WHERE ctid = ANY (ARRAY(
			SELECT k.ctid FROM outbox.idempotency_key k LEFT JOIN outbox.retention r USING (scope)
			WHERE k.ctid >= format('(%s,0)', block)::tid AND k.ctid < format('(%s,0)', block + 128)::tid
				AND k.completed_at IS NOT NULL
				AND greatest(k.completed_at, k.issued_at) + outbox._span(coalesce(r.keep, default_keep)) <= moment
			FOR UPDATE OF k SKIP LOCKED))
		RETURNING scope, issued_at)
	INSERT INTO outbox.horizon AS h
	SELECT scope, max(issued_at) FROM purged WHERE issued_at IS NOT NULL GROUP BY scope
	ON CONFLICT (scope) DO UPDATE SET issued_at = greatest(h.issued_at, excluded.issued_at);

	RETURN CASE WHEN (block + 128) * current_setting('block_size')::int < pg_relation_size('outbox.idempotency_key')
		THEN block + 128 END;
END $$;

-- Up to which position a topic's events may be purged.  Events that nothing has matched wait for a subscription.
CREATE FUNCTION outbox._purgeable_through(topic text) RETURNS bigint STABLE
RETURN CASE
	WHEN EXISTS (SELECT FROM outbox.subscription s WHERE outbox._subject(topic) LIKE ANY (s.likes))
		OR EXISTS (SELECT FROM outbox.topic_retention r WHERE outbox._matches(r.topics, topic))
	THEN 9223372036854775807
	ELSE (SELECT coalesce(max(f.last_position), 0) FROM outbox.former_subscription f
		WHERE outbox._subject(topic) LIKE ANY (f.likes))
END;

-- Deletes what has expired and is not owed, of 10,000 events.  Returns the last position looked at, or NULL once the
-- events are too young for any retention.  An event moves between the places where it is owed within one transaction,
-- so this one statement finds it in one of them.
CREATE FUNCTION outbox._purge_events(after bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	moment constant timestamptz := clock_timestamp();
	youngest constant timestamptz := moment - (SELECT outbox._span(min(keep)) FROM outbox._event_retention);
	reached bigint;
BEGIN
	WITH piece AS MATERIALIZED (
		SELECT * FROM (
			SELECT position, era, xid, key_hash, topic, stored_at FROM outbox.event WHERE position > after
			ORDER BY position LIMIT 10000) e
		WHERE stored_at <= youngest),
	topic AS MATERIALIZED (
		SELECT topic, outbox._purgeable_through(topic) AS through, moment - outbox._span(coalesce(
			(SELECT max(keep) FROM outbox.topic_retention WHERE outbox._matches(topics, topic)),
			(SELECT keep FROM outbox._event_retention WHERE topics = '*'))) AS kept_after
		FROM piece GROUP BY topic),
	reader AS MATERIALIZED (
		SELECT t.topic, s.lanes, c.lane, c.cursor
		FROM topic t JOIN outbox.subscription s ON outbox._subject(t.topic) LIKE ANY (s.likes)
			JOIN outbox._cursor c ON c.subscription = s.id),
	unneeded AS (
		SELECT position FROM piece e JOIN topic t USING (topic)
		WHERE e.stored_at <= t.kept_after AND e.position <= t.through
			AND NOT EXISTS (SELECT FROM outbox.parked p WHERE p.position = e.position OFFSET 0)
		EXCEPT
		SELECT position FROM piece e JOIN reader r USING (topic)
		WHERE e.key_hash % r.lanes = r.lane AND NOT outbox._has_read(r.cursor, e.era, e.xid, e.position)
		EXCEPT
		SELECT position FROM outbox.lease l, unnest(l.positions, l.is_open) AS i (position, is_open) WHERE i.is_open),
	purged AS (
		DELETE FROM outbox.event WHERE position = ANY (ARRAY(
			SELECT position FROM outbox.event WHERE position = ANY (ARRAY(TABLE unneeded)) FOR UPDATE SKIP LOCKED))
		RETURNING topic, stored_at),
	noted AS (
		INSERT INTO outbox.topic_horizon AS h SELECT topic, max(stored_at) FROM purged GROUP BY topic
		ON CONFLICT (topic) DO UPDATE SET stored_at = greatest(h.stored_at, excluded.stored_at))
	SELECT max(position) INTO reached FROM piece;
	RETURN reached;
END $$;

-- Does the next piece of a sweep if one is due, and says whether there is more.  A new sweep begins after a 24th of the
-- shortest retention or an hour, whichever is less, and later if the last one was long.
CREATE FUNCTION outbox._sweep(of_task text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	state outbox.sweep;
	shortest interval;
BEGIN
	IF EXISTS (SELECT FROM outbox.sweep WHERE task = of_task AND next_sweep_at > clock_timestamp()) THEN
		RETURN false;
	END IF;
	BEGIN
		EXECUTE format('LOCK outbox.%I IN EXCLUSIVE MODE NOWAIT', CASE of_task WHEN 'keys' THEN 'horizon'
			ELSE 'topic_horizon' END);
	EXCEPTION WHEN lock_not_available THEN
		RETURN false;
	END;

	DELETE FROM outbox.sweep WHERE task = of_task RETURNING * INTO state;
	IF of_task = 'keys' THEN
		state.next_place := outbox._purge_keys(coalesce(state.next_place, 0));
		shortest := (SELECT min(keep) FROM outbox.retention);
	ELSE
		state.next_place := outbox._purge_events(coalesce(state.next_place, 0));
		shortest := (SELECT min(keep) FROM outbox._event_retention);
	END IF;

	IF state.next_place IS NOT NULL THEN
		INSERT INTO outbox.sweep VALUES (of_task, state.next_place, coalesce(state.pieces, 0) + 1, '-infinity');
	ELSE
		INSERT INTO outbox.sweep VALUES (of_task, 0, 0,
			clock_timestamp() + greatest(least(shortest / 24, '1 hour'), make_interval(secs => state.pieces - 20)));
	END IF;
	RETURN state.next_place IS NOT NULL;
END $$;
