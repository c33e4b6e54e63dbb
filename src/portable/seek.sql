-- Moving a subscription to another place in the log.

CREATE FUNCTION outbox._seek(caller outbox._caller, name text, since timestamptz, force boolean)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	s outbox.subscription;
	l outbox.lease;
	purged_through timestamptz;
	forgotten_before timestamptz;
	moved record;
BEGIN
	PERFORM outbox._text(name, 'subscription'), outbox._required(since, 'since'), outbox._required(force, 'force'),
		outbox._require(caller, 'admin', writer => 'seek'), outbox._require_read_committed('seek');
	LOCK outbox.topic_horizon IN ROW SHARE MODE;
	s := outbox._exclude_workers(name);

	SELECT max(stored_at) INTO purged_through FROM outbox.topic_horizon WHERE outbox._subject(topic) LIKE ANY (s.likes);
	IF since <= purged_through AND since > '-infinity' THEN
		RAISE SQLSTATE 'OB003' USING MESSAGE = format('events since %s have been purged', since),
			DETAIL = format('The youngest event purged was stored at %s.', purged_through),
			HINT = 'Seek to a later time, or to ''-infinity'' for all that is retained.';
	END IF;

	-- One statement, so that an event which commits meanwhile is either found or left unseen.  Of the unread events
	-- that the new cursor skips, those that are due after that time are still owed.
	SELECT outbox._cursor_at(start.place) AS cursor, start.place, ARRAY(
		SELECT e.position FROM outbox._owed o JOIN outbox.event e USING (position)
		WHERE o.subscription = s.id AND o.place = 'unread' AND o.position <= start.place
			AND e.deliver_at > least(since, clock_timestamp())
		ORDER BY e.deliver_at, e.position) AS delayed
	INTO moved
	FROM (SELECT coalesce(min(position) - 1, outbox._last_position()) FROM outbox.event
		WHERE stored_at >= since) AS start (place);

	-- A consumer remembers an id only for the default key retention, so it would apply an older event again.
	forgotten_before := clock_timestamp() - outbox._key_retention('*');
	IF NOT force AND since < forgotten_before AND EXISTS (
		SELECT position FROM outbox.event
		WHERE position > greatest(moved.place, s.never_read_through) AND stored_at < forgotten_before
			AND outbox._subject(topic) LIKE ANY (s.likes)
		EXCEPT
		SELECT position FROM outbox._owed WHERE subscription = s.id AND not_before IS DISTINCT FROM 'infinity')
	THEN
		RAISE SQLSTATE 'OB003' USING MESSAGE = 'the events to be replayed could take effect twice',
			DETAIL = 'Consumers remember an id only for the default key retention.',
			HINT = format('Seek to a time after %s. If repeats would do no harm, pass force => true.',
				forgotten_before);
	END IF;

	FOR l IN SELECT * FROM outbox.lease WHERE subscription = s.id LOOP
		INSERT INTO outbox.lost_lease VALUES (l.delivery_id, clock_timestamp());
		PERFORM outbox._hand_back(l, l.ids, false, NULL, '0', l.batch_limit);
	END LOOP;

	-- What was passed and will be read again is forgotten.  What was passed before that is still owed.
	PERFORM outbox._unpark(s.id,
		ARRAY(SELECT position FROM outbox.parked WHERE subscription = s.id AND position > moved.place));
	PERFORM outbox._park(s, moved.delayed, clock_timestamp());
	PERFORM outbox._replace_cursors(s, moved.cursor);
	UPDATE outbox.subscription SET rewinds = rewinds + 1, never_read_through = least(never_read_through, moved.place)
	WHERE id = s.id;
	PERFORM outbox._record(caller, 'seek', name, NULL, concat('since ', since, CASE WHEN force THEN ', forced' END));
END $$;

CREATE FUNCTION outbox.seek(subscription text, since timestamptz, force boolean DEFAULT false) RETURNS void
RETURN outbox._seek(current_user, subscription, since, force);
