-- Returning events from a worker to their keys' queues.  The caller has locked the lease, and needs no lane.

-- A lease's open events that have these ids, and the other open ones of their keys.
CREATE FUNCTION outbox._named_with_their_keys(l outbox.lease, named uuid[])
RETURNS TABLE (n bigint, "position" bigint, id uuid, key bigint, is_named boolean) IMMUTABLE BEGIN ATOMIC
	WITH item AS (
		SELECT i.n, i.position, i.id, i.key, i.id IN (SELECT unnest(named)) AS is_named
		FROM (SELECT generate_subscripts(l.is_open, 1), unnest(l.positions), unnest(l.ids), unnest(l.keys),
			unnest(l.is_open))
			AS i (n, position, id, key, is_open)
		WHERE i.is_open)
	SELECT * FROM item WHERE item.is_named OR item.key IN (SELECT i.key FROM item i WHERE i.is_named);
END;

-- Stores which of a lease's events are still open, or removes a lease that has none.
CREATE FUNCTION outbox._save_lease(id uuid, now_open boolean[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF true = ANY (now_open) THEN
		UPDATE outbox.lease SET is_open = now_open WHERE delivery_id = id;
	ELSE
		DELETE FROM outbox.lease WHERE delivery_id = id;
	END IF;
END $$;

-- Hands back the open events with these ids, and the open ones after them in their keys.  Returns the ids of all.
--
-- "failed" counts an attempt, and then an event can die unless it is "spared".  A NULL delay is the backoff, less up to
-- a fifth so that events that failed together drift apart.  With given_up_at the events die at once.
CREATE FUNCTION outbox._hand_back(l outbox.lease, ids uuid[], failed boolean, error text, delay interval,
	batch_limit int DEFAULT NULL, spared boolean DEFAULT false, given_up_at timestamptz DEFAULT NULL)
RETURNS uuid[] LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	moment constant timestamptz := clock_timestamp();
	failed_at constant timestamptz := CASE WHEN failed OR error IS NOT NULL THEN coalesce(given_up_at, moment) END;
	s outbox.subscription;
	item record;
	old record;
	returned uuid[] := '{}'::uuid[];
	now_open boolean[] := l.is_open;
	keys text[];
BEGIN
	SELECT * INTO s FROM outbox.subscription o WHERE o.id = l.subscription;
	error := left(error, 8192);
	WHILE octet_length(error) > 8192 LOOP
		error := left(error, -((octet_length(error) - 8192 + 3) / 4));
	END LOOP;

	FOR item IN
		SELECT i.position, i.id, i.n, i.is_named, e.key, e.key_hash, front.position AS old_front,
			least(front.rank, 0) - cardinality(now_open) + i.n - 1 AS rank
		FROM (
			SELECT u.*, bool_or(u.is_named) OVER (PARTITION BY u.key ORDER BY u.n) AND u.key IS NOT NULL AS follows
			FROM outbox._named_with_their_keys(l, ids) u
		) i LEFT JOIN LATERAL (SELECT * FROM outbox.event e WHERE e.position = i.position LIMIT 1) e ON true
		LEFT JOIN LATERAL (
			SELECT p.position, p.rank FROM outbox.parked p
			WHERE p.key = e.key AND p.subscription = s.id AND p.rank IS NOT NULL
			ORDER BY p.rank LIMIT 1) front ON true
		WHERE i.is_named OR i.follows ORDER BY i.n
	LOOP
		now_open[item.n] := false;
		returned := returned || item.id;
		-- An event that was erased or withdrawn leaves nothing behind.
		CONTINUE WHEN item.key_hash IS NULL;

		IF item.old_front IS NOT NULL THEN
			UPDATE outbox.parked p SET due_at = NULL
			WHERE p.position = item.old_front AND p.subscription = s.id AND p.due_at IS NOT NULL;
		END IF;
		DELETE FROM outbox.parked p WHERE p.position = item.position AND p.subscription = s.id RETURNING * INTO old;
		old.attempts := coalesce(old.attempts, 0);
		old.not_before := moment;
		IF item.is_named THEN
			IF failed_at IS NOT NULL THEN
				old.error := error;
				old.failed_at := failed_at;
				old.first_failed_at := coalesce(old.first_failed_at, failed_at);
			END IF;
			old.attempts := least(old.attempts + failed::int, 1000000000);
			old.not_before := CASE
				WHEN given_up_at IS NOT NULL OR failed AND old.attempts >= s.max_attempts AND NOT spared THEN 'infinity'
				ELSE moment + coalesce(delay,
					make_interval(secs => (1 - random() / 5) * least(extract(epoch FROM s.max_backoff),
					extract(epoch FROM s.backoff) * 2 ^ least(old.attempts - 1, 60)))) END;
		END IF;
		IF item.key IS NULL OR old.not_before = 'infinity' AND NOT s.dead_holds_key THEN
			item.rank := NULL;
		END IF;
		INSERT INTO outbox.parked
		VALUES (item.position, s.id, item.key_hash % s.lanes, item.rank, old.not_before,
			CASE WHEN item.rank IS NULL THEN old.not_before END, old.attempts, batch_limit, old.failed_at,
				old.first_failed_at,
			CASE WHEN NOT item.is_named THEN l.delivery_id END, item.key, old.error);
		keys := keys || item.key;
	END LOOP;

	PERFORM outbox._mark_fronts(s.id, keys), outbox._save_lease(l.delivery_id, now_open);
	RETURN returned;
END $$;

-- Ends a lease whose time is up.  Nobody knows which event killed the worker, or if any did.  So the batch comes again
-- in halves, then one event at a time, and only an event that was alone can die.
CREATE FUNCTION outbox._expire(l outbox.lease) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	open_count constant int := cardinality(array_remove(l.is_open, false));
	may_halve boolean;
BEGIN
	INSERT INTO outbox.lost_lease VALUES (l.delivery_id, clock_timestamp());
	IF l.lease_until < clock_timestamp() - outbox._key_retention('*') THEN
		PERFORM outbox._hand_back(l, l.ids, true, 'the lease expired longer ago than the default key retention, '
			'so delivering the event again could repeat its effect', '0', given_up_at => l.lease_until);
		RETURN;
	END IF;

	-- Halving must not use up the last attempt.  One that has failed alone waits for its backoff.
	SELECT l.batch_limit IS NULL AND s.max_attempts >= 3 + (SELECT coalesce(max(attempts), 0) FROM outbox.parked
		WHERE subscription = s.id AND position = ANY (l.positions) AND not_before IS NULL)
	INTO may_halve FROM outbox.subscription s WHERE s.id = l.subscription;
	PERFORM outbox._hand_back(l, l.ids, true, 'the lease expired', CASE WHEN l.batch_limit = 1 THEN NULL
		ELSE interval '0' END,
		CASE WHEN may_halve THEN (open_count + 1) / 2 ELSE 1 END, spared => open_count > 1);
END $$;
