-- Events that a cursor has passed and that are still owed.
--
-- Each key has a queue, ordered by rank.  A read appends to it with ranks above zero, under the lane's lock.  The one
-- lease that holds the key hands events back in front with ranks below zero, under the lease's lock.  So the two never
-- clash.
--
-- Only the front of a queue has a due_at, so a read finds the keys that can go on and never scans those that are held.
-- After a race a second row may have one too, which reads pass over.  A row that holds nothing back has no rank: an
-- event with no key, one whose deliver_at has not come, and a dead letter that lets its key go on.

-- Gives the front of each of these keys' queues its due_at.
CREATE FUNCTION outbox._mark_fronts(of_subscription int, keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	UPDATE outbox.parked p SET due_at = p.not_before
	WHERE p.subscription = of_subscription AND p.due_at IS DISTINCT FROM p.not_before AND p.position = ANY (ARRAY(
		SELECT (SELECT position FROM outbox.parked
			WHERE key = k.key AND subscription = of_subscription AND rank IS NOT NULL ORDER BY rank LIMIT 1)
		FROM (SELECT DISTINCT unnest(keys)) AS k (key)));
END $$;

-- Locks a parked row, unless another transaction has.
CREATE FUNCTION outbox._try_lock_parked(of_subscription int, place bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	PERFORM FROM outbox.parked WHERE position = place AND subscription = of_subscription FOR UPDATE SKIP LOCKED;
	RETURN FOUND;
END $$;

-- Parks events in the order given, each at the back of its key's queue.  The caller has locked their lanes.
CREATE FUNCTION outbox._park(s outbox.subscription, positions bigint[], moment timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
	keys text[];
BEGIN
	-- The ends of the queues are found first.  A search between the inserts would have to pass all the new rows.
	WITH arrival AS MATERIALIZED (
		SELECT e.position, e.key, e.key_hash, greatest(e.deliver_at, moment) AS not_before,
			CASE WHEN e.key IS NOT NULL AND (e.deliver_at IS NULL OR e.deliver_at <= moment) THEN i.n + greatest(0, (
				SELECT rank FROM outbox.parked WHERE key = e.key AND subscription = s.id AND rank IS NOT NULL
				ORDER BY rank DESC LIMIT 1)) END AS rank
		FROM unnest(positions) WITH ORDINALITY AS i (position, n),
			LATERAL (SELECT * FROM outbox.event WHERE position = i.position LIMIT 1) e),
	added AS (
		INSERT INTO outbox.parked AS p (position, subscription, lane, rank, not_before, due_at, key)
		SELECT position, s.id, key_hash % s.lanes, rank, not_before, CASE WHEN rank IS NULL THEN not_before END, key
		FROM arrival WHERE (SELECT count(*) FROM arrival) > 0
		ON CONFLICT (position, subscription) DO UPDATE SET rank = excluded.rank, due_at = excluded.due_at
		RETURNING p.key)
	SELECT array_agg(key) INTO keys FROM added;
	PERFORM outbox._mark_fronts(s.id, keys);
END $$;

-- Removes parked events for good, and lets their keys go on.  The caller has locked their lanes.
CREATE FUNCTION outbox._unpark(of_subscription int, positions bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	keys text[];
BEGIN
	WITH removed AS (DELETE FROM outbox.parked
		WHERE subscription = of_subscription AND position = ANY (positions) RETURNING key)
	SELECT array_agg(key) INTO keys FROM removed;
	PERFORM outbox._mark_fronts(of_subscription, keys);
END $$;

-- Parks all that is unread up to a position, or up to the furthest lane's, and gives every lane the same cursor.  Then
-- the lanes can be changed, and any of those events can be taken out.  The caller has locked the subscription.
CREATE FUNCTION outbox._catch_up(s outbox.subscription, through bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	passed record;
BEGIN
	through := greatest(through, (SELECT max((cursor).high_water) FROM outbox._cursor WHERE subscription = s.id));

	-- One statement, so that the events and the cursor come from one snapshot.
	SELECT outbox._cursor_at(through) AS cursor, ARRAY(
		SELECT position FROM outbox._owed WHERE subscription = s.id AND place = 'unread' AND position <= through
		ORDER BY position) AS positions
	INTO passed;
	PERFORM outbox._park(s, passed.positions, clock_timestamp());
	PERFORM outbox._replace_cursors(s, passed.cursor);
END $$;
