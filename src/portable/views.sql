-- The views that differ from the extension's.  The others are its own text; see install.sql.

CREATE VIEW outbox.grants WITH (security_barrier) AS
SELECT r.rolname AS grantee, g.capability, g.names
FROM outbox._live_grant g JOIN pg_roles r ON r.oid = g.grantee
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.grants IS 'a row for each capability that a role was given';

-- An error can quote the data that caused it, so a role that may not see payloads gets only its code.
CREATE VIEW outbox._failures AS
SELECT subscription, position, attempts, failed_at, not_before, rank,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN error ELSE error_code END AS error, error_code
FROM (
	SELECT *, coalesce(substring(error FROM '^HTTP [0-9]{3}\M'), substring(error FROM '\((SQLSTATE [0-9A-Z]{5})\)$'))
		AS error_code
	FROM outbox.parked) read_only
WHERE failed_at IS NOT NULL;

CREATE VIEW outbox.subscriptions WITH (security_barrier) AS
SELECT s.name, o.backlog, statement_timestamp() - o.due_since AS oldest_age, o.retrying, o.dead,
	(SELECT max((cursor).last_active) FROM outbox._cursor WHERE subscription = s.id) AS last_active,
	o.leased, o.held, o.delayed, s.topics, s.lanes, s.max_attempts, s.backoff, s.max_backoff,
	CASE WHEN s.dead_holds_key THEN 'hold' ELSE 'continue' END AS on_dead,
	s.paused, s.created_at, s.max_leases, f.error AS last_error, f.failed_at AS last_error_at, s.rewinds
FROM outbox.subscription s
	CROSS JOIN LATERAL (
		SELECT count(*) FILTER (WHERE is_due) AS backlog, min(due_since) FILTER (WHERE is_due) AS due_since,
			count(*) FILTER (WHERE failed_at IS NOT NULL AND not_before < 'infinity') AS retrying,
			count(*) FILTER (WHERE not_before = 'infinity') AS dead, count(*) FILTER (WHERE place = 'leased') AS leased,
			count(*) FILTER (WHERE place = 'parked' AND rank IS NOT NULL AND (
				key IN (SELECT key FROM outbox._owed WHERE subscription = s.id AND place = 'leased')
				OR rank > (SELECT min(rank) FROM outbox.parked WHERE key = o.key AND subscription = s.id))) AS held,
			count(*) FILTER (WHERE failed_at IS NULL AND NOT is_due) AS delayed
		FROM (
			SELECT *, coalesce(not_before <= clock_timestamp(), true) AS is_due,
				CASE WHEN place = 'unread' THEN not_before
					ELSE (SELECT greatest(stored_at, deliver_at) FROM outbox.event
						WHERE position = o.position) END AS due_since
			FROM outbox._owed o WHERE subscription = s.id) o
		WHERE due_since IS NOT NULL) o
	LEFT JOIN LATERAL (
		SELECT error, failed_at FROM outbox._failures WHERE subscription = s.id
		ORDER BY failed_at DESC, position DESC LIMIT 1
	) f ON true
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.subscriptions IS 'a row for each subscription, with what it is owed';

CREATE VIEW outbox.failures WITH (security_barrier) AS
SELECT s.name AS subscription, e.id, e.key, f.attempts, f.error, f.failed_at, f.rank IS NOT NULL AS holds_key, e.topic,
	e.type,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN e.payload END AS payload,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN e.payload_bytes END AS payload_bytes,
	e.headers, e.version, coalesce(e.published_at, e.stored_at) AS published_at,
	CASE WHEN f.not_before = 'infinity' THEN 'dead' ELSE 'retrying' END AS state,
	nullif(f.not_before, 'infinity') AS next_attempt_at
FROM outbox.subscription s
	JOIN outbox._failures f ON f.subscription = s.id AND f.not_before IS NOT NULL
	JOIN outbox.event e USING (position)
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.failures IS 'a row for each event that is retrying or dead in a subscription';

CREATE VIEW outbox.event_retention WITH (security_barrier) AS
SELECT keep, (SELECT max(stored_at) FROM outbox.topic_horizon WHERE outbox._matches(r.topics, topic)) AS horizon, topics
FROM outbox._event_retention r
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.event_retention IS 'a row for each pattern: how long its events are kept, and how far they are purged';
