-- What has become of an event.

CREATE FUNCTION outbox._trace(caller outbox._caller, event_id uuid, of_key text)
RETURNS TABLE (id uuid, topic text, key text, stored_at timestamptz, subscription text, state text, attempts int,
	error text, next_attempt_at timestamptz, held_by uuid)
STABLE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_column
DECLARE
	moment constant timestamptz := clock_timestamp();
	is_admin boolean;
	positions bigint[];
BEGIN
	IF outbox._require(caller, 'monitor') AND num_nulls(event_id, of_key) <> 1 THEN
		RAISE invalid_parameter_value USING MESSAGE = 'exactly one of id and key must be given',
			HINT = 'Call outbox.trace(id => ...) for one event, or outbox.trace(key => ...) for all of a key.';
	END IF;
	PERFORM outbox._text(coalesce(of_key, '-'), 'key', 1024);
	is_admin := outbox._has(caller, '{}', NULL);
	positions := CASE WHEN of_key IS NULL THEN outbox._positions_of(ARRAY[event_id])
		ELSE ARRAY(SELECT position FROM outbox.event WHERE key = of_key) END;

	RETURN QUERY
	WITH traced AS MATERIALIZED (SELECT position, id, topic, key, stored_at FROM outbox.event
		WHERE position = ANY (positions)),
	owed AS MATERIALIZED (SELECT * FROM outbox._owed WHERE position = ANY (positions)),
	-- In each subscription and key, the first event that holds back those after it.
	holder AS MATERIALIZED (
		SELECT DISTINCT ON (subscription, key) subscription, key, place, rank,
			(SELECT id FROM outbox.event WHERE position = o.position)
		FROM outbox._owed o
		WHERE place <> 'unread' AND key = ANY (ARRAY(SELECT DISTINCT key FROM traced))
			AND (place = 'leased' OR rank IS NOT NULL AND (failed_at IS NOT NULL OR not_before > moment))
		ORDER BY subscription, key, place = 'parked', rank)
	SELECT e.id, e.topic, e.key, e.stored_at, r.name, coalesce(r.state, 'unmatched'), r.attempts,
		CASE WHEN is_admin OR r.error IS NULL THEN r.error
			ELSE (SELECT error_code FROM outbox._failures f WHERE f.position = e.position AND f.subscription = r.id) END,
		CASE WHEN r.state IN ('retrying', 'delayed') THEN r.not_before END, CASE WHEN r.state = 'held' THEN r.holder END
	FROM traced e LEFT JOIN (
		SELECT m.position, m.id, m.name, o.attempts, o.error, o.not_before, h.id AS holder,
			CASE WHEN o.position IS NULL THEN 'done' WHEN o.place = 'leased' THEN 'leased'
				WHEN o.not_before = 'infinity' THEN 'dead'
				WHEN o.failed_at IS NOT NULL THEN 'retrying' WHEN o.not_before > moment THEN 'delayed'
				WHEN h.place = 'leased' OR h.rank < coalesce(o.rank, h.rank + 1) THEN 'held' ELSE 'waiting' END AS state
		FROM (
			SELECT e.position, s.id, s.name FROM traced e
				JOIN outbox.subscription s ON outbox._subject(e.topic) LIKE ANY (s.likes)
			UNION
			SELECT o.position, s.id, s.name FROM owed o JOIN outbox.subscription s ON s.id = o.subscription
		) m LEFT JOIN owed o ON o.position = m.position AND o.subscription = m.id
			LEFT JOIN holder h ON h.subscription = m.id AND h.key = o.key
	) r USING (position)
	ORDER BY e.position, r.name;
END $$;

CREATE FUNCTION outbox.trace(INOUT id uuid DEFAULT NULL, OUT topic text, INOUT key text DEFAULT NULL,
	OUT stored_at timestamptz, OUT subscription text, OUT state text, OUT attempts int, OUT error text,
	OUT next_attempt_at timestamptz, OUT held_by uuid)
RETURNS SETOF record ROWS 10
BEGIN ATOMIC SELECT * FROM outbox._trace(current_user, $1, $2); END;
