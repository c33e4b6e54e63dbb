CREATE VIEW outbox.global_transactions WITH (security_barrier) AS
SELECT g.id, g.protocol, g.decision,
	CASE WHEN g.decision IS NULL THEN 'open'
		WHEN b.mixed THEN 'mixed'
		WHEN b.unfinished > 0 THEN 'finishing'
		WHEN b.in_doubt THEN 'unknown'
		ELSE 'finished' END AS state,
	g.begun_at, g.deadline, g.decided_at,
	g.decided_at >= g.deadline AS timed_out,
	b.branches, b.unfinished,
	g.coordinator <> (SELECT outbox._coordinator()) AS inherited
FROM outbox.global_transaction g,
	LATERAL (SELECT count(*) AS branches, bool_or(mixed) AS mixed, bool_or(in_doubt) AS in_doubt,
				count(*) FILTER (WHERE due_at IS NOT NULL OR g.decision IS NULL) AS unfinished
			 FROM outbox.global_branch WHERE global_id = g.id) b
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.global_transactions IS 'a row for each 2PC or TCC transaction that this database coordinates';

GRANT SELECT ON outbox.global_transactions TO PUBLIC;

CREATE VIEW outbox._global_health (name, ok, detail, hint) AS
WITH unfinished AS (
	SELECT id, coordinator, deadline AS due_since FROM outbox.global_transaction WHERE decided_at IS NULL
	UNION
	SELECT global_id, coordinator, (SELECT decided_at FROM outbox.global_transaction WHERE id = global_id)
	FROM outbox.global_branch WHERE due_at IS NOT NULL),
finding (name, detail, hint) AS (
	SELECT 'mixed_outcomes',
		'global transactions with a mixed outcome: ' || nullif(count(DISTINCT global_id), 0) ||
			', the oldest ' || min(global_id::text),
		'See outbox.global_branches for the branch that went against the decision. '
		'Check its data, repair it if need be, and call outbox.close_global().'
	FROM outbox.global_branch WHERE mixed
	UNION ALL
	SELECT 'unknown_outcomes',
		'global transactions with an unknown outcome: ' || nullif(count(DISTINCT global_id), 0) ||
			', the oldest ' || min(global_id::text),
		'See outbox.global_branches for the branch that vanished in a failover or a restore. '
		'Check its data, repair it if need be, and call outbox.close_global().'
	FROM outbox.global_branch WHERE in_doubt
	UNION ALL
	SELECT 'failed_items',
		'items at which maintenance is failing: ' || nullif(count(*), 0) || ', the oldest ' ||
			(array_agg(format('%L in task "%s", with SQLSTATE %s', item, task, error_code) ||
				CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || error ELSE '' END ORDER BY since))[1],
		'Remove the cause; the server log has the error. The other items go on, and these are tried again.'
	FROM outbox.failed_item
	UNION ALL
	SELECT 'global_transactions',
		'overdue global transactions: ' || nullif(count(*), 0) || ', the oldest ' || min(id::text),
		'Check that maintenance runs, and see the errors in outbox.global_branches.'
	FROM unfinished WHERE due_since < clock_timestamp() - outbox._prepared_warning_age()
	UNION ALL
	SELECT 'coordinator',
		'unfinished global transactions that this database may not resolve: ' || nullif(count(*), 0),
		CASE WHEN outbox._coordinator() = ''
			THEN 'Turn outbox.coordinator on, unless this is a copy of a database that still runs.'
			ELSE 'They were begun before a restore, clone or upgrade. '
				'Once the original is stopped for good, call outbox.adopt_coordinator().' END
	FROM unfinished WHERE coordinator <> (SELECT outbox._coordinator()))
SELECT name, detail IS NULL, coalesce(detail, 'nothing to report') COLLATE "default",
	CASE WHEN detail IS NOT NULL THEN hint END
FROM finding;
COMMENT ON VIEW outbox._global_health IS 'internal: the rows of outbox.health about the coordinator';
