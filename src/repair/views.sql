CREATE VIEW outbox._repair_health (name, ok, detail, hint) AS
SELECT 'failing_events', count(*) = 0,
	coalesce(string_agg(format('%s has %s, the first since %s', to_json(name), events, date_trunc('second', since)),
		'; ' ORDER BY name), 'no event has been failing for 15 minutes'),
	'Run SELECT subscription, id, key, attempts, error FROM outbox.failures WHERE state = ''retrying'', and '
	'outbox.trace(id) for one that a worker has now. Remove the cause and call outbox.redrive() with the ids, '
	'or outbox.amend() or outbox.discard() the events.'
FROM (
	SELECT s.name, count(*) AS events, min(coalesce(p.first_failed_at, p.failed_at)) AS since
	FROM outbox.parked p JOIN outbox.subscription s ON s.id = p.subscription
	WHERE p.failed_at IS NOT NULL AND p.not_before <> 'infinity'
		AND coalesce(p.first_failed_at, p.failed_at) < statement_timestamp() - interval '15 minutes'
	GROUP BY s.name
) AS failing;
COMMENT ON VIEW outbox._repair_health IS 'internal: the row of outbox.health about events that keep failing';
