-- Looking for work without taking it.

CREATE FUNCTION outbox._has_work(name text) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
DECLARE
	s constant outbox.subscription := outbox._subscription(name);
	with_own constant boolean := pg_current_xact_id_if_assigned() IS NOT NULL AND outbox._is_testing();
BEGIN
	RETURN NOT s.paused AND EXISTS (
		SELECT FROM outbox._cursor WHERE subscription = s.id AND outbox._probe(s, cursor, with_own) = 'work'
			AND NOT outbox._is_locked(locker));
END $$;

-- Nothing can wake a sleeping statement, so it polls: every 2 ms at first, and at most 50 ms apart.  It sleeps at least
-- ten times as long as a look takes.
CREATE FUNCTION outbox._wait_any(caller outbox._caller, argument text, names text[], timeout interval)
RETURNS text[] LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	began constant timestamptz := clock_timestamp();
	deadline timestamptz;
	looked_at timestamptz;
	ready text[];
BEGIN
	names := CASE WHEN argument = 'subscriptions' THEN outbox._array(names, argument) ELSE names END;
	IF names = '{}' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'subscriptions must not be empty', HINT = 'Name at least one.';
	ELSIF cardinality(names) > 10000 THEN
		RAISE program_limit_exceeded USING HINT = 'Wait for them on several connections.',
			MESSAGE = format('subscriptions has %s names, and the limit is 10000', cardinality(names));
	END IF;
	PERFORM outbox._text(name, 'subscription') FROM unnest(names) name;
	deadline := began + least(outbox._delay(timeout, 'timeout'), '1 minute');
	PERFORM outbox._require(caller, 'consume', name) FROM unnest(names) name;

	LOOP
		looked_at := clock_timestamp();
		ready := ARRAY(SELECT name FROM unnest(names) name WHERE outbox._has_work(name));
		EXIT WHEN ready <> '{}' OR looked_at >= deadline;
		PERFORM pg_sleep_until(least(deadline, clock_timestamp()
			+ greatest('2 ms', least((looked_at - began) / 4, '50 ms'),
				least((clock_timestamp() - looked_at) * 10, '1 s'))));
	END LOOP;
	RETURN ready;
END $$;

CREATE FUNCTION outbox.wait(subscription text, timeout interval DEFAULT '5s') RETURNS boolean
RETURN outbox._wait_any(current_user, 'subscription', ARRAY[subscription], timeout) <> '{}';

CREATE FUNCTION outbox.wait_any(subscriptions text[], timeout interval DEFAULT '5s') RETURNS text[]
RETURN outbox._wait_any(current_user, 'subscriptions', subscriptions, timeout);

-- The events of an expired lease are shown as the next read would find them, after it has ended that lease.
CREATE FUNCTION outbox._peek(caller outbox._caller, name text, max_events int)
RETURNS SETOF outbox.message STABLE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	moment constant timestamptz := clock_timestamp();
	s outbox.subscription;
	c outbox.cursor;
	expired uuid[];
	lapsed bigint[];
	shown outbox.lease;
	m outbox.message;
	n int := 0;
BEGIN
	PERFORM outbox._text(name, 'subscription'), outbox._positive(max_events, 'max_events'),
		outbox._require(caller, 'consume', name);
	s := outbox._subscription(name);
	SELECT coalesce(array_agg(l.delivery_id), '{}'), coalesce(array_agg(i.position), '{}') INTO expired, lapsed
	FROM outbox.lease l, unnest(l.positions, l.is_open) AS i (position, is_open)
	WHERE l.subscription = s.id AND l.lease_until <= moment AND i.is_open;

	shown.positions := lapsed;
	FOR c IN SELECT (cursor).* FROM outbox._cursor WHERE subscription = s.id LOOP
		c.leases := ARRAY(SELECT unnest(c.leases) EXCEPT SELECT unnest(expired));
		shown.positions := shown.positions
			|| (outbox._fill(s, c, (outbox._busy(c)).keys, max_events, true, moment)).positions;
	END LOOP;
	shown.positions := (outbox._in_publish_order(shown.positions))[:max_events];
	shown.subscription := s.id;
	shown.has_parked := true;
	FOR m IN SELECT * FROM outbox._messages(shown) LOOP
		n := n + 1;
		m.attempt := m.attempt + (shown.positions[n] = ANY (lapsed))::int;
		RETURN NEXT m;
	END LOOP;
END $$;

CREATE FUNCTION outbox.peek(subscription text, max_events int DEFAULT 10) RETURNS SETOF outbox.message STABLE ROWS 10
BEGIN ATOMIC SELECT * FROM outbox._peek(current_user, subscription, max_events); END;
