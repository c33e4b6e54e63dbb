-- Setting subscriptions up, and asking about them.

CREATE FUNCTION outbox._subscription(wanted text) RETURNS outbox.subscription STABLE LANGUAGE plpgsql AS $$
DECLARE
	s outbox.subscription;
BEGIN
	SELECT * INTO s FROM outbox.subscription WHERE name = wanted;
	IF NOT FOUND THEN
		RAISE undefined_object USING MESSAGE = format('subscription %s does not exist', outbox._quoted(wanted)),
			HINT = 'Create it with outbox.subscribe(). The view outbox.subscriptions lists those that exist.';
	END IF;
	RETURN s;
END $$;

-- Waits for a subscription's workers, and keeps them out until the transaction ends.  The rows are updated and not only
-- locked, so that a worker whose snapshot is older than this transaction gets 40001.
CREATE FUNCTION outbox._exclude_workers(wanted text) RETURNS outbox.subscription LANGUAGE plpgsql AS $$
DECLARE
	s outbox.subscription;
BEGIN
	PERFORM FROM outbox.subscription WHERE name = wanted FOR UPDATE;
	s := outbox._subscription(wanted);
	UPDATE outbox.lane SET number = number WHERE subscription = s.id;
	UPDATE outbox.lease SET lease_until = lease_until WHERE subscription = s.id;
	RETURN s;
END $$;

-- Checks the settings that are not NULL, and returns them as a row of subscription has them.
CREATE FUNCTION outbox._settings(topics text[], lanes int, max_attempts int, backoff interval, max_backoff interval,
	on_dead text, max_leases int)
RETURNS outbox.subscription LANGUAGE plpgsql AS $$
DECLARE
	s outbox.subscription;
BEGIN
	IF cardinality(topics) = 0 THEN
		RAISE invalid_parameter_value USING MESSAGE = 'topics must not be empty',
			HINT = 'Give at least one pattern. ''{*}'' matches every topic.';
	ELSIF cardinality(topics) > 1000 THEN
		RAISE program_limit_exceeded USING HINT = 'Let a * stand for what differs between them.',
			MESSAGE = format('topics has %s patterns, and the limit is 1000', cardinality(topics));
	ELSIF lanes > 1024 THEN
		RAISE program_limit_exceeded USING MESSAGE = format('lanes is %s, and the limit is 1024', lanes),
			HINT = 'One lane for each transaction that consumes at once is enough. Leases need only one.';
	ELSIF max_leases < 0 THEN
		RAISE invalid_parameter_value USING MESSAGE = 'max_leases must not be negative',
			HINT = 'Give the most leases that may be open at once, or 0 for no limit.';
	END IF;
	IF topics IS NOT NULL THEN
		SELECT array_agg(pattern ORDER BY pattern), array_agg(outbox._like(pattern)) INTO s.topics, s.likes
		FROM (SELECT DISTINCT outbox._text(unnest(outbox._array(topics, 'topics')),
			'a pattern in topics') COLLATE "C") AS t (pattern);
	END IF;
	s.lanes := CASE WHEN lanes IS NOT NULL THEN outbox._positive(lanes, 'lanes') END;
	s.max_attempts := CASE WHEN max_attempts IS NOT NULL THEN outbox._positive(max_attempts, 'max_attempts') END;
	s.backoff := CASE WHEN backoff IS NOT NULL THEN outbox._delay(backoff, 'backoff') END;
	s.max_backoff := CASE WHEN max_backoff IS NOT NULL THEN outbox._delay(max_backoff, 'max_backoff') END;
	s.dead_holds_key := CASE
		WHEN on_dead IS NOT NULL THEN outbox._choice(on_dead, 'on_dead', '{hold,continue}') = 'hold' END;
	s.max_leases := nullif(max_leases, 0);
	RETURN s;
END $$;

CREATE FUNCTION outbox._subscribe(caller outbox._caller, name text, topics text[], start text, lanes int,
	max_attempts int,
	backoff interval, max_backoff interval, on_dead text, max_leases int)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	s outbox.subscription;
	difference text;
BEGIN
	IF starts_with(outbox._text(name, 'name'), 'outbox.') THEN
		RAISE invalid_parameter_value USING MESSAGE = format('name %s is reserved', outbox._quoted(name)),
			HINT = 'Choose a name that does not begin with "outbox.".';
	END IF;
	s := outbox._settings(outbox._required(topics, 'topics'), outbox._required(lanes, 'lanes'),
		outbox._required(max_attempts, 'max_attempts'), outbox._required(backoff, 'backoff'),
		outbox._required(max_backoff, 'max_backoff'), outbox._required(on_dead, 'on_dead'), max_leases);
	s.created_with := jsonb_build_object('topics', s.topics, 'lanes', lanes, 'max_attempts', max_attempts,
		'start', outbox._choice(coalesce(start, 'earliest'), 'start', '{earliest,now}'), 'on_dead', lower(on_dead),
		'backoff', trim_scale(extract(epoch FROM s.backoff)), 'max_backoff',
			trim_scale(extract(epoch FROM s.max_backoff)),
		'max_leases', coalesce(max_leases, 0));
	PERFORM outbox._require(caller, 'admin', writer => 'subscribe');

	IF NOT EXISTS (SELECT FROM outbox.subscription o WHERE o.name = name) THEN
		LOCK outbox.topic_horizon IN ROW SHARE MODE;
		INSERT INTO outbox.subscription
		VALUES (DEFAULT, name, s.topics, s.likes, lanes, max_attempts, s.backoff, s.max_backoff, s.dead_holds_key,
			false,
			s.max_leases, clock_timestamp(), s.created_with,
			(SELECT coalesce(max(f.rewinds) + 1, 0) FROM outbox.former_subscription f WHERE f.name = name),
			CASE WHEN lower(start) = 'now' THEN outbox._last_position() ELSE 0 END)
		ON CONFLICT DO NOTHING RETURNING id, never_read_through INTO s.id, s.never_read_through;
	END IF;

	IF s.id IS NULL THEN
		SELECT format('It was created with %s = %s.', key, value) INTO difference
		FROM jsonb_each((outbox._subscription(name)).created_with) WHERE value <> s.created_with -> key;
		IF FOUND THEN
			RAISE duplicate_object USING DETAIL = difference,
				MESSAGE = format('subscription %s already exists with other settings', outbox._quoted(name)),
				HINT = 'Repeat the call that created it, and make changes with outbox.alter_subscription().';
		END IF;
	ELSIF start IS NULL AND EXISTS (
		SELECT FROM outbox.former_subscription f JOIN outbox.event e ON e.position <= f.read_through
		WHERE f.name = name AND outbox._subject(e.topic) LIKE ANY (f.likes)
			AND outbox._subject(e.topic) LIKE ANY (s.likes))
	THEN
		RAISE SQLSTATE 'OB006' USING MESSAGE = format('subscription %s needs an explicit start', outbox._quoted(name)),
			DETAIL = 'A subscription of that name was removed, and events that it has read are still retained.',
			HINT = 'Pass start => ''now'' to skip all retained events, or start => ''earliest'' to get them again.';
	ELSE
		PERFORM outbox._replace_cursors(s, outbox._cursor_at(s.never_read_through));
	END IF;
END $$;

CREATE FUNCTION outbox.subscribe(name text, topics text[], start text DEFAULT NULL, lanes int DEFAULT 1,
	max_attempts int DEFAULT 100, backoff interval DEFAULT '1s', max_backoff interval DEFAULT '1h',
	on_dead text DEFAULT 'hold', max_leases int DEFAULT NULL) RETURNS void
RETURN outbox._subscribe(current_user, name, topics, start, lanes, max_attempts, backoff, max_backoff, on_dead,
	max_leases);

-- Notes that a subscription has had its topics, so that their events can be purged once nothing matches them.
CREATE FUNCTION outbox._note_former(s outbox.subscription, name text) RETURNS void BEGIN ATOMIC
	INSERT INTO outbox.former_subscription (name, topics, likes, last_position, read_through, rewinds)
	SELECT name, s.topics, s.likes, outbox._last_position(),
		coalesce(nullif(max((cursor).high_water), s.never_read_through), 0), s.rewinds
	FROM outbox._cursor WHERE subscription = s.id;
END;

CREATE FUNCTION outbox._alter_subscription(caller outbox._caller, name text, topics text[], max_attempts int,
	backoff interval, max_backoff interval, on_dead text, paused boolean, lanes int, max_leases int)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	s outbox.subscription;
	wanted outbox.subscription;
	freed text[];
BEGIN
	name := outbox._text(name, 'name');
	wanted := outbox._settings(topics, lanes, max_attempts, backoff, max_backoff, on_dead, max_leases);
	PERFORM outbox._require(caller, 'admin', writer => 'alter_subscription');

	IF topics IS NOT NULL THEN
		LOCK outbox.topic_horizon IN ROW SHARE MODE;
	END IF;
	PERFORM FROM outbox.subscription o WHERE o.name = name FOR UPDATE;
	s := outbox._subscription(name);
	IF wanted.topics <> s.topics OR lanes <> s.lanes OR s.dead_holds_key AND NOT wanted.dead_holds_key THEN
		s := outbox._exclude_workers(name);
	END IF;
	IF wanted.topics <> s.topics THEN
		PERFORM outbox._note_former(s, NULL);
	END IF;
	IF lanes <> s.lanes THEN
		s.lanes := lanes;
		PERFORM outbox._catch_up(s, 0);
		UPDATE outbox.parked p
			SET lane = coalesce((SELECT e.key_hash FROM outbox.event e WHERE e.position = p.position), 0) % lanes
		WHERE p.subscription = s.id;
	END IF;
	IF s.dead_holds_key AND NOT wanted.dead_holds_key THEN
		WITH dead AS (
			UPDATE outbox.parked p SET rank = NULL, due_at = p.not_before
			WHERE p.subscription = s.id AND p.not_before = 'infinity' RETURNING p.key)
		SELECT array_agg(key) INTO freed FROM dead;
		PERFORM outbox._mark_fronts(s.id, freed);
	END IF;

	UPDATE outbox.subscription o
	SET topics = coalesce(wanted.topics, o.topics), likes = coalesce(wanted.likes, o.likes), lanes = s.lanes,
		max_attempts = coalesce(max_attempts, o.max_attempts), backoff = coalesce(wanted.backoff, o.backoff),
		max_backoff = coalesce(wanted.max_backoff, o.max_backoff), paused = coalesce(paused, o.paused),
		dead_holds_key = coalesce(wanted.dead_holds_key, o.dead_holds_key),
		max_leases = nullif(coalesce(max_leases, o.max_leases), 0)
	WHERE o.id = s.id;
END $$;

CREATE FUNCTION outbox.alter_subscription(name text, topics text[] DEFAULT NULL, max_attempts int DEFAULT NULL,
	backoff interval DEFAULT NULL, max_backoff interval DEFAULT NULL, on_dead text DEFAULT NULL,
		paused boolean DEFAULT NULL,
	lanes int DEFAULT NULL, max_leases int DEFAULT NULL) RETURNS void
RETURN outbox._alter_subscription(current_user, name, topics, max_attempts, backoff, max_backoff, on_dead, paused,
	lanes,
	max_leases);

CREATE FUNCTION outbox._unsubscribe(caller outbox._caller, wanted text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	s outbox.subscription;
BEGIN
	PERFORM outbox._text(wanted, 'name'), outbox._require(caller, 'admin', writer => 'unsubscribe');
	PERFORM FROM outbox.subscription WHERE name = wanted FOR UPDATE;
	IF FOUND THEN
		s := outbox._exclude_workers(wanted);
		PERFORM outbox._note_former(s, s.name);
		DELETE FROM outbox.lease WHERE subscription = s.id;
		DELETE FROM outbox.parked WHERE subscription = s.id;
		DELETE FROM outbox.cursor WHERE subscription = s.id;
		DELETE FROM outbox.lane WHERE subscription = s.id;
		DELETE FROM outbox.subscription WHERE id = s.id;
	END IF;
END $$;

CREATE FUNCTION outbox.unsubscribe(name text) RETURNS void RETURN outbox._unsubscribe(current_user, name);

-- What a worker may ask about its subscription.  A count is made only if it is the one asked for.
CREATE FUNCTION outbox._inquire(caller outbox._caller, name text, question text, OUT topics text[], OUT number bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	s outbox.subscription;
BEGIN
	PERFORM outbox._text(name, 'subscription'), outbox._require(caller, 'consume', name);
	s := outbox._subscription(name);
	topics := s.topics;
	number := CASE question
		WHEN 'open_leases' THEN (SELECT count(*) FROM outbox.lease WHERE subscription = s.id)
		WHEN 'failed_events' THEN (
			SELECT count(*) FROM outbox.parked WHERE subscription = s.id AND failed_at IS NOT NULL)
		ELSE s.rewinds END;
END $$;

CREATE FUNCTION outbox.topics(subscription text) RETURNS text[]
RETURN (outbox._inquire(current_user, subscription, 'topics')).topics;

CREATE FUNCTION outbox.rewinds(subscription text) RETURNS bigint
RETURN (outbox._inquire(current_user, subscription, 'rewinds')).number;

CREATE FUNCTION outbox.failed_events(subscription text) RETURNS bigint
RETURN (outbox._inquire(current_user, subscription, 'failed_events')).number;

CREATE FUNCTION outbox.open_leases(subscription text) RETURNS int
RETURN (outbox._inquire(current_user, subscription, 'open_leases')).number;
