CREATE VIEW outbox.open_claims WITH (security_barrier) AS
SELECT scope, key, CASE WHEN (SELECT outbox._sees_payloads()) THEN params END AS params,
	coalesce(attempt, 1) AS attempt, lease_until, created_at, abandoned IS TRUE AS abandoned
FROM (TABLE outbox.idempotency_key) read_only
WHERE lease_until IS NOT NULL AND outbox._require_monitor();
COMMENT ON VIEW outbox.open_claims IS 'a row for each leased claim that is not completed';

CREATE VIEW outbox.retentions WITH (security_barrier) AS
SELECT s.scope, coalesce(own.keep, fallback.keep, interval '7 days') AS keep, h.issued_at AS horizon
FROM (SELECT scope FROM outbox.retention UNION SELECT scope FROM outbox.horizon UNION SELECT '*') s
	LEFT JOIN outbox.retention own ON own.scope = s.scope
	LEFT JOIN outbox.retention fallback ON fallback.scope = '*'
	LEFT JOIN outbox.horizon h ON h.scope = s.scope
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.retentions IS 'a row for the default retention, and for each scope that has its own or a horizon';

GRANT SELECT ON outbox.open_claims, outbox.retentions TO PUBLIC;

CREATE VIEW outbox._idempotency_health (name, ok, detail, hint) AS
SELECT 'lapsed_claims'::text, count(*) = 0,
	format('leased claims with no holder for over an hour: %s', count(*)),
	'Find them in outbox.open_claims and ask the outside service what happened. '
	'Then claim and complete each, or remove it with outbox.forget().'::text
FROM outbox.idempotency_key
WHERE lease_until < statement_timestamp() - interval '1 hour';
COMMENT ON VIEW outbox._idempotency_health IS 'internal: the rows of outbox.health about idempotency keys';
