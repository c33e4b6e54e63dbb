-- How long keys and events are kept.
--
-- Purging tries to lock outbox.horizon or outbox.topic_horizon, and reads the retentions afterwards.  A command that
-- makes keys or events needed holds a weaker lock on the same table, and so keeps purging out until it commits.

-- The extension keeps a deduplicated table's keys for good, and the views that both editions share ask for those
-- scopes.
CREATE VIEW outbox._scope_kept_for_good (scope) AS SELECT NULL::text COLLATE "C" WHERE false;

CREATE FUNCTION outbox._key_retention(of_scope text) RETURNS interval STABLE LANGUAGE plpgsql AS $$
DECLARE
	r record;
	keep interval := interval '168 hours';
BEGIN
	FOR r IN SELECT * FROM outbox.retention WHERE scope IN (of_scope, '*') LOOP
		keep := outbox._span(r.keep);
		EXIT WHEN r.scope = of_scope;
	END LOOP;
	RETURN keep;
END $$;

-- Sets a scope's retention, or removes it.
CREATE FUNCTION outbox._change_retention(caller outbox._caller, function text, scope text, keep interval)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
	scope := outbox._text(scope, 'scope');
	IF function = 'set_retention' THEN
		keep := justify_hours(outbox._duration(keep, 'keep'));
		IF scope LIKE '%*%' AND scope <> '*' THEN
			RAISE invalid_parameter_value USING
				MESSAGE = format('scope %s must be a name, not a pattern', outbox._quoted(scope)),
				HINT = 'Set the retention of each scope, or of ''*'' for all that have none of their own.';
		END IF;
	END IF;
	PERFORM outbox._require(caller, 'admin', writer => function);

	LOCK outbox.horizon IN EXCLUSIVE MODE;
	DELETE FROM outbox.retention r WHERE r.scope = scope;
	INSERT INTO outbox.retention SELECT scope, keep WHERE function = 'set_retention';
	DELETE FROM outbox.sweep WHERE task = 'keys';
END $$;

CREATE FUNCTION outbox.set_retention(scope text, keep interval) RETURNS void
RETURN outbox._change_retention(current_user, 'set_retention', scope, keep);

CREATE FUNCTION outbox.reset_retention(scope text) RETURNS void
RETURN outbox._change_retention(current_user, 'reset_retention', scope, NULL);

CREATE VIEW outbox._event_retention AS
SELECT topics, keep FROM outbox.topic_retention
UNION ALL
SELECT '*', coalesce((SELECT keep FROM outbox.event_policy), '3 days');

CREATE FUNCTION outbox._change_event_retention(caller outbox._caller, function text, keep interval, topics text)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
	IF function = 'set_event_retention' THEN
		PERFORM outbox._duration(keep, 'keep');
		keep := least(keep, '3652500 days');
	END IF;
	topics := outbox._text(topics, 'topics');
	PERFORM outbox._require(caller, 'admin', writer => function);

	LOCK outbox.topic_horizon IN EXCLUSIVE MODE;
	IF topics = '*' THEN
		DELETE FROM outbox.event_policy;
		INSERT INTO outbox.event_policy SELECT true, keep WHERE function = 'set_event_retention';
	ELSE
		DELETE FROM outbox.topic_retention r WHERE r.topics = topics;
		INSERT INTO outbox.topic_retention SELECT topics, keep WHERE function = 'set_event_retention';
	END IF;
	DELETE FROM outbox.sweep WHERE task = 'events';
END $$;

CREATE FUNCTION outbox.set_event_retention(keep interval, topics text DEFAULT '*') RETURNS void
RETURN outbox._change_event_retention(current_user, 'set_event_retention', keep, topics);

CREATE FUNCTION outbox.reset_event_retention(topics text DEFAULT '*') RETURNS void
RETURN outbox._change_event_retention(current_user, 'reset_event_retention', NULL, topics);
