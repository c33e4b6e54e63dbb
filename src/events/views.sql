CREATE VIEW outbox.events WITH (security_barrier) AS
SELECT id, topic, key, type,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN payload END AS payload,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN payload_bytes END AS payload_bytes,
	headers, version, coalesce(published_at, stored_at) AS published_at, deliver_at, stored_at, position
FROM (TABLE outbox.event) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.events IS 'a row for each retained event';
GRANT SELECT ON outbox.events TO PUBLIC;
