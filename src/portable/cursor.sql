-- A lane's place in the log.
--
-- A cursor has read an event if its position is at most high_water and the cursor's snapshot sees its transaction.
-- When a read takes a newer snapshot, the transactions that have come into view below high_water are "late".  Their
-- events are read first, in order of position, and late_read says how far.

-- A lease holds a key by this hash, and so can go on holding one that was erased.  A collision only makes an event
-- wait.
CREATE FUNCTION outbox._key_id(key text) RETURNS bigint IMMUTABLE RETURN hashtextextended(key COLLATE "C", 0);

CREATE VIEW outbox._cursor AS
SELECT l.subscription, l.number AS lane, l.xmax AS locker, c.cursor
FROM outbox.lane l, LATERAL (
	SELECT c AS cursor FROM outbox.cursor c WHERE c.subscription = l.subscription AND c.lane = l.number
	ORDER BY c.revision DESC LIMIT 1) c;

-- An event of another era was restored, and so had committed before any snapshot of this one.
CREATE FUNCTION outbox._has_read(c outbox.cursor, era bigint, xid xid8, place bigint) RETURNS boolean IMMUTABLE
RETURN place <= c.high_water AND (era <> c.era
	OR (xid = c.reader OR xid < c.unseen_from AND xid <> ALL (c.unseen))
		AND NOT (xid = ANY (c.late) AND place > c.late_read));

-- Gives a cursor the calling statement's snapshot.  PostgreSQL leaves the caller's own transaction out of a snapshot's
-- lists, so "reader" names it.  What it publishes afterwards lies above high_water.
CREATE FUNCTION outbox._with_snapshot(c outbox.cursor, era bigint) RETURNS outbox.cursor STABLE LANGUAGE plpgsql AS $$
DECLARE
	snapshot constant pg_snapshot := pg_current_snapshot();
BEGIN
	c.era := era;
	c.unseen_from := pg_snapshot_xmax(snapshot);
	c.unseen := string_to_array(split_part(snapshot::text, ':', 3), ',')::xid8[];
	c.reader := coalesce(pg_current_xact_id_if_assigned(), '0');
	c.late := '{}';
	c.late_read := 0;
	RETURN c;
END $$;

-- The transactions of its era that have come into view since a cursor's snapshot, with events up to its high_water.
CREATE FUNCTION outbox._late(c outbox.cursor, OUT xids xid8[], OUT events numeric) STABLE LANGUAGE plpgsql AS $$
BEGIN
	SELECT coalesce(array_agg(xid), '{}'), coalesce(sum(count), 0) INTO xids, events
	FROM (
		SELECT unseen, unseen FROM unnest(c.unseen) AS unseen UNION ALL SELECT c.unseen_from, '9223372036854775807'
	) AS range (low, high), LATERAL (
		SELECT xid, count(*) FROM outbox.event
		WHERE era = c.era AND xid BETWEEN low AND high AND position <= c.high_water
		GROUP BY xid ORDER BY xid) AS transaction
	WHERE xid <> c.reader;
END $$;

-- The caller has locked the lane.
CREATE FUNCTION outbox._save_cursor(c outbox.cursor) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	DELETE FROM outbox.cursor WHERE subscription = c.subscription AND lane = c.lane AND revision = c.revision;
	c.revision := c.revision + 1;
	INSERT INTO outbox.cursor SELECT (c).*;
END $$;

CREATE FUNCTION outbox._last_position() RETURNS bigint STABLE
RETURN (SELECT coalesce(max(position), 0) FROM outbox.event);

-- A cursor that has read all that the calling statement sees up to a position.
CREATE FUNCTION outbox._cursor_at(place bigint) RETURNS outbox.cursor STABLE LANGUAGE plpgsql AS $$
DECLARE
	c outbox.cursor;
BEGIN
	c.high_water := place;
	RETURN outbox._with_snapshot(c, outbox._era());
END $$;

-- Gives each of a subscription's lanes a copy of one cursor.  The caller has locked the subscription.
CREATE FUNCTION outbox._replace_cursors(s outbox.subscription, c outbox.cursor) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	WITH old AS (DELETE FROM outbox.cursor WHERE subscription = s.id RETURNING revision, last_active)
	SELECT coalesce(max(revision), 0) + 1, max(last_active) INTO c.revision, c.last_active FROM old;
	c.subscription := s.id;
	c.retry_debt := 0;
	c.leases := ARRAY(SELECT delivery_id FROM outbox.lease WHERE subscription = s.id);

	DELETE FROM outbox.lane WHERE subscription = s.id AND number >= s.lanes;
	FOR number IN 0 .. s.lanes - 1 LOOP
		c.lane := number;
		INSERT INTO outbox.lane VALUES (s.id, c.lane) ON CONFLICT DO NOTHING;
		INSERT INTO outbox.cursor SELECT (c).*;
	END LOOP;
END $$;

-- Each event that a subscription is owed is in exactly one of three places.
CREATE VIEW outbox._owed AS
SELECT s.id AS subscription, e.position, 'unread' AS place, e.key, NULL::bigint AS rank,
	greatest(e.stored_at, e.deliver_at) AS not_before, 0 AS attempts, NULL::timestamptz AS failed_at, NULL AS error
FROM outbox.subscription s JOIN outbox._cursor l ON l.subscription = s.id, LATERAL (
	SELECT * FROM outbox.event WHERE position > (l.cursor).high_water
	UNION ALL
	SELECT * FROM outbox.event
	WHERE era = (l.cursor).era AND xid = ANY ((l.cursor).unseen || (l.cursor).late) AND xid < (l.cursor).unseen_from
		AND position + 0 <= (l.cursor).high_water
	UNION ALL
	SELECT * FROM outbox.event
	WHERE era = (l.cursor).era AND xid >= (l.cursor).unseen_from AND position + 0 <= (l.cursor).high_water) e
WHERE e.key_hash % s.lanes = l.lane AND outbox._subject(e.topic) LIKE ANY (s.likes)
	AND NOT outbox._has_read(l.cursor, e.era, e.xid, e.position)
UNION ALL
SELECT l.subscription, i.position, 'leased', (SELECT key FROM outbox.event WHERE position = i.position), i.n, NULL,
	coalesce(p.attempts, 0), p.failed_at, p.error
FROM outbox.lease l CROSS JOIN unnest(l.positions, l.is_open) WITH ORDINALITY AS i (position, is_open, n)
	LEFT JOIN outbox.parked p ON p.position = i.position AND p.subscription = l.subscription
WHERE i.is_open
UNION ALL
SELECT subscription, position, 'parked', key, rank, not_before, attempts, failed_at, error
FROM outbox.parked WHERE not_before IS NOT NULL;
