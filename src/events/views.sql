CREATE VIEW outbox.events WITH (security_barrier) AS
SELECT id, topic, key, type,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN payload END AS payload,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN payload_bytes END AS payload_bytes,
	headers, version, coalesce(published_at, stored_at) AS published_at, deliver_at, stored_at, position
FROM (TABLE outbox.event) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.events IS 'a row for each retained event';
GRANT SELECT ON outbox.events TO PUBLIC;

CREATE VIEW outbox._events_health (name, ok, detail, hint) AS
SELECT 'capture_truncate', count(*) = 0,
	coalesce('TRUNCATE would publish nothing for ' || string_agg(name, ', ' ORDER BY name),
		'every table whose deletes are captured has its TRUNCATE trigger'),
	'Repeat the outbox.capture() call. If the trigger _outbox_capture_truncate is there but disabled, enable it.'
FROM (
	SELECT format('%s.%I', c.relnamespace::regnamespace, c.relname) AS name
	FROM pg_catalog.pg_trigger r JOIN pg_catalog.pg_class c ON c.oid = r.tgrelid
	WHERE r.tgfoid = 'outbox._capture_change'::regproc AND r.tgtype & 8 <> 0	-- 8 is DELETE
		AND r.tgenabled <> 'D' AND c.relkind = 'r'
		AND NOT EXISTS (
			SELECT FROM pg_catalog.pg_trigger t
			WHERE t.tgrelid = c.oid AND t.tgfoid = 'outbox._capture_truncate'::regproc
				AND t.tgenabled IN ('A', r.tgenabled))
) AS lacking;
COMMENT ON VIEW outbox._events_health IS 'internal: the rows of outbox.health about captured tables';
