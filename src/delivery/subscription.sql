-- Setting subscriptions up, and operator commands for them.

CREATE FUNCTION outbox.subscribe(name text, topics text[], start text DEFAULT NULL, lanes integer DEFAULT 1,
	max_attempts integer DEFAULT 100, backoff interval DEFAULT '1s', max_backoff interval DEFAULT '1h',
	on_dead text DEFAULT 'hold', max_leases integer DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_subscribe';
COMMENT ON FUNCTION outbox.subscribe IS 'creates a subscription to the topics that match some patterns';

CREATE FUNCTION outbox.alter_subscription(name text, topics text[] DEFAULT NULL, max_attempts integer DEFAULT NULL,
	backoff interval DEFAULT NULL, max_backoff interval DEFAULT NULL, on_dead text DEFAULT NULL,
	paused boolean DEFAULT NULL, lanes integer DEFAULT NULL, max_leases integer DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_alter_subscription';
COMMENT ON FUNCTION outbox.alter_subscription IS 'changes the settings that are not NULL';

CREATE FUNCTION outbox.unsubscribe(name text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_unsubscribe';
COMMENT ON FUNCTION outbox.unsubscribe IS 'removes a subscription with its leases and dead letters';

CREATE FUNCTION outbox.seek(subscription text, since timestamptz, force boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_seek';
COMMENT ON FUNCTION outbox.seek IS 'makes a subscription go on from the events stored at or after a time';

CREATE FUNCTION outbox._backlog(subscription integer, OUT due bigint, OUT leased bigint, OUT held bigint,
	OUT delayed bigint, OUT retrying bigint, OUT dead bigint, OUT due_since timestamptz,
	OUT last_active timestamptz)
STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_backlog';
COMMENT ON FUNCTION outbox._backlog IS 'internal: what a subscription is owed';

CREATE FUNCTION outbox._matches(pattern text, topic text)
RETURNS boolean STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_matches';
COMMENT ON FUNCTION outbox._matches IS 'internal: whether a topic matches a pattern';
