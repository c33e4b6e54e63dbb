-- Everything that a Citus coordinator shares with its workers.  See share_setup.c.
CREATE VIEW outbox._setup (kind, name, value) AS
SELECT 'grant', capability || ' ' || rolname, jsonb_build_array(rolname, capability, jsonb_agg(names ORDER BY names))
FROM outbox.access_grant JOIN pg_catalog.pg_roles r ON r.oid = grantee
GROUP BY rolname, capability
UNION ALL
SELECT 'retention', scope, to_jsonb(keep) FROM outbox.retention
UNION ALL
SELECT 'event retention', '*', to_jsonb(keep) FROM outbox.event_policy
UNION ALL
SELECT 'event retention', topics, to_jsonb(keep) FROM outbox.topic_retention
UNION ALL
SELECT 'subscription', name, jsonb_build_object('topics', topics, 'start', created_with -> 'start', 'lanes', lanes,
	'max_attempts', max_attempts, 'backoff', backoff, 'max_backoff', max_backoff,
	'on_dead', CASE WHEN dead_holds_key THEN 'hold' ELSE 'continue' END, 'max_leases', coalesce(max_leases, lanes))
FROM outbox.subscription WHERE NOT starts_with(name, 'outbox.')
UNION ALL
SELECT 'pause', name, 'true' FROM outbox.subscription WHERE paused AND NOT starts_with(name, 'outbox.');
COMMENT ON VIEW outbox._setup IS 'internal: the subscriptions, grants and retentions';
