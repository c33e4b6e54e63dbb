-- Choosing a lane's next batch.  Nothing here writes, so peek() and wait() run the same code as a read.

-- A lane's leases that are still open, the keys that they hold, and whether any has expired.  Ask before _fill(): then
-- an event that is being handed back is seen either here or in its key's queue.
CREATE FUNCTION outbox._busy(c outbox.cursor, OUT leases uuid[], OUT keys bigint[], OUT has_expired boolean)
STABLE LANGUAGE plpgsql AS $$
DECLARE
	l record;
BEGIN
	leases := '{}';
	keys := '{}';
	has_expired := false;
	FOR l IN
		SELECT delivery_id, lease_until, CASE WHEN true = ALL (is_open) THEN lease.keys
			ELSE ARRAY(SELECT key FROM unnest(lease.keys, is_open) AS i (key, is_open) WHERE i.is_open) END AS keys
		FROM outbox.lease WHERE delivery_id = ANY (c.leases)
	LOOP
		leases := leases || l.delivery_id;
		keys := keys || array_remove(l.keys, NULL);
		has_expired := has_expired OR l.lease_until <= clock_timestamp();
	END LOOP;
END $$;

-- Whether the transaction that last locked a row is still open.  Only a caller that has not written can be sure that
-- this is another, and a lock from a subtransaction can go unnoticed.  Either costs no more than a read that finds
-- nothing.
CREATE FUNCTION outbox._is_locked(locker xid) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
	snapshot constant pg_snapshot := pg_current_snapshot();
BEGIN
	RETURN pg_current_xact_id_if_assigned() IS NULL AND locker <> '0'
		AND (age(xid(pg_snapshot_xmax(snapshot)))::bigint - age(locker) BETWEEN 0 AND 1000
			OR locker IN (SELECT xid(pg_snapshot_xip(snapshot))));
END $$;

-- The position of the last event in a key's queue.
CREATE FUNCTION outbox._last_in_queue(of_subscription int, of_key text) RETURNS SETOF bigint STABLE BEGIN ATOMIC
	SELECT position FROM outbox.parked WHERE key = of_key AND subscription = of_subscription AND rank IS NOT NULL
	ORDER BY rank DESC LIMIT 1;
END;

-- Takes from the parked rows, then from late transactions, and then from above high_water.  That is each key's order
-- too.  Unless with_own, it stops at an event of its own transaction.  Being STABLE, it has one snapshot throughout.
-- It passes over the parked rows that cancel_delayed() is deleting: those in "withdrawn", and those that it can tell.
CREATE FUNCTION outbox._fill(s outbox.subscription, c outbox.cursor, busy bigint[], max_events int, with_own boolean,
	moment timestamptz, withdrawn bigint[] DEFAULT '{}', retry_room int DEFAULT NULL)
RETURNS outbox._batch STABLE LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
	max_bytes constant int := 64 * 1024 * 1024;
	long_stretch constant int := 5000;
	started constant outbox.cursor := c;
	own_xid constant xid8 := CASE WHEN NOT with_own THEN pg_current_xact_id_if_assigned() END;
	taken bigint[] := ARRAY[]::bigint[];
	ids uuid[];
	keys bigint[];
	has_parked boolean;
	unparked bigint[] := ARRAY[]::bigint[];
	to_park bigint[] := ARRAY[]::bigint[];
	blocked bigint[] := busy;	-- keys whose arrivals must wait
	room int := max_events;
	bytes bigint := 0;
	narrowed_to int;
	has_delayed boolean := false;
	is_long boolean := false;
	retries int := 0;
	retries_left boolean := false;
	is_retry boolean;
	not_due_key bigint;
	e record;
	log record;
	late record;
	has_new_snapshot boolean := false;
	asked bigint;
	read_to bigint;
BEGIN
	-- While fresh events wait, retries get a quarter.
	retry_room := coalesce(retry_room, CASE WHEN c.retry_debt > 0 THEN 0 ELSE (max_events - 1) / 4 + 1 END);

	PERFORM FROM outbox.parked WHERE subscription = s.id AND lane = c.lane AND due_at IS NOT NULL LIMIT 1;
	has_parked := FOUND;
	<<parked>>
	FOREACH is_retry IN ARRAY CASE WHEN has_parked THEN '{true,false}' ELSE '{}'::boolean[] END LOOP
		FOR e IN
			SELECT q.position, outbox._key_id(q.key) AS key, q.rank, q.not_before, q.batch_limit,
				coalesce(v.size, 0) AS size, v.deliver_at,
				CASE WHEN q.rank IS NULL THEN (SELECT * FROM outbox._last_in_queue(s.id, q.key)) END AS last_in_queue
			FROM (
				SELECT * FROM outbox.parked p
				WHERE subscription = s.id AND lane = c.lane AND (failed_at IS NOT NULL) = is_retry AND due_at <= moment
					AND (rank IS NOT NULL OR xmax = '0'
						OR position NOT IN (SELECT unnest(withdrawn)) AND NOT outbox._is_locked(xmax))
					AND (rank IS NULL OR outbox._key_id(key) NOT IN (SELECT unnest(busy)) AND rank = (
						SELECT rank FROM outbox.parked WHERE key = p.key AND subscription = s.id AND rank IS NOT NULL
						ORDER BY rank LIMIT 1))
				ORDER BY due_at, position OFFSET 0
			) front CROSS JOIN LATERAL (
				SELECT front.* WHERE front.rank IS NULL
				UNION ALL
				(SELECT * FROM outbox.parked WHERE key = front.key AND subscription = s.id AND rank >= front.rank
				 ORDER BY rank LIMIT max_events)
			) q LEFT JOIN LATERAL (SELECT size, deliver_at FROM outbox.event WHERE position = q.position LIMIT 1) v
				ON true
		LOOP
			IF e.not_before > moment OR e.key = not_due_key AND e.rank IS NOT NULL THEN
				not_due_key := e.key;
			ELSIF e.rank IS NULL
				AND (e.key = ANY (blocked) OR e.last_in_queue IS NOT NULL AND e.last_in_queue <> ALL (unparked))
			THEN
				to_park := to_park || e.position;
				blocked := CASE WHEN e.key = ANY (blocked) THEN blocked ELSE blocked || e.key END;
				is_long := cardinality(to_park) >= long_stretch;
				EXIT parked WHEN is_long;
			ELSIF is_retry AND retries >= retry_room THEN
				retries_left := true;
				EXIT;
			ELSIF e.batch_limit <= cardinality(taken) OR bytes > 0 AND bytes + e.size > max_bytes THEN
				room := 0;
				EXIT parked;
			ELSE
				narrowed_to := least(narrowed_to, e.batch_limit);
				room := least(room, e.batch_limit - cardinality(taken)) - 1;
				taken := taken || e.position;
				unparked := unparked || e.position;
				bytes := bytes + e.size;
				retries := retries + is_retry::int;
				has_delayed := has_delayed OR e.deliver_at IS NOT NULL;
				EXIT parked WHEN room = 0;
			END IF;
		END LOOP;
	END LOOP;

	SELECT (SELECT id FROM outbox.era) AS era, (SELECT max(position) FROM outbox.event) AS last,
		(SELECT min(position) + 250000 FROM outbox.event WHERE position > c.high_water) AS reach
	INTO log;
	IF c.high_water > coalesce(pg_sequence_last_value('outbox.event_position'), 0) THEN
		RAISE object_not_in_prerequisite_state USING MESSAGE = 'sequence outbox.event_position has gone back',
			HINT = 'The event_sequence row of outbox.health has the repair.';
	END IF;

	<<arrivals>>
	WHILE room > 0 AND cardinality(to_park) < long_stretch LOOP
		IF c.late = '{}' AND NOT has_new_snapshot THEN
			late := outbox._late(c);
			is_long := is_long OR late.events >= long_stretch;
			IF c.era = log.era THEN
				c := outbox._with_snapshot(c, log.era);
				has_new_snapshot := true;
			ELSE
				-- After a restore, first finish the old era, all of which is in view.  Then begin the new with nothing
				-- seen.
				c.unseen := '{}';
				c.unseen_from := CASE WHEN late.events > 0 THEN xid8 '9223372036854775807' ELSE '0' END;
				c.era := CASE WHEN late.events > 0 THEN c.era ELSE log.era END;
				c.reader := '0';
				c.late_read := 0;
				CONTINUE WHEN late.events = 0;
			END IF;
			c.late := late.xids;
		END IF;

		asked := room + cardinality(to_park)::bigint;
		read_to := NULL;
		FOR e IN
			SELECT position, id, outbox._key_id(key) AS key, size, deliver_at,
				xid = own_xid AND era = log.era AS is_own,
				blocked <> '{}' AND outbox._key_id(key) IN (SELECT unnest(blocked)) OR has_parked AND (
					SELECT last NOT IN (SELECT unnest(unparked))
					FROM outbox._last_in_queue(s.id, a.key) AS last) AS must_wait
			FROM (
				(SELECT t.* FROM unnest(c.late) AS late_xid, LATERAL (
					SELECT position, id, key, size, deliver_at, xid, era FROM outbox.event
					WHERE era = c.era AND xid >= late_xid AND xid <= late_xid AND position > c.late_read
						AND position <= c.high_water
						AND key_hash % s.lanes = c.lane AND outbox._subject(topic) LIKE ANY (s.likes)
					ORDER BY xid, position LIMIT asked) t
				 WHERE c.late <> '{}' ORDER BY position LIMIT asked)
				UNION ALL
				(SELECT position, id, key, size, deliver_at, xid, era FROM outbox.event
				 WHERE c.late = '{}' AND position > c.high_water AND position <= log.reach
					AND key_hash % s.lanes = c.lane AND outbox._subject(topic) LIKE ANY (s.likes)
				 ORDER BY position LIMIT asked)
			) a
		LOOP
			IF e.is_own OR bytes + e.size > max_bytes AND bytes > 0 THEN
				room := 0;
				EXIT;
			ELSIF e.must_wait OR e.deliver_at > moment THEN
				to_park := to_park || e.position;
			ELSE
				taken := taken || e.position;
				ids := ids || e.id;
				keys := keys || e.key;
				room := room - 1;
				bytes := bytes + e.size;
				has_delayed := has_delayed OR e.deliver_at IS NOT NULL;
			END IF;
			read_to := e.position;
			asked := asked - 1;
			EXIT WHEN room = 0;
		END LOOP;

		IF c.late <> '{}' THEN
			c.late_read := coalesce(read_to, c.late_read);
			c.late := CASE WHEN room > 0 AND asked > 0 THEN '{}' ELSE c.late END;
		ELSIF room > 0 AND asked > 0 THEN
			c.high_water := greatest(c.high_water, least(log.reach, log.last));
			EXIT;
		ELSE
			c.high_water := coalesce(read_to, c.high_water);
		END IF;
	END LOOP;

	-- Retries get the room that is left.  But beginning again forgets what was passed, so after much of that they wait.
	IF room > 0 AND retries_left THEN
		IF cardinality(to_park) <= greatest(max_events, 100) THEN
			RETURN outbox._fill(s, started, busy, max_events, with_own, moment, withdrawn, retries + room);
		END IF;
		is_long := true;
	END IF;
	c.retry_debt := CASE WHEN retry_room <= (max_events - 1) / 4 + 1 AND room = 0
		THEN greatest(c.retry_debt + 4 * retries - cardinality(taken), 0) ELSE 0 END;
	RETURN (c, taken, ids, keys, unparked, to_park, narrowed_to, has_delayed,
		is_long OR cardinality(to_park) >= long_stretch OR c.high_water - started.high_water >= long_stretch);
END $$;

-- Puts a batch in publish order, as far as that keeps each key's order.
CREATE FUNCTION outbox._in_publish_order(positions bigint[]) RETURNS bigint[] STABLE LANGUAGE plpgsql AS $$
BEGIN
	RETURN ARRAY(
		SELECT i.position
		FROM unnest(positions) WITH ORDINALITY AS i (position, n),
			LATERAL (SELECT key FROM outbox.event WHERE position = i.position LIMIT 1) e
		ORDER BY CASE WHEN e.key IS NULL THEN i.position
			ELSE max(i.position) OVER (PARTITION BY e.key ORDER BY i.n) END, i.n);
END $$;
