CREATE VIEW outbox._maintenance_health (name, ok, detail, hint) AS
SELECT 'maintenance_running',
	excuse IS NOT NULL OR coalesce(seen_at > clock_timestamp() - interval '5 minutes', false),
	coalesce(excuse, 'maintenance was last seen at ' || seen_at, 'maintenance has never run in this database'),
	'Turn outbox.maintenance_worker on, or have a scheduler run CALL outbox.maintain() every minute.'
FROM (SELECT max(at) FROM outbox.maintenance_heartbeat) AS heartbeat (seen_at),
	(SELECT CASE WHEN EXISTS (SELECT FROM outbox._replicated_table)
		THEN 'maintenance sleeps while logical replication writes the extension''s tables' END) AS subscriber (excuse)
UNION ALL
SELECT 'maintenance_worker',
	shortage IS NULL,
	coalesce('the background worker cannot start: ' || shortage, 'nothing keeps the background worker from starting'),
	CASE WHEN shortage LIKE '%dump%' THEN 'Once the restore is done, close its connection.' ELSE
		'Raise max_worker_processes and restart, or turn outbox.maintenance_worker off and run CALL outbox.maintain().'
	END
FROM outbox._worker_shortage() AS shortage
UNION ALL
SELECT 'maintenance_steps',
	count(*) = 0,
	coalesce(string_agg(format('task "%s" has failed since %s with SQLSTATE %s', step, since, sqlstate) ||
			CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || message ELSE '' END, '; ' ORDER BY step),
		'no task is failing'),
	'Remove the cause; the server log has the whole error. The task is tried again by itself.'
FROM outbox.maintenance_failure
UNION ALL
SELECT 'testing',
	count(*) = 0,
	CASE WHEN count(*) = 0 THEN 'this database is not marked for tests'
		ELSE 'this database is marked for tests: it has no background worker, and outbox.reset() can empty it' END,
	'Unless it is a database for tests, call outbox.set_testing(false).'
FROM outbox.testing_mark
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
	UNION ALL SELECT * FROM outbox._repair_health
	UNION ALL SELECT * FROM outbox._global_health
	UNION ALL SELECT * FROM outbox._tcc_health
	UNION ALL SELECT * FROM outbox._twophase_health
	UNION ALL SELECT * FROM outbox._saga_health
) AS checks
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.health IS 'a row for each check, with a remedy for when it is not ok';

GRANT SELECT ON outbox.health TO PUBLIC;
