-- The rows of outbox.health that the two editions do not share.

CREATE VIEW outbox._maintenance_health (name, ok, detail, hint) AS
SELECT 'maintenance_running', coalesce(max(at) > clock_timestamp() - interval '5 minutes', false),
	coalesce('maintenance was last seen at ' || max(at), 'maintenance has never run in this database'),
	'Run outbox-relay with --maintain, or have a scheduler run CALL outbox.maintain() every minute.'
FROM outbox.maintenance_heartbeat
UNION ALL
SELECT 'maintenance_steps', count(*) = 0,
	coalesce(string_agg(format('task "%s" has failed since %s with SQLSTATE %s', step, since, sqlstate) ||
		CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || message ELSE '' END, '; ' ORDER BY step),
			'no task is failing'),
	'Remove the cause; the server log has the whole error. The task is tried again by itself.'
FROM outbox.maintenance_failure
UNION ALL
SELECT 'testing', count(*) = 0,
	CASE WHEN count(*) = 0 THEN 'this database is not marked for tests'
		ELSE 'this database is marked for tests: outbox.reset() can empty it' END,
	'Unless it is a database for tests, call outbox.set_testing(false).'
FROM outbox.testing_mark m JOIN outbox.era ON era.id = m.era
UNION ALL
SELECT 'old_snapshot', count(*) = 0,
	coalesce((array_agg(format('%s has been open since %s', holder, since) ORDER BY since))[1],
		'no transaction has been open for long'),
	'End that transaction. Until then vacuum cannot free purged rows, and the tables grow.'
FROM (
	SELECT 'the transaction of process ' || pid, xact_start FROM pg_stat_activity
	WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
		AND (backend_xmin IS NOT NULL OR backend_xid IS NOT NULL)
	UNION ALL
	SELECT 'prepared transaction ' || to_json(gid), prepared FROM pg_prepared_xacts WHERE database = current_database()
) AS open (holder, since)
WHERE since < clock_timestamp() - coalesce(nullif(current_setting('outbox.old_snapshot_warning', true), ''),
	'1h')::interval;

CREATE FUNCTION outbox._last_given_position(caller outbox._caller)
RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	RETURN CASE WHEN outbox._require(caller, 'monitor') THEN pg_sequence_last_value('outbox.event_position') END;
END $$;

CREATE VIEW outbox._sequence_health (name, ok, detail, hint) AS
SELECT 'event_sequence', problem IS NULL,
	coalesce('Sequence outbox.event_position would lose events. ' || problem, 'positions are handed out in order'),
	'As the schema''s owner, run ALTER SEQUENCE outbox.event_position CACHE 1 INCREMENT 1 NO CYCLE, '
	'and setval() it to the highest of outbox.event.position and outbox.cursor.high_water.'
FROM (
	SELECT CASE WHEN seqcache <> 1 OR seqincrement <> 1 OR seqcycle THEN 'It does not count up by one, without a cache.'
		WHEN greatest((SELECT max(position) FROM outbox.event), (SELECT max(high_water) FROM outbox.cursor))
			> coalesce(outbox._last_given_position(current_user), 0) THEN 'It is behind the log.' END
	FROM pg_sequence WHERE seqrelid = 'outbox.event_position'::regclass
) AS sequence (problem);

-- The functions that only outbox's owner may call; privileges.sql says why.
CREATE VIEW outbox._helper AS
SELECT oid, proacl, proowner FROM (TABLE pg_proc) read_only
WHERE pronamespace = 'outbox'::regnamespace AND (proname = '_require_completed'
	OR prosqlbody IS NULL AND prokind <> 'p' AND ('search_path=pg_catalog, pg_temp' = ANY (proconfig)) IS NOT TRUE);

CREATE VIEW outbox._privileges_health (name, ok, detail, hint) AS
SELECT 'privileges', count(*) = 0,
	CASE WHEN count(*) = 0 THEN 'only their owner can call the internal functions'
		ELSE 'other roles can call internal functions, and so could gain the rights of their owner' END,
	'Run outbox-portable.sql again. A restore without privileges causes this, and so does GRANT ON ALL FUNCTIONS.'
FROM outbox._helper, aclexplode(coalesce(proacl, acldefault('f', proowner))) WHERE grantee <> proowner;

CREATE VIEW outbox.health WITH (security_barrier) AS
SELECT name, ok, detail, hint
FROM (
	TABLE outbox._maintenance_health
	UNION ALL TABLE outbox._events_health
	UNION ALL TABLE outbox._sequence_health
	UNION ALL TABLE outbox._privileges_health
	UNION ALL TABLE outbox._backlog_health
	UNION ALL TABLE outbox._repair_health
	UNION ALL TABLE outbox._idempotency_health
) AS checks
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.health IS 'a row for each check, with a remedy for when it is not ok';
