CREATE VIEW outbox.open_claims WITH (security_barrier) AS
SELECT scope, key, CASE WHEN (SELECT outbox._sees_payloads()) THEN params END AS params,
	coalesce(attempt, 1) AS attempt, lease_until, created_at, abandoned IS TRUE AS abandoned
FROM (TABLE outbox.idempotency_key) read_only
WHERE lease_until IS NOT NULL AND outbox._require_monitor();
COMMENT ON VIEW outbox.open_claims IS 'a row for each leased claim that is not completed';

-- A deduplicating trigger's first argument is "scope=NAME".
CREATE VIEW outbox._scope_kept_for_good (scope) AS
SELECT convert_from(substr(tgargs, 7, position(decode('00', 'hex') IN tgargs) - 7), getdatabaseencoding()) COLLATE "C"
FROM pg_catalog.pg_trigger
WHERE tgfoid = 'outbox._deduplicate'::regproc AND tgnargs > 0
EXCEPT
SELECT scope FROM outbox.retention;
COMMENT ON VIEW outbox._scope_kept_for_good IS 'internal: the scopes of deduplicated tables that have no retention of their own';

CREATE VIEW outbox.retentions WITH (security_barrier) AS
SELECT s.scope,
	CASE WHEN s.scope NOT IN (TABLE outbox._scope_kept_for_good) THEN coalesce(own.keep, fallback.keep, interval '7 days') END AS keep,
	h.issued_at AS horizon
FROM (SELECT scope FROM outbox.retention UNION SELECT scope FROM outbox.horizon
		UNION TABLE outbox._scope_kept_for_good UNION SELECT '*') s
	LEFT JOIN outbox.retention own ON own.scope = s.scope
	LEFT JOIN outbox.retention fallback ON fallback.scope = '*'
	LEFT JOIN outbox.horizon h ON h.scope = s.scope
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.retentions IS 'a row for the default retention, and for each scope that has its own or a horizon';

-- A retention is added in seconds, since a day of it has 24 hours in every time zone.
CREATE VIEW outbox.keys WITH (security_barrier) AS
SELECT k.scope, k.key,
	CASE WHEN completed_at IS NOT NULL THEN 'completed'
		WHEN abandoned OR lease_until <= statement_timestamp() THEN 'lapsed'
		ELSE 'open' END AS state,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN result END AS result,
	coalesce(created_at, completed_at) AS created_at,
	CASE WHEN completed_at IS NULL THEN lease_until
		WHEN k.scope NOT IN (TABLE outbox._scope_kept_for_good) THEN greatest(completed_at, issued_at) + make_interval(secs =>
			extract(epoch FROM coalesce(own.keep, (SELECT keep FROM outbox.retention WHERE scope = '*'), interval '7 days')))
		END AS expires_at
FROM outbox.idempotency_key k LEFT JOIN outbox.retention own ON own.scope = k.scope
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.keys IS 'a row for each idempotency key that is completed or leased';

GRANT SELECT ON outbox.open_claims, outbox.keys, outbox.retentions TO PUBLIC;

CREATE VIEW outbox._idempotency_health (name, ok, detail, hint) AS
SELECT 'lapsed_claims'::text, count(*) = 0,
	format('leased claims with no holder for over an hour: %s', count(*)),
	'Find them in outbox.open_claims and ask the outside service what happened. '
	'Then claim and complete each, or remove it with outbox.forget().'::text
FROM outbox.idempotency_key
WHERE lease_until < statement_timestamp() - interval '1 hour';
COMMENT ON VIEW outbox._idempotency_health IS 'internal: the rows of outbox.health about idempotency keys';
