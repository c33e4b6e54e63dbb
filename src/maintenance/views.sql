CREATE VIEW outbox._maintenance_health (name, ok, detail, hint) AS
SELECT 'maintenance_running',
	coalesce(max(at) > clock_timestamp() - interval '5 minutes', false),
	coalesce('maintenance was last seen at ' || max(at), 'maintenance has never run in this database'),
	'Add outbox to shared_preload_libraries, or have a scheduler run CALL outbox.maintain() every minute.'
FROM outbox.maintenance_heartbeat
UNION ALL
SELECT 'maintenance_steps',
	count(*) = 0,
	coalesce(string_agg(format('step "%s" has failed since %s with SQLSTATE %s', step, since, sqlstate) ||
			CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || message ELSE '' END, '; ' ORDER BY step),
		'no step is failing'),
	'Remove the cause; the server log has the whole error. The step is tried again by itself.'
FROM outbox.maintenance_failure
UNION ALL
SELECT 'old_snapshot',
	holder IS NULL,
	coalesce(holder, 'no transaction has been open for long'),
	'End that transaction. Until then vacuum cannot free purged rows, and the tables grow.'
FROM outbox._old_snapshot() AS holder;
COMMENT ON VIEW outbox._maintenance_health IS 'internal: the health checks of maintenance itself';

-- A line for each part.
CREATE VIEW outbox.health WITH (security_barrier) AS
SELECT name, ok, detail, hint
FROM (
	SELECT * FROM outbox._maintenance_health
	UNION ALL SELECT * FROM outbox._events_health
	UNION ALL SELECT * FROM outbox._delivery_health
	UNION ALL SELECT * FROM outbox._idempotency_health
	UNION ALL SELECT * FROM outbox._global_health
	UNION ALL SELECT * FROM outbox._tcc_health
	UNION ALL SELECT * FROM outbox._twophase_health
	UNION ALL SELECT * FROM outbox._saga_health
) AS checks
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.health IS 'a row for each check, with a remedy for when it is not ok';

GRANT SELECT ON outbox.health TO PUBLIC;
