-- An error can quote the data that caused it, so a role that may not see payloads gets only its code.
CREATE VIEW outbox._failures AS
SELECT subscription, position, attempts, failed_at, not_before, due_at, held_key,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN error ELSE error_code END AS error, error_code
FROM (
	SELECT *, coalesce(substring(error FROM '^HTTP [0-9]{3}\M'), substring(error FROM '\((SQLSTATE [0-9A-Z]{5})\)$'))
		AS error_code
	FROM outbox.parked) read_only
WHERE failed_at IS NOT NULL;
COMMENT ON VIEW outbox._failures IS 'internal: the parked rows of events that have failed';

CREATE VIEW outbox._subscriptions AS
SELECT s.*, b.*
FROM outbox.subscription s, LATERAL outbox._backlog(s.id) b
WHERE NOT starts_with(s.name, 'outbox.');
COMMENT ON VIEW outbox._subscriptions IS 'internal: the users'' subscriptions, with what they are owed';

CREATE VIEW outbox.subscriptions WITH (security_barrier) AS
SELECT s.name, s.due AS backlog, statement_timestamp() - s.due_since AS oldest_age, s.retrying, s.dead, s.last_active,
	s.leased, s.held, s.delayed, s.topics, s.lanes, s.max_attempts, s.backoff, s.max_backoff,
	CASE WHEN s.dead_holds_key THEN 'hold' ELSE 'continue' END AS on_dead,
	s.paused, s.created_at, nullif(coalesce(s.max_leases, s.lanes), 0) AS max_leases,
	f.error AS last_error, f.failed_at AS last_error_at, coalesce(s.rewinds, 0) AS rewinds
FROM outbox._subscriptions s
	LEFT JOIN LATERAL (
		SELECT error, failed_at FROM outbox._failures WHERE subscription = s.id
		ORDER BY failed_at DESC, position DESC LIMIT 1
	) f ON true
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.subscriptions IS 'a row for each subscription, with what it is owed';

CREATE VIEW outbox.failures WITH (security_barrier) AS
SELECT s.name AS subscription, e.id, e.key, f.attempts, f.error, f.failed_at, f.held_key IS NOT NULL AS holds_key,
	e.topic, e.type,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN e.payload END AS payload,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN e.payload_bytes END AS payload_bytes,
	e.headers, e.version, coalesce(e.published_at, e.stored_at) AS published_at,
	CASE WHEN f.not_before = 'infinity' THEN 'dead' ELSE 'retrying' END AS state,
	nullif(f.not_before, 'infinity') AS next_attempt_at
FROM outbox.subscription s
	JOIN outbox._failures f ON f.subscription = s.id AND (f.due_at IS NOT NULL OR f.held_key IS NOT NULL)
	JOIN outbox.event e USING (position)
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.failures IS 'a row for each event that is retrying or dead in a subscription';

CREATE VIEW outbox.dead_letters WITH (security_barrier) AS
SELECT subscription, id, key, attempts, error, failed_at, holds_key, topic, type, payload, payload_bytes, headers,
	version, published_at
FROM outbox.failures
WHERE state = 'dead' AND outbox._require_monitor();
COMMENT ON VIEW outbox.dead_letters IS 'a row for each event that has used up its attempts in a subscription';

CREATE VIEW outbox.event_retention WITH (security_barrier) AS
SELECT r.keep,
	nullif(greatest((SELECT stored_at FROM outbox.event_horizon),
		(SELECT max(stored_at) FROM outbox.topic_horizon WHERE outbox._matches(r.topics, topic))), '-infinity') AS horizon,
	r.topics
FROM (
	SELECT coalesce((SELECT keep FROM outbox.event_policy), interval '3 days') AS keep, '*' AS topics
	UNION ALL
	SELECT keep, topics FROM outbox.topic_retention
) r
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.event_retention IS 'a row for each pattern: how long its events are kept, and how far they are purged';

GRANT SELECT ON outbox.subscriptions, outbox.failures, outbox.dead_letters, outbox.event_retention TO PUBLIC;

-- A restore of data alone cannot create a subscription whose name is taken, and leaves that one's lanes without an owner.
-- The subscription that has the name would then get all retained events again.
CREATE VIEW outbox._displaced_lanes AS
SELECT subscription, number
FROM outbox.lane
WHERE revision < 0 AND age(xmin) > (
	SELECT min(age(l.xmin)) FROM outbox.lane l
	WHERE l.number = 0 AND age(l.xmin) >= 0 AND NOT EXISTS (SELECT FROM outbox.subscription WHERE id = l.subscription))
OFFSET 0;	-- so that nobody can write through it
COMMENT ON VIEW outbox._displaced_lanes IS 'internal: unread lanes that are older than a restored lane with no owner';

-- The portable edition takes this view as it stands.
CREATE VIEW outbox._backlog_health (name, ok, detail, hint) AS
WITH owed AS MATERIALIZED (
	SELECT name, backlog, date_trunc('second', oldest_age) AS age, dead,
		oldest_age > interval '15 minutes' AS is_old,
		oldest_age > (SELECT least(keep, '1 day') FROM outbox.event_retention WHERE topics = '*') AND
			statement_timestamp() - coalesce(last_active, created_at) >
				(SELECT least(keep, '1 day') FROM outbox.event_retention WHERE topics = '*') AS is_idle
	FROM outbox.subscriptions
),
-- Both ends of the log: what was just published, and what purging has left.
topic AS MATERIALIZED (
	SELECT topic, max(position) AS position
	FROM (
		(SELECT topic, position FROM outbox.event ORDER BY position LIMIT 100000)
		UNION ALL
		(SELECT topic, position FROM outbox.event ORDER BY position DESC LIMIT 100000)
	) ends
	GROUP BY topic
),
unmatched AS (
	SELECT topic FROM topic
	WHERE NOT EXISTS (
			SELECT FROM outbox.subscription s, unnest(s.topics) AS pattern WHERE outbox._matches(pattern, topic))
		AND NOT EXISTS (SELECT FROM outbox.topic_retention r WHERE outbox._matches(r.topics, topic))
		AND NOT EXISTS (
			SELECT FROM outbox.former_subscription s, unnest(s.topics) AS pattern
			WHERE position <= s.last_position AND outbox._matches(pattern, topic))
	ORDER BY topic COLLATE "C" LIMIT 10
)
SELECT 'old_backlog', count(*) = 0,
	coalesce(string_agg(format('%s is owed %s, the oldest for %s', to_json(name), backlog, age), '; ' ORDER BY name),
		'nothing has been due for over 15 minutes'),
	'Look in outbox.subscriptions: start or add workers, resume a paused subscription, or clear what holds its keys.'
FROM owed WHERE is_old
UNION ALL
SELECT 'idle_subscription', count(*) = 0,
	coalesce(string_agg(format('%s is not being read and is owed %s', to_json(name), backlog), '; ' ORDER BY name),
		'no idle subscription holds events back'),
	'The events that it is owed are never purged. Start its workers, or remove it with outbox.unsubscribe().'
FROM owed WHERE is_idle
UNION ALL
SELECT 'dead_letters', count(*) = 0,
	coalesce(string_agg(format('%s has %s', to_json(name), dead), '; ' ORDER BY name), 'there are no dead letters'),
	'Read their errors in outbox.dead_letters. Remove the cause and call outbox.redrive(), or outbox.discard() them.'
FROM owed WHERE dead > 0
UNION ALL
SELECT 'unmatched_events', count(*) = 0,
	coalesce('no subscription matches ' || string_agg(to_json(topic)::text, ', '), 'every topic has a subscription'),
	'These events are kept for good. Cover the topic with outbox.subscribe(), or let them go by giving it a retention '
	'with outbox.set_event_retention().'
FROM unmatched;
COMMENT ON VIEW outbox._backlog_health IS 'internal: the rows of outbox.health about what is owed, or not matched';

CREATE VIEW outbox._delivery_health (name, ok, detail, hint) AS
SELECT 'event_sequence', problem IS NULL,
	coalesce('Sequence outbox.event_position would lose events. ' || problem, 'positions are handed out in order'),
	'As the extension''s owner, run ALTER SEQUENCE outbox.event_position CACHE 1 INCREMENT 1 NO CYCLE, keep it logged, '
	'and setval() it to the highest of outbox.event.position and the high_water of outbox.lane and outbox.event_horizon.'
FROM outbox._sequence_problem() AS problem
UNION ALL
SELECT 'restored_cursors', count(*) = 0,
	coalesce('a restore gave the wrong cursor to ' || string_agg(to_json(name)::text, ', ' ORDER BY name),
		'every subscription has its own cursors'),
	'Restore the whole dump into an empty database, or unsubscribe, subscribe again with a start, and seek.'
FROM outbox.subscription s
WHERE EXISTS (SELECT FROM outbox.lane l WHERE l.subscription = s.id AND l.stamp IS DISTINCT FROM s.stamp)
	OR s.id IN (SELECT subscription FROM outbox._displaced_lanes)
UNION ALL
TABLE outbox._backlog_health;
COMMENT ON VIEW outbox._delivery_health IS 'internal: the rows of outbox.health about events and subscriptions';
