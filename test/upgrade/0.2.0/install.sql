\echo Use "CREATE EXTENSION outbox" to load this file. \quit

-- src/core/tables.sql

-- Whoever owns the schema can drop and replace what is in it.
DO $$
BEGIN
	IF pg_catalog.to_regprocedure('outbox._portable_version()') IS NOT NULL THEN
		RAISE EXCEPTION 'this database has the portable edition of outbox'
			USING ERRCODE = 'duplicate_object',
				HINT = 'A database can have only one of the two. Drain it, and remove it with DROP SCHEMA outbox CASCADE.';
	END IF;
	IF NOT (SELECT r.rolsuper
			FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = n.nspowner
			WHERE n.nspname = 'outbox') THEN
		RAISE EXCEPTION 'schema "outbox" must belong to a superuser'
			USING ERRCODE = 'insufficient_privilege',
				HINT = 'Rename or drop that schema, or change its owner.';
	END IF;
END
$$;

-- Anybody may name the functions and views; each checks a capability itself.
GRANT USAGE ON SCHEMA outbox TO PUBLIC;

-- A regrole follows a rename, is dumped as a name, and gives nothing to a later role of the same name.
CREATE TABLE outbox.access_grant (
	grantee regrole NOT NULL,
	capability text COLLATE "C" NOT NULL,
	names text COLLATE "C" NOT NULL,
	PRIMARY KEY (grantee, capability, names)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.access_grant',
	'WHERE grantee::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE TABLE outbox.intervention (
	id bigserial PRIMARY KEY,
	at timestamptz NOT NULL,
	role text NOT NULL,
	action text NOT NULL,
	target text NOT NULL,
	reason text,
	detail text
);
SELECT pg_catalog.pg_extension_config_dump('outbox.intervention', '');
SELECT pg_catalog.pg_extension_config_dump('outbox.intervention_id_seq', '');

CREATE TABLE outbox.retention (
	scope text COLLATE "C" PRIMARY KEY,		-- '*' is the default
	keep interval NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.retention', '');

-- It has a row in a database that is marked for tests.  A dump does not take the mark along.
CREATE TABLE outbox.testing_mark (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.testing_mark', 'WHERE false');

-- src/core/access.sql

-- Capabilities.  Functions and views whose names begin with "_" are not part of the interface.

CREATE FUNCTION outbox.grant_access(grantee name, capability text, names text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_access';
COMMENT ON FUNCTION outbox.grant_access IS 'gives a role a capability on the names that match a pattern';

CREATE FUNCTION outbox.revoke_access(grantee name, capability text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access';
COMMENT ON FUNCTION outbox.revoke_access(name, text) IS 'takes back all of a role''s grants of a capability';

CREATE FUNCTION outbox.revoke_access(grantee name, capability text, names text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access';
COMMENT ON FUNCTION outbox.revoke_access(name, text, text) IS 'takes back what grant_access gave with the same arguments';

CREATE FUNCTION outbox._invalidate_cache()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_invalidate_cache';
COMMENT ON FUNCTION outbox._invalidate_cache IS 'internal: makes every backend read again a table that it caches';
REVOKE ALL ON FUNCTION outbox._invalidate_cache FROM PUBLIC;

-- A row trigger that always fires also sees a restore and logical replication.
CREATE TRIGGER grants_changed AFTER INSERT OR UPDATE OR DELETE ON outbox.access_grant
	FOR EACH ROW EXECUTE FUNCTION outbox._invalidate_cache();
CREATE TRIGGER grants_truncated AFTER TRUNCATE ON outbox.access_grant
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.access_grant ENABLE ALWAYS TRIGGER grants_changed, ENABLE ALWAYS TRIGGER grants_truncated;

-- A public view is security_barrier, is granted to PUBLIC, and has "WHERE outbox._require_monitor()",
-- which runs once and before any row is read.  It shows a payload, params or result as
-- "CASE WHEN (SELECT outbox._sees_payloads()) THEN ... END".

CREATE FUNCTION outbox._require_monitor()
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_require_monitor';
COMMENT ON FUNCTION outbox._require_monitor IS 'internal: true, or an error for a role that may not read the views';

CREATE FUNCTION outbox._sees_payloads()
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_sees_payloads';
COMMENT ON FUNCTION outbox._sees_payloads IS 'internal: whether the views show payloads to this role';

-- src/core/readable.sql

CREATE FUNCTION outbox.why_unreadable(value jsonb)
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_why_unreadable';
COMMENT ON FUNCTION outbox.why_unreadable IS 'why a value cannot be sent to a UTF-8 client, or NULL if it can';

-- src/core/retention.sql

-- Every backend caches the retentions.
CREATE TRIGGER retention_changed AFTER INSERT OR UPDATE OR DELETE ON outbox.retention
	FOR EACH ROW EXECUTE FUNCTION outbox._invalidate_cache();
CREATE TRIGGER retention_truncated AFTER TRUNCATE ON outbox.retention
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.retention ENABLE ALWAYS TRIGGER retention_changed, ENABLE ALWAYS TRIGGER retention_truncated;

-- src/core/trigger.sql

CREATE FUNCTION outbox._after_ddl()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_after_ddl';
COMMENT ON FUNCTION outbox._after_ddl IS
	'internal: lets only an admin attach our trigger functions, and follows renamed columns in their arguments';

-- CREATE SCHEMA may hold a CREATE TRIGGER, and each of the ALTER commands can rename a table's column.
CREATE EVENT TRIGGER outbox_after_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA',
				 'ALTER TABLE', 'ALTER TYPE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE')
	EXECUTE FUNCTION outbox._after_ddl();
ALTER EVENT TRIGGER outbox_after_ddl ENABLE ALWAYS;

-- src/core/views.sql

CREATE VIEW outbox.grants WITH (security_barrier) AS
SELECT r.rolname AS grantee, g.capability, g.names
FROM outbox.access_grant g JOIN pg_catalog.pg_roles r ON r.oid = g.grantee::oid
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.grants IS 'a row for each capability that a role was given';

CREATE VIEW outbox.interventions WITH (security_barrier) AS
SELECT at, role, action, target, reason, detail
FROM (TABLE outbox.intervention) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.interventions IS 'a row for each operator command';

-- The views are for reading.  PUBLIC gets nothing but SELECT, and a view of one table selects from a
-- subquery, or a superuser's DELETE would go through to the table.
GRANT SELECT ON outbox.grants, outbox.interventions TO PUBLIC;

-- src/events/tables.sql

-- The log.  Only amend() updates a row.  The rarer a column, the later: trailing NULLs are not stored.
CREATE TABLE outbox.event (
	position bigint NOT NULL,
	leader bigint NOT NULL,				-- the position of its transaction's first event
	stored_at timestamptz NOT NULL,
	id uuid NOT NULL,
	key_hash integer NOT NULL,			-- a mixed CRC-32C of the key, which picks the lane
	topic text NOT NULL,
	payload jsonb,
	key text,
	type text,
	payload_bytes bytea,
	headers jsonb,
	version bigint,
	deliver_at timestamptz,
	published_at timestamptz,			-- NULL when it is stored_at
	PRIMARY KEY (position) INCLUDE (leader, key_hash, topic)
);
-- For cancel_delayed.  An event with no deliver_at has no entry.
CREATE INDEX event_delayed ON outbox.event (deliver_at, key_hash, id) WHERE deliver_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.event', '');

CREATE SEQUENCE outbox.event_position;
SELECT pg_catalog.pg_extension_config_dump('outbox.event_position', '');

-- Publishers lock this relation while they are in the gate.  Nothing else has a reason to lock it.
CREATE TYPE outbox._gate AS ();
COMMENT ON TYPE outbox._gate IS 'internal: locked between taking a position and storing its event';

-- What the log remembers of purged events; see horizon.h.  It has one row, from the first purge on.
CREATE TABLE outbox.event_horizon (
	singleton boolean PRIMARY KEY,
	high_water bigint NOT NULL,			-- no purged event had a higher position
	pending bigint[],					-- these three are unused, and stay so that a dump of 0.1.0 loads
	kept_from bigint,
	revisit_from bigint,
	stored_at timestamptz NOT NULL		-- events of any topic that were stored up to then may be gone
);
SELECT pg_catalog.pg_extension_config_dump('outbox.event_horizon', '');

-- The last version given out for each key; see core/counter.h.  Rows are never purged: the count must not start again.
CREATE TABLE outbox.key_version (
	revision bigint NOT NULL,
	version bigint NOT NULL,
	topic text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL,
	PRIMARY KEY (topic, key, revision)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.key_version', '');

-- src/events/capture.sql

CREATE FUNCTION outbox.capture(
	source regclass, topic text DEFAULT NULL, key_column name DEFAULT NULL, columns name[] DEFAULT NULL,
	operations text[] DEFAULT '{insert,update,delete}')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture';
COMMENT ON FUNCTION outbox.capture IS 'publishes an event for each row of a table that is inserted, updated or deleted';

CREATE FUNCTION outbox.capture_outbox_table(source regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_outbox_table';
COMMENT ON FUNCTION outbox.capture_outbox_table IS
	'publishes the event that each new row of a table of Debezium''s shape describes';

CREATE FUNCTION outbox.uncapture(source regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_uncapture';
COMMENT ON FUNCTION outbox.uncapture IS 'undoes capture or capture_outbox_table';

-- Dumps name these three, and hold their arguments.

CREATE FUNCTION outbox._capture_change()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_change';
COMMENT ON FUNCTION outbox._capture_change IS 'internal: the trigger that capture installs';

CREATE FUNCTION outbox._capture_outbox_row()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_outbox_row';
COMMENT ON FUNCTION outbox._capture_outbox_row IS 'internal: the trigger that capture_outbox_table installs';

CREATE FUNCTION outbox._capture_truncate()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_truncate';
COMMENT ON FUNCTION outbox._capture_truncate IS 'internal: publishes a delete for each row that TRUNCATE removes';

CREATE FUNCTION outbox._capture_ddl()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_capture_ddl';
COMMENT ON FUNCTION outbox._capture_ddl IS
	'internal: gives new partitions their TRUNCATE trigger, and keeps a restricted table''s new columns out of events';

CREATE EVENT TRIGGER outbox_capture_before_ddl ON ddl_command_start
	WHEN TAG IN ('CREATE TRIGGER', 'ALTER TABLE', 'ALTER TYPE')
	EXECUTE FUNCTION outbox._capture_ddl();
ALTER EVENT TRIGGER outbox_capture_before_ddl ENABLE ALWAYS;

CREATE EVENT TRIGGER outbox_capture_after_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TRIGGER', 'CREATE TABLE', 'CREATE SCHEMA', 'ALTER TABLE')
	EXECUTE FUNCTION outbox._capture_ddl();
ALTER EVENT TRIGGER outbox_capture_after_ddl ENABLE ALWAYS;

-- src/events/publish.sql

CREATE FUNCTION outbox.publish(
	topic text, payload jsonb, key text DEFAULT NULL, type text DEFAULT NULL, headers jsonb DEFAULT NULL,
	version bigint DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, id uuid DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_publish';
COMMENT ON FUNCTION outbox.publish IS
	'stores an event that exists if and only if this transaction commits; returns its id';

CREATE FUNCTION outbox.publish_bytes(
	topic text, payload bytea, key text DEFAULT NULL, type text DEFAULT NULL, headers jsonb DEFAULT NULL,
	version bigint DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, id uuid DEFAULT NULL)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_publish_bytes';
COMMENT ON FUNCTION outbox.publish_bytes IS 'as publish, with a binary payload';

CREATE FUNCTION outbox._sequence_problem()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_sequence_problem';
COMMENT ON FUNCTION outbox._sequence_problem IS 'internal: what is wrong with the sequence of positions, or NULL';

-- src/events/version.sql

CREATE FUNCTION outbox.next_version(topic text, key text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_next_version';
COMMENT ON FUNCTION outbox.next_version IS
	'counts 1, 2, 3 ... without gaps for a key, which stays locked until the transaction ends';

CREATE FUNCTION outbox.set_version(topic text, key text, version bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_version';
COMMENT ON FUNCTION outbox.set_version IS 'makes version + 1 the next that next_version gives for a key';

-- src/events/views.sql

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

-- src/delivery/tables.sql

CREATE SEQUENCE outbox.subscription_id AS integer;
SELECT pg_catalog.pg_extension_config_dump('outbox.subscription_id', '');

CREATE TABLE outbox.subscription (
	id integer PRIMARY KEY,				-- never used again, so an old delivery_id finds nothing
	name text COLLATE "C" NOT NULL UNIQUE,
	topics text[] NOT NULL,
	lanes integer NOT NULL,
	max_attempts integer NOT NULL,
	backoff interval NOT NULL,
	max_backoff interval NOT NULL,
	dead_holds_key boolean NOT NULL,
	paused boolean NOT NULL,
	created_at timestamptz NOT NULL,
	created_with jsonb NOT NULL,		-- what a repeated subscribe() must match
	max_leases integer,					-- 0 for no limit; NULL, from release 0.1.0, for as many as it has lanes
	rewinds bigint,						-- how many seeks it has had
	stamp bigint,						-- random; a lane with another came from another database
	never_read_through bigint			-- it has been given no event up to this position
);
SELECT pg_catalog.pg_extension_config_dump('outbox.subscription', '');

-- One live row for each lane.  A change deletes it and inserts the next revision,
-- so that a reader finds it at once however many old versions a snapshot keeps.
CREATE TABLE outbox.lane (
	subscription integer NOT NULL,
	number integer NOT NULL,
	revision bigint NOT NULL,
	high_water bigint NOT NULL,			-- with pending, the cursor
	last_active timestamptz,
	next_due timestamptz,				-- the lane's first parked event by (due_at, position)
	next_due_position bigint,
	lease_until timestamptz,			-- with the next two, positions and marks: a lease that release 0.1.0 opened
	delivery_id uuid,
	crowd integer,
	pending bigint[],
	held integer[],						-- how many parked rows have a held_key, by key_hash
	positions bigint[],
	marks integer[],
	stamp bigint,						-- its subscription's
	leases bigint[],					-- those that may hold its keys, by short id
	waiting bytea,						-- packed: position and key_hash of the events that wait for a lease
	heads bytea,						-- packed: the same of the parked rows that wait for nothing but their key
	retry_debt bigint,					-- fresh events to hand out before retries come first again
	next_delayed timestamptz,			-- the lane's first run in outbox.delayed
	next_delayed_position bigint,
	former_through bigint,				-- up to this position, outbox.former_lane and outbox.discarded apply too
	PRIMARY KEY (subscription, number, revision)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE outbox.lane ALTER leases SET STORAGE EXTERNAL, ALTER waiting SET STORAGE EXTERNAL,
	ALTER heads SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('outbox.lane', '');

-- Events that a cursor has passed and that are still owed: failed, handed back, held or dead.  See parked.h.
CREATE TABLE outbox.parked (
	position bigint NOT NULL,
	subscription integer NOT NULL,
	lane integer NOT NULL,
	turn bigint NOT NULL,				-- its place in the queue of held_key
	not_before timestamptz NOT NULL,	-- infinity for a dead letter
	due_at timestamptz,					-- not_before, or NULL for a live row that is not found by time
	key_hash integer NOT NULL,
	attempts integer NOT NULL,
	crowd integer NOT NULL,				-- after an expired lease, the largest batch that it may be in
	failed_at timestamptz,
	held_key text COLLATE "C",			-- NULL if it holds nothing back
	error text,
	first_failed_at timestamptz,
	run bytea,							-- packed: the positions of all its events, if it has several
	PRIMARY KEY (position, subscription)
) WITH (vacuum_truncate = false);
CREATE INDEX parked_by_key ON outbox.parked (held_key, subscription, turn) WHERE held_key IS NOT NULL;
CREATE INDEX parked_by_time ON outbox.parked (subscription, lane, due_at, position);
SELECT pg_catalog.pg_extension_config_dump('outbox.parked', '');

-- A subscription that was removed.  Rows are never purged: the count of rewinds must not start again.
CREATE TABLE outbox.former_subscription (
	id integer PRIMARY KEY,
	name text COLLATE "C",				-- NULL for the topics that a subscription had before they were changed
	topics text[] NOT NULL,
	last_position bigint NOT NULL,		-- of the log, when it was removed
	read_through bigint NOT NULL,		-- it was given no event above this
	rewinds bigint NOT NULL
);
CREATE INDEX former_subscription_by_name ON outbox.former_subscription (name);
SELECT pg_catalog.pg_extension_config_dump('outbox.former_subscription', '');

-- The cursors from before a change of lanes; see former_lanes.h.
CREATE TABLE outbox.former_lane (
	subscription integer NOT NULL,
	generation bigint NOT NULL,
	number integer NOT NULL,
	lanes integer NOT NULL,
	high_water bigint NOT NULL,
	pending bigint[],
	PRIMARY KEY (subscription, generation, number)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.former_lane', '');

-- Events that were given up before a cursor reached them; see discarded.h.
CREATE TABLE outbox.discarded (
	subscription integer NOT NULL,
	position bigint NOT NULL,
	PRIMARY KEY (subscription, position)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.discarded', '');

CREATE TABLE outbox.lease (
	delivery_id uuid PRIMARY KEY,
	lease_until timestamptz NOT NULL,
	subscription integer NOT NULL,
	batch_limit integer NOT NULL,		-- the size that an expired lease narrowed this one to, or 0
	rows_hidden boolean NOT NULL,		-- the query that took it did not return all of its events
	events bytea NOT NULL				-- packed: position, hashes of id and key, attempts * 2 + whether it has a parked row
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE outbox.lease ALTER events SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('outbox.lease', '');

-- The states of up to 1,024 events of a lease that has been answered in part.  A change inserts the next revision.
CREATE TABLE outbox.lease_progress (
	delivery_id uuid NOT NULL,
	part integer NOT NULL,
	revision bigint NOT NULL,
	states bytea NOT NULL,
	PRIMARY KEY (delivery_id, part, revision)
) WITH (vacuum_truncate = false);
SELECT pg_catalog.pg_extension_config_dump('outbox.lease_progress', '');

-- Runs of events that a cursor passed before their deliver_at.  due_at and position are those of a run's first.
CREATE TABLE outbox.delayed (
	subscription integer NOT NULL,
	lane integer NOT NULL,
	due_at timestamptz NOT NULL,
	position bigint NOT NULL,
	events bytea NOT NULL,				-- packed: deliver_at, position
	PRIMARY KEY (subscription, lane, due_at, position)
) WITH (vacuum_truncate = false);
SELECT pg_catalog.pg_extension_config_dump('outbox.delayed', '');

-- Tells a delivery that was taken from its worker from one that the worker finished.
CREATE TABLE outbox.lost_lease (
	delivery_id uuid PRIMARY KEY,
	lost_at timestamptz NOT NULL
);
CREATE INDEX lost_lease_by_age ON outbox.lost_lease (lost_at);
SELECT pg_catalog.pg_extension_config_dump('outbox.lost_lease', '');

-- The retention of the pattern '*'.  It has one row, once that was set.
CREATE TABLE outbox.event_policy (
	singleton boolean PRIMARY KEY,
	keep interval NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.event_policy', '');

-- The retentions of the other patterns.
CREATE TABLE outbox.topic_retention (
	topics text COLLATE "C" PRIMARY KEY,
	keep interval NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.topic_retention', '');

-- When the youngest purged event of a topic was stored, while that is later than the horizon of the whole log.
CREATE TABLE outbox.topic_horizon (
	topic text COLLATE "C" PRIMARY KEY,
	stored_at timestamptz NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.topic_horizon', '');

-- How far purging has come, for each distinct retention; see purge.c.  Without its row a sweep starts from the beginning.
CREATE TABLE outbox.event_sweep (
	keep interval PRIMARY KEY,
	high_water bigint NOT NULL,			-- with pending, its cursor
	pending bigint[],
	kept_from bigint,					-- the first event that it passed and had to leave
	revisit_from bigint,				-- how far it has come in looking at those again
	stretches integer NOT NULL			-- and how many stretches of the log that took
);
SELECT pg_catalog.pg_extension_config_dump('outbox.event_sweep', '');

CREATE TYPE outbox.message AS (
	id uuid,
	topic text,
	key text,
	type text,
	payload jsonb,
	payload_bytes bytea,
	headers jsonb,
	version bigint,
	published_at timestamptz,
	attempt integer,
	delivery_id uuid
);
COMMENT ON TYPE outbox.message IS 'an event as a subscription delivers it';

-- src/delivery/delivery.sql

-- Taking events, and saying what became of them.

CREATE FUNCTION outbox.consume(subscription text, max_events integer DEFAULT 100)
RETURNS SETOF outbox.message ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_consume';
COMMENT ON FUNCTION outbox.consume IS 'takes a batch of events, which are done when this transaction commits';

-- Each event takes a subtransaction.  Past 64 in a transaction, every other connection's visibility checks slow down.
CREATE FUNCTION outbox.process(subscription text, handler text, max_events integer DEFAULT 50)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_process';
COMMENT ON FUNCTION outbox.process IS 'consumes a batch through a function, and sets aside the events on which it fails';

CREATE FUNCTION outbox.lease(subscription text, max_events integer DEFAULT 100, duration interval DEFAULT '30s')
RETURNS SETOF outbox.message ROWS 100 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_lease';
COMMENT ON FUNCTION outbox.lease IS 'takes a batch of events for a time, to be acknowledged later';

CREATE FUNCTION outbox.ack(delivery_id uuid)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_ack';
COMMENT ON FUNCTION outbox.ack(uuid) IS 'marks all that is open in a delivery as done';

CREATE FUNCTION outbox.ack(delivery_id uuid, ids uuid[])
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_ack_some';
COMMENT ON FUNCTION outbox.ack(uuid, uuid[]) IS 'marks some events of a delivery as done';

CREATE FUNCTION outbox.nack(delivery_id uuid, ids uuid[], error text DEFAULT NULL, retry_in interval DEFAULT NULL)
RETURNS uuid[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_nack';
COMMENT ON FUNCTION outbox.nack IS 'hands failed events back, with those that follow them in their keys';

CREATE FUNCTION outbox.release(delivery_id uuid)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_release';
COMMENT ON FUNCTION outbox.release(uuid) IS 'hands back all that is open in a delivery, and counts no attempt';

CREATE FUNCTION outbox.release(delivery_id uuid, ids uuid[], error text DEFAULT NULL, retry_in interval DEFAULT NULL)
RETURNS uuid[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_release_some';
COMMENT ON FUNCTION outbox.release(uuid, uuid[], text, interval) IS 'hands events back as nack does, at no attempt';

CREATE FUNCTION outbox.extend(delivery_id uuid, duration interval)
RETURNS timestamptz LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_extend';
COMMENT ON FUNCTION outbox.extend IS 'makes a lease end that long from now';

CREATE FUNCTION outbox.wait(subscription text, timeout interval DEFAULT '5s')
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait';
COMMENT ON FUNCTION outbox.wait IS 'true as soon as the subscription has work; false after the timeout';

CREATE FUNCTION outbox.wait_any(subscriptions text[], timeout interval DEFAULT '5s')
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_wait_any';
COMMENT ON FUNCTION outbox.wait_any IS 'the subscriptions that have work, as soon as any has; none after the timeout';

CREATE FUNCTION outbox.peek(subscription text, max_events integer DEFAULT 10)
RETURNS SETOF outbox.message STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_peek';
COMMENT ON FUNCTION outbox.peek IS 'shows the events that are due next, and takes nothing';

CREATE FUNCTION outbox.rewinds(subscription text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_rewinds';
COMMENT ON FUNCTION outbox.rewinds IS 'how often a subscription has been moved by seek, or created anew';

CREATE FUNCTION outbox.topics(subscription text)
RETURNS text[] LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_topics';
COMMENT ON FUNCTION outbox.topics IS 'the patterns of a subscription';

CREATE FUNCTION outbox.failed_events(subscription text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_failed_events';
COMMENT ON FUNCTION outbox.failed_events IS 'how many events of a subscription have failed and are not done';

CREATE FUNCTION outbox.lease_errors(delivery_id uuid)
RETURNS TABLE (id uuid, error text, failed_at timestamptz)
ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_lease_errors';
COMMENT ON FUNCTION outbox.lease_errors IS 'the last failure of each open event of a lease that has failed before';

CREATE FUNCTION outbox.open_leases(subscription text)
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_open_leases';
COMMENT ON FUNCTION outbox.open_leases IS 'how many leases are not finished';

-- src/delivery/event_retention.sql

-- How long events are kept.

CREATE FUNCTION outbox.set_event_retention(keep interval, topics text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_event_retention';
COMMENT ON FUNCTION outbox.set_event_retention IS 'sets how long the events of some topics are kept at the least';

CREATE FUNCTION outbox.reset_event_retention(topics text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_event_retention';
COMMENT ON FUNCTION outbox.reset_event_retention IS 'removes the retention that was set for that pattern';

-- src/delivery/subscription.sql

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

-- src/delivery/views.sql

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

-- src/idempotency/tables.sql

-- A row for each key that is completed or leased.  Most are written once, with only completed_at,
-- scope, key, digest and result: a NULL takes no room.
CREATE TABLE outbox.idempotency_key (
	completed_at timestamptz,	-- NULL while it is leased
	issued_at timestamptz,
	purge_at timestamptz,		-- when to look at it, if its retention is brief; see purge.c
	created_at timestamptz,		-- NULL is completed_at
	lease_until timestamptz,
	attempt int,				-- NULL is 1
	abandoned boolean,
	scope text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL,
	digest bytea NOT NULL,
	result jsonb,
	params jsonb,				-- only while it is leased
	PRIMARY KEY (key, scope)	-- in this order, the first column settles most comparisons
);
ALTER TABLE outbox.idempotency_key
	ALTER scope SET STORAGE MAIN, ALTER key SET STORAGE MAIN, ALTER digest SET STORAGE MAIN;
CREATE INDEX idempotency_key_purge ON outbox.idempotency_key (purge_at) WHERE purge_at IS NOT NULL;
CREATE INDEX idempotency_key_leased ON outbox.idempotency_key (lease_until) WHERE lease_until IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.idempotency_key', '');

-- Where the sweep of that table stands.  It is a hint about this server's files, so a dump leaves it out.
CREATE TABLE outbox.key_sweep (
	only_row boolean PRIMARY KEY,
	next_block bigint NOT NULL,		-- 0 between sweeps
	next_sweep_at timestamptz NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.key_sweep', 'WHERE false');

CREATE TABLE outbox.horizon (
	scope text COLLATE "C" PRIMARY KEY,
	issued_at timestamptz NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.horizon', '');

-- One row for each stream; see core/counter.h.
CREATE TABLE outbox.stream (
	revision bigint NOT NULL,
	last_version bigint NOT NULL,
	consumer text COLLATE "C" NOT NULL,
	stream text COLLATE "C" NOT NULL,
	PRIMARY KEY (consumer, stream, revision)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.stream', '');

CREATE TYPE outbox.claim_result AS (is_new boolean, result jsonb, attempt int, expires_at timestamptz);
COMMENT ON TYPE outbox.claim_result IS 'what claim returns';

-- src/idempotency/claim.sql

-- Requests that take effect once.

CREATE FUNCTION outbox.digest(params jsonb)
RETURNS bytea IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_digest';
COMMENT ON FUNCTION outbox.digest IS 'the SHA-256 that identifies a JSON value, however it is written';

CREATE FUNCTION outbox.claim(scope text, key text, params jsonb, wait boolean DEFAULT true,
	issued_at timestamptz DEFAULT NULL, lease interval DEFAULT NULL)
RETURNS outbox.claim_result LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_claim';
COMMENT ON FUNCTION outbox.claim IS 'says is_new once for a key, and gives each repeat the first result';

CREATE FUNCTION outbox.complete(scope text, key text, result jsonb DEFAULT NULL, attempt int DEFAULT NULL)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_complete';
COMMENT ON FUNCTION outbox.complete IS 'stores the result of a claimed key, and returns it';

CREATE FUNCTION outbox.extend_claim(scope text, key text, attempt int, lease interval)
RETURNS timestamptz LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_extend_claim';
COMMENT ON FUNCTION outbox.extend_claim IS 'makes a claim''s lease end that long from now';

CREATE FUNCTION outbox.abandon(scope text, key text, attempt int)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_abandon';
COMMENT ON FUNCTION outbox.abandon IS 'ends a claim''s lease, so that the next attempt may begin';

CREATE FUNCTION outbox.once(scope text, key text, params jsonb, handler text, issued_at timestamptz DEFAULT NULL)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_once';
COMMENT ON FUNCTION outbox.once IS 'runs handler(params) the first time for a key, and always returns that result';

CREATE FUNCTION outbox.lookup(scope text, key text)
RETURNS TABLE (state text, result jsonb, created_at timestamptz, expires_at timestamptz)
ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_lookup';
COMMENT ON FUNCTION outbox.lookup IS 'what is known of a key; no row if nothing is';

CREATE FUNCTION outbox.forget(scope text, key text, reason text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_forget';
COMMENT ON FUNCTION outbox.forget IS 'removes a key, so that it counts as new; logged';

CREATE FUNCTION outbox.erase_result(scope text, key text, reason text)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_result';
COMMENT ON FUNCTION outbox.erase_result IS 'drops a key''s result and params, while the key still counts as used; logged';

-- src/idempotency/deduplicate.sql

-- Tables that skip a repeated INSERT.

CREATE FUNCTION outbox.deduplicate(target regclass, key_column name, columns name[], scope text DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_deduplicate';
COMMENT ON FUNCTION outbox.deduplicate IS 'makes a table skip an INSERT that repeats a key with the same values';

CREATE FUNCTION outbox.undeduplicate(target regclass)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_undeduplicate';
COMMENT ON FUNCTION outbox.undeduplicate IS 'removes the triggers that deduplicate put on a table';

CREATE FUNCTION outbox._deduplicate()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_deduplicate_trigger';
COMMENT ON FUNCTION outbox._deduplicate IS 'internal: the triggers of deduplicate';

CREATE FUNCTION outbox._row_arrived()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_row_arrived';
COMMENT ON FUNCTION outbox._row_arrived IS 'internal: notes that a deduplicated row was stored; always false';

CREATE FUNCTION outbox._update_deduplication()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_update_deduplication';
COMMENT ON FUNCTION outbox._update_deduplication IS 'internal: brings the triggers of a restored deduplicated table up to date';

CREATE EVENT TRIGGER outbox_update_deduplication ON ddl_command_end WHEN TAG IN ('CREATE TRIGGER')
	EXECUTE FUNCTION outbox._update_deduplication();
ALTER EVENT TRIGGER outbox_update_deduplication ENABLE ALWAYS;

-- src/idempotency/inbox.sql

-- Events that take effect once.

CREATE FUNCTION outbox.receive(consumer text, event_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive';
COMMENT ON FUNCTION outbox.receive(text, text, jsonb, timestamptz) IS 'true the first time that a consumer sees an event';

CREATE FUNCTION outbox.receive(consumer text, event_id uuid, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive_uuid';
COMMENT ON FUNCTION outbox.receive(text, uuid, jsonb, timestamptz) IS 'true the first time that a consumer sees an event';

CREATE FUNCTION outbox.receive_version(consumer text, stream text, version bigint)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive_version';
COMMENT ON FUNCTION outbox.receive_version(text, text, bigint) IS
	'apply for the next version of a stream, stale for an earlier one, gap for a later one';

CREATE FUNCTION outbox.receive_version(consumer text, event outbox.message)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_receive_event_version';
COMMENT ON FUNCTION outbox.receive_version(text, outbox.message) IS 'the same for an event, whose topic and key name its stream';

CREATE FUNCTION outbox.reset_stream(consumer text, stream text, next_version bigint)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_stream';
COMMENT ON FUNCTION outbox.reset_stream IS 'sets the version that a stream expects next';

CREATE FUNCTION outbox.import_event(id uuid, topic text, payload jsonb, key text DEFAULT NULL, type text DEFAULT NULL,
	payload_bytes bytea DEFAULT NULL, headers jsonb DEFAULT NULL, version bigint DEFAULT NULL,
	published_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_import_event';
COMMENT ON FUNCTION outbox.import_event IS 'stores an event from another database under its own id; false if it was imported before';

CREATE FUNCTION outbox.await_durable()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_await_durable';
COMMENT ON FUNCTION outbox.await_durable IS 'waits until every commit so far is on disk and on the synchronous standbys';

-- src/idempotency/retention.sql

-- How long keys are kept.

CREATE FUNCTION outbox.set_retention(scope text, keep interval)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_retention';
COMMENT ON FUNCTION outbox.set_retention IS 'sets how long a scope keeps its keys; ''*'' is the default';

CREATE FUNCTION outbox.reset_retention(scope text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset_retention';
COMMENT ON FUNCTION outbox.reset_retention IS 'makes a scope follow the default retention again';

-- src/idempotency/views.sql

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

-- src/repair/repair.sql

-- Finding an event, mending it and erasing it.

CREATE FUNCTION outbox.trace(INOUT id uuid DEFAULT NULL, OUT topic text, INOUT key text DEFAULT NULL,
	OUT stored_at timestamptz, OUT subscription text, OUT state text, OUT attempts integer, OUT error text,
	OUT next_attempt_at timestamptz, OUT held_by uuid)
RETURNS SETOF record ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_trace';
COMMENT ON FUNCTION outbox.trace IS 'what has become of an event, or of a key''s events, in each subscription';

CREATE FUNCTION outbox.redrive(subscription text, ids uuid[] DEFAULT '{ffffffff-ffff-ffff-ffff-ffffffffffff}',
	force boolean DEFAULT false)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_redrive';
COMMENT ON FUNCTION outbox.redrive IS 'makes some dead or retrying events, or by default all dead letters, due now';

CREATE FUNCTION outbox.discard(subscription text, ids uuid[])
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard';
COMMENT ON FUNCTION outbox.discard(text, uuid[]) IS 'gives up on some events that a subscription is owed';

CREATE FUNCTION outbox.discard(subscription text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_discard';
COMMENT ON FUNCTION outbox.discard(text) IS 'gives up on all dead letters of a subscription';

CREATE FUNCTION outbox.amend(id uuid, payload jsonb, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_amend';
COMMENT ON FUNCTION outbox.amend IS 'replaces an event''s payload, and keeps its id and place';

CREATE FUNCTION outbox.amend_bytes(id uuid, payload bytea, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_amend_bytes';
COMMENT ON FUNCTION outbox.amend_bytes IS 'replaces an event''s payload with bytes, and keeps its id and place';

CREATE FUNCTION outbox.cancel_delayed(id uuid)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_cancel_delayed';
COMMENT ON FUNCTION outbox.cancel_delayed(uuid) IS 'withdraws an event whose deliver_at has not come';

CREATE FUNCTION outbox.cancel_delayed(topic text, key text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_cancel_delayed_of_key';
COMMENT ON FUNCTION outbox.cancel_delayed(text, text) IS 'withdraws a key''s events whose deliver_at has not come';

CREATE FUNCTION outbox.erase_events(topics text, key text, reason text)
RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_events';
COMMENT ON FUNCTION outbox.erase_events IS 'removes a key''s events in some topics, and the error texts about them';

-- src/repair/views.sql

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

-- src/guards/guards.sql

-- The planner calls a support function for each call that it plans.  That also loads the library, so the guards hold
-- from a connection's first statement on.

CREATE FUNCTION outbox._plan_batch(internal)
RETURNS internal STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_plan_batch';
COMMENT ON FUNCTION outbox._plan_batch IS 'internal: keeps a query from hiding the events that it takes';

CREATE FUNCTION outbox._plan_receive(internal)
RETURNS internal STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_plan_receive';
COMMENT ON FUNCTION outbox._plan_receive IS 'internal: keeps a query from asking twice about one event';

ALTER FUNCTION outbox.consume SUPPORT outbox._plan_batch;
ALTER FUNCTION outbox.lease SUPPORT outbox._plan_batch;

DO $$
DECLARE
	receiver regprocedure;
BEGIN
	FOR receiver IN
		SELECT oid FROM pg_catalog.pg_proc
		WHERE pronamespace = 'outbox'::regnamespace AND proname IN ('receive', 'receive_version')
	LOOP
		EXECUTE format('ALTER FUNCTION %s SUPPORT outbox._plan_receive', receiver);
	END LOOP;
END
$$;

-- src/commands/tables.sql

-- "coordinator" is the fingerprint of the database that may decide and resolve the row; see identity.c.
-- Rows that stop being due leave dead index entries in maintenance's way, so vacuum comes early.

CREATE TABLE outbox.global_transaction (
	id uuid PRIMARY KEY,
	coordinator text COLLATE "C" NOT NULL,
	protocol text NOT NULL,
	begun_at timestamptz NOT NULL,
	deadline timestamptz NOT NULL,
	decision text,
	decided_at timestamptz
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);
CREATE INDEX global_transaction_undecided ON outbox.global_transaction (deadline) WHERE decided_at IS NULL;
CREATE INDEX global_transaction_decided ON outbox.global_transaction (decided_at) WHERE decided_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.global_transaction', '');

CREATE TABLE outbox.global_branch (
	global_id uuid NOT NULL,
	branch text COLLATE "C" NOT NULL,
	branch_id text COLLATE "C" NOT NULL UNIQUE,
	coordinator text COLLATE "C" NOT NULL,
	participant text COLLATE "C" NOT NULL,	-- a topic, a foreign server, or '' for this database
	enlisted_by text COLLATE "C" NOT NULL,
	enlisted_at timestamptz NOT NULL,
	params jsonb,
	command_id text COLLATE "C",			-- of the command that tells a TCC branch the decision
	vote boolean,
	xid bigint,								-- at the participant, once seen prepared
	due_at timestamptz,						-- set from the decision until the branch has applied it
	attempts int NOT NULL DEFAULT 0,
	error text,
	outcome text,
	finished_at timestamptz,
	mixed boolean NOT NULL DEFAULT false,
	in_doubt boolean NOT NULL DEFAULT false,	-- nobody can tell how it ended, and no operator has looked yet
	xid_source text,						-- the server, timeline and database on which the xid is this branch's
	error_code text,
	-- It is derived so that the rows of a 0.1.0 dump get it too.
	protocol text COLLATE "C" GENERATED ALWAYS AS (CASE WHEN command_id IS NULL THEN '2pc' ELSE 'tcc' END) STORED,
	PRIMARY KEY (global_id, branch)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);
CREATE INDEX global_branch_participant ON outbox.global_branch (coordinator, participant, enlisted_by, due_at)
	WHERE protocol = '2pc';
CREATE INDEX global_branch_unfinished ON outbox.global_branch (protocol, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX global_branch_in_doubt ON outbox.global_branch (global_id) WHERE in_doubt;
CREATE UNIQUE INDEX global_branch_command ON outbox.global_branch (command_id) WHERE command_id IS NOT NULL;
CREATE INDEX global_branch_mixed ON outbox.global_branch (global_id) WHERE mixed;
SELECT pg_catalog.pg_extension_config_dump('outbox.global_branch', '');

-- How the server was started, as this database last saw it; see origin.c.  It means nothing in a dump.
CREATE TABLE outbox.coordinator_origin (
	database text COLLATE "C" PRIMARY KEY,
	timeline bigint NOT NULL,
	backup text NOT NULL,
	copy_mark text NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.coordinator_origin', 'WHERE false');

-- A row for each item that a maintenance task is failing at; see failure.h.  After a restore it finds them again.
CREATE TABLE outbox.failed_item (
	task text COLLATE "C" NOT NULL,
	item text COLLATE "C" NOT NULL,
	since timestamptz NOT NULL,
	attempts int NOT NULL,
	retry_at timestamptz NOT NULL,
	error_code text NOT NULL,
	error text NOT NULL,
	PRIMARY KEY (task, item)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.failed_item', 'WHERE false');

-- src/commands/command.sql

CREATE FUNCTION outbox.reply(command jsonb, ok boolean DEFAULT true, result jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reply';
COMMENT ON FUNCTION outbox.reply IS 'answers a saga or TCC command';

-- src/commands/coordinator.sql

-- The coordinator of 2PC and TCC transactions.

CREATE FUNCTION outbox.begin_global(protocol text, timeout interval DEFAULT '1min')
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_begin_global';
COMMENT ON FUNCTION outbox.begin_global IS 'starts a global transaction, ''2pc'' or ''tcc'', and returns its id';

CREATE FUNCTION outbox.enlist(global_id uuid, branch text, participant text DEFAULT NULL, params jsonb DEFAULT NULL)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_enlist';
COMMENT ON FUNCTION outbox.enlist IS 'records a branch and returns its id; commit before the branch starts its work';

CREATE FUNCTION outbox.decide(global_id uuid, outcome text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_decide';
COMMENT ON FUNCTION outbox.decide IS
	'records ''commit'' or ''abort'' once, and returns the decision that stands; a late commit is an error';

CREATE PROCEDURE outbox.resolve(global_id uuid DEFAULT NULL, INOUT finished boolean DEFAULT NULL)
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_resolve';
COMMENT ON PROCEDURE outbox.resolve IS 'applies the decision to the branches of one global transaction, or of all';

CREATE FUNCTION outbox.close_global(global_id uuid, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_close_global';
COMMENT ON FUNCTION outbox.close_global IS
	'records that an operator has settled a mixed or unfinishable global transaction';

CREATE FUNCTION outbox.adopt_coordinator()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_adopt_coordinator';
COMMENT ON FUNCTION outbox.adopt_coordinator IS
	'lets this database resolve the global transactions of the one it was copied from';

CREATE FUNCTION outbox._coordinator()
RETURNS text STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_coordinator';
COMMENT ON FUNCTION outbox._coordinator IS
	'internal: the fingerprint of this coordinator, or '''' while it is turned off';

CREATE FUNCTION outbox._prepared_warning_age()
RETURNS interval STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_prepared_warning_age';
COMMENT ON FUNCTION outbox._prepared_warning_age IS
	'internal: the setting, which exists only once the library is loaded';

-- src/commands/views.sql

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

-- src/tcc/tables.sql

-- The barrier.  A TCC branch that this database takes part in has a row in one of these two tables.
-- Reservations come and go, so the first is vacuumed early; the rows of the second never change.
CREATE TABLE outbox.tcc_reservation (
	reserved_at timestamptz NOT NULL,
	issued_at timestamptz,
	scope text COLLATE "C" NOT NULL,
	branch_id text COLLATE "C" NOT NULL,
	digest bytea NOT NULL,
	PRIMARY KEY (branch_id, scope) WITH (deduplicate_items = off)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000, vacuum_index_cleanup = on);
SELECT pg_catalog.pg_extension_config_dump('outbox.tcc_reservation', '');

CREATE TABLE outbox.tcc_outcome (
	retained_from timestamptz NOT NULL,	-- the later of its end and issued_at
	issued_at timestamptz,
	scope text COLLATE "C" NOT NULL,
	branch_id text COLLATE "C" NOT NULL,
	digest bytea NOT NULL,
	confirmed boolean NOT NULL,
	PRIMARY KEY (branch_id, scope) WITH (deduplicate_items = off)
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_index_cleanup = on);
CREATE INDEX tcc_outcome_age ON outbox.tcc_outcome (scope, retained_from) WITH (deduplicate_items = off);
SELECT pg_catalog.pg_extension_config_dump('outbox.tcc_outcome', '');

-- src/tcc/barrier.sql

-- The barrier of a TCC participant.

CREATE FUNCTION outbox.tcc_try(scope text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_tcc_try';
COMMENT ON FUNCTION outbox.tcc_try IS 'says whether to reserve for a TCC branch: ''apply'', ''repeat'' or ''refused''';

CREATE FUNCTION outbox.tcc_reject(scope text, branch_id text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_tcc_reject';
COMMENT ON FUNCTION outbox.tcc_reject IS 'records that this transaction''s Try reserved nothing';

CREATE FUNCTION outbox.tcc_confirm(scope text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_tcc_confirm';
COMMENT ON FUNCTION outbox.tcc_confirm IS
	'says whether to use up a TCC branch''s reservation: ''apply'', ''repeat'' or ''refused''';

CREATE FUNCTION outbox.tcc_cancel(scope text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_tcc_cancel';
COMMENT ON FUNCTION outbox.tcc_cancel IS
	'says whether to release a TCC branch''s reservation: ''apply'', ''repeat'', ''empty'' or ''refused''';

CREATE FUNCTION outbox._reservation_warning_age()
RETURNS interval STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reservation_warning_age';
COMMENT ON FUNCTION outbox._reservation_warning_age IS
	'internal: the setting, which exists only once the library is loaded';

-- src/tcc/tcc.sql

CREATE FUNCTION outbox.vote(branch_id text, yes boolean)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_vote';
COMMENT ON FUNCTION outbox.vote IS 'records the outcome of a TCC branch''s Try';

-- src/tcc/views.sql

CREATE VIEW outbox.reservations WITH (security_barrier) AS
SELECT scope, branch_id, clock_timestamp() - reserved_at AS age, reserved_at, issued_at
FROM (TABLE outbox.tcc_reservation) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.reservations IS
	'a row for each TCC branch that is reserved here, and neither confirmed nor cancelled';

GRANT SELECT ON outbox.reservations TO PUBLIC;

CREATE VIEW outbox._tcc_health (name, ok, detail, hint) AS
WITH finding (name, detail, hint) AS (
	SELECT 'reservations'::text,
		'old TCC reservations: ' || nullif(count(*), 0) || ', the oldest ' ||
			(array_agg(quote_literal(branch_id) || ' in scope ' || quote_literal(scope) ORDER BY reserved_at))[1],
		'Look for each branch_id of outbox.reservations at its coordinator, and check that commands arrive. '
		'Never release one for its age alone.'::text
	FROM outbox.tcc_reservation WHERE reserved_at < statement_timestamp() - outbox._reservation_warning_age())
SELECT name, detail IS NULL, coalesce(detail, 'nothing to report') COLLATE "default",
	CASE WHEN detail IS NOT NULL THEN hint END
FROM finding;
COMMENT ON VIEW outbox._tcc_health IS 'internal: the rows of outbox.health about TCC';

-- src/twophase/tables.sql

-- A row for as long as a role cannot reach a participant.
CREATE TABLE outbox.participant_failure (
	participant text COLLATE "C" NOT NULL,
	enlisted_by text COLLATE "C" NOT NULL,
	since timestamptz NOT NULL,
	retry_at timestamptz NOT NULL,
	error text NOT NULL,
	error_code text,
	PRIMARY KEY (participant, enlisted_by)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.participant_failure', '');

-- Old prepared transactions at a foreign server that look like branches, and that no record here covers.
CREATE TABLE outbox.participant_stray (
	participant text COLLATE "C" NOT NULL,
	gid text COLLATE "C" NOT NULL,
	PRIMARY KEY (participant, gid)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.participant_stray', '');

-- src/twophase/force_resolve.sql

CREATE PROCEDURE outbox.force_resolve(gid text, outcome text, reason text)
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_force_resolve';
COMMENT ON PROCEDURE outbox.force_resolve IS 'ends a prepared transaction of this database and logs who did it';

-- src/twophase/views.sql

-- It shows the branches of both protocols.  It stands here because a branch's error may be its participant's.
-- An error's text can quote data, so a monitor gets its SQLSTATE alone.
CREATE VIEW outbox.global_branches WITH (security_barrier) AS
SELECT b.global_id, b.branch, b.branch_id, nullif(b.participant, '') AS participant,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN b.params END AS params,
	b.enlisted_by, b.enlisted_at, b.vote, b.outcome, b.mixed, b.finished_at, b.attempts,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN coalesce(f.error, i.error, b.error)
		WHEN f.error IS NOT NULL THEN coalesce(f.error_code, '08006')
		WHEN i.error IS NOT NULL THEN i.error_code
		WHEN b.error IS NOT NULL THEN coalesce(b.error_code, 'OB006') END AS error
FROM outbox.global_branch b
	LEFT JOIN outbox.participant_failure f
		ON (f.participant, f.enlisted_by) = (b.participant, b.enlisted_by)
			AND b.protocol = '2pc' AND b.due_at IS NOT NULL
	LEFT JOIN outbox.failed_item i ON i.item = b.branch_id AND i.task IN ('2pc branches', 'tcc commands')
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.global_branches IS 'a row for each branch of a global transaction';

-- pg_blocking_pids() names every prepared transaction 0, so the locks are matched here.  The locks of one share
-- a virtualtransaction with its lock on its own transaction id.  A mode's bits are the modes it conflicts with.
CREATE VIEW outbox._prepared_waiters AS
WITH lock AS MATERIALIZED (
	SELECT l.pid, l.granted, l.virtualtransaction, l.transactionid, m.bit, m.conflicts,
		ROW(l.locktype, l.database, l.relation, l.page, l.tuple, l.virtualxid, l.transactionid,
			l.classid, l.objid, l.objsubid)::text AS object
	FROM pg_catalog.pg_locks l
		JOIN (VALUES ('AccessShareLock', B'10000000', B'00000001'),
					 ('RowShareLock', B'01000000', B'00000011'),
					 ('RowExclusiveLock', B'00100000', B'00001111'),
					 ('ShareUpdateExclusiveLock', B'00010000', B'00011111'),
					 ('ShareLock', B'00001000', B'00110111'),
					 ('ShareRowExclusiveLock', B'00000100', B'00111111'),
					 ('ExclusiveLock', B'00000010', B'01111111'),
					 ('AccessExclusiveLock', B'00000001', B'11111111')) m (mode, bit, conflicts) USING (mode)
	WHERE l.pid IS NULL OR NOT l.granted)
SELECT own.transactionid::text AS xid, array_agg(DISTINCT waiter.pid ORDER BY waiter.pid) AS pids
FROM lock waiter
	JOIN lock held ON held.pid IS NULL AND held.object = waiter.object AND held.conflicts & waiter.bit = waiter.bit
	JOIN lock own ON own.pid IS NULL AND own.virtualtransaction = held.virtualtransaction
WHERE NOT waiter.granted AND own.transactionid IS NOT NULL
GROUP BY 1;
COMMENT ON VIEW outbox._prepared_waiters IS 'internal: the backends that wait for each prepared transaction';

CREATE VIEW outbox.prepared WITH (security_barrier) AS
SELECT p.gid, p.owner, clock_timestamp() - p.prepared AS age, age(p.transaction) AS xid_age,
	coalesce(w.pids, '{}') AS blocked_pids,
	encode(decode(xa.part[2], 'base64'), 'escape') AS xa_gtrid,
	encode(decode(xa.part[3], 'base64'), 'escape') AS xa_bqual,
	g.decision,
	CASE WHEN g.id IS NULL AND starts_with(p.gid, 'outbox_') THEN
			'There is no record of it here. '
			'Look for its branch_id in outbox.global_branches at the coordinator that the gid names.'
		WHEN g.id IS NULL AND xa.part IS NOT NULL THEN
			'An XA transaction manager prepared it. '
			'Run that manager''s recovery, or read its log and call outbox.force_resolve().'
		WHEN g.id IS NULL THEN
			'There is no record of it here. Learn how its other participants ended, then call outbox.force_resolve().'
		WHEN g.coordinator <> (SELECT outbox._coordinator()) THEN
			'Its record came from another database, or outbox.coordinator is off. See outbox.health.'
		WHEN g.decision IS NULL THEN
			'It is not decided yet. Wait for its timeout, or call outbox.decide() and outbox.resolve().'
		WHEN g.decision = 'commit' AND b.due_at IS NULL AND (b.xid & 4294967295)::text <> p.transaction::text THEN
			'Its branch has ended, and this is a second transaction under that gid. '
			'Abort it with outbox.force_resolve().'
		WHEN b.outcome = 'absent' AND b.participant <> '' THEN
			format('It was enlisted for server %I. '
			'Unless that is this database, abort it with outbox.force_resolve().', b.participant)
		WHEN b.error IS NOT NULL THEN
			'It is decided, and could not be finished: ' ||
				CASE WHEN (SELECT outbox._sees_payloads()) THEN b.error ELSE coalesce(b.error_code, 'OB006') END
		ELSE 'It is decided. Call outbox.resolve(), or let maintenance finish it.' END AS advice,
	xa.part[1]::bigint AS xa_format, g.id AS global_id, p.prepared AS prepared_at
FROM pg_catalog.pg_prepared_xacts p
	CROSS JOIN LATERAL regexp_match(p.gid COLLATE "C", replace('^(-?[0-9]{1,10})_(BASE64)_(BASE64)$', 'BASE64',
		'(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?')) xa (part)
	LEFT JOIN outbox._prepared_waiters w ON w.xid = p.transaction::text
	LEFT JOIN LATERAL (SELECT * FROM outbox.global_branch WHERE branch_id = p.gid OFFSET 0) b ON b.protocol = '2pc'
	LEFT JOIN outbox.global_transaction g ON g.id = b.global_id
WHERE outbox._require_monitor() AND p.database = current_database();
COMMENT ON VIEW outbox.prepared IS 'a row for each prepared transaction in this database, ours or not';

GRANT SELECT ON outbox.global_branches, outbox.prepared TO PUBLIC;

CREATE VIEW outbox._twophase_health (name, ok, detail, hint) AS
WITH finding (name, detail, hint) AS (
	SELECT 'prepared_transactions',
		'old prepared transactions: ' || nullif(count(*), 0) || ', the oldest ' ||
			quote_literal((array_agg(gid ORDER BY prepared))[1]),
		'They hold locks and stop vacuum. Follow the advice in outbox.prepared; never roll one back for its age alone.'
	FROM pg_catalog.pg_prepared_xacts
	WHERE database = current_database() AND prepared < clock_timestamp() - outbox._prepared_warning_age()
	UNION ALL
	SELECT 'participants',
		string_agg(format('unreachable participant %I, as role %I: %s', participant, enlisted_by,
			CASE WHEN (SELECT outbox._sees_payloads()) THEN error ELSE coalesce(error_code, '08006') END), '; '
			ORDER BY participant, enlisted_by),
		'Their branches keep their locks until they can be reached. '
		'Check the server, its foreign server and the user mapping.'
	FROM outbox.participant_failure
	UNION ALL
	SELECT 'stray_branches',
		'old prepared branches with no record here: ' || nullif(count(*), 0) || ', such as ' ||
			min(quote_literal(gid) || ' at ' || quote_ident(participant)),
		'They are never touched from here. Find the coordinator that the gid names, or settle them by hand.'
	FROM outbox.participant_stray)
SELECT name, detail IS NULL, coalesce(detail, 'nothing to report') COLLATE "default",
	CASE WHEN detail IS NOT NULL THEN hint END
FROM finding;
COMMENT ON VIEW outbox._twophase_health IS 'internal: the rows of outbox.health about two-phase commit';

-- src/saga/tables.sql

-- A row for each step of each version.  Rows never change.  Functions and roles are kept by name.
CREATE TABLE outbox.saga_definition (
	name text COLLATE "C" NOT NULL,
	version int NOT NULL,
	position int NOT NULL,
	step text COLLATE "C" NOT NULL,
	timeout interval,
	attempts int NOT NULL,
	pivot boolean NOT NULL,
	action_topic text,
	action_function text,
	action_owner text,
	compensation_topic text,
	compensation_function text,
	compensation_owner text,
	search_path text,
	defined_by text NOT NULL,
	parallel int,						-- the steps of a group share this number
	sleep interval,
	signal text COLLATE "C",
	PRIMARY KEY (name, version, position)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_definition', '');

-- A move from step to step changes no indexed column.
CREATE TABLE outbox.saga (
	id uuid PRIMARY KEY,
	name text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL,
	version int NOT NULL,
	input jsonb NOT NULL,
	started_at timestamptz NOT NULL,
	state text NOT NULL,
	position int NOT NULL,				-- the first step that is stuck, or else the first that is unfinished
	undoing boolean NOT NULL,			-- 0.1.0 kept the saga's one command in these three
	awaiting boolean NOT NULL,
	command_id text COLLATE "C",
	cause text,							-- why it is undone
	refusal jsonb,
	stuck_at timestamptz,
	finished_at timestamptz,
	history_length int,
	erased_at timestamptz,
	CONSTRAINT saga_key UNIQUE (name, key)
) WITH (fillfactor = 80);
CREATE INDEX saga_finished ON outbox.saga (name, finished_at);
CREATE INDEX saga_stuck ON outbox.saga (stuck_at) WHERE stuck_at IS NOT NULL;
CREATE INDEX saga_unconverted ON outbox.saga (command_id) WHERE command_id IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.saga', '');

-- A row for each step that has begun, or whose signal has come.  See Step in saga.h for the columns.
CREATE TABLE outbox.saga_step (
	saga_id uuid NOT NULL,
	position int NOT NULL,
	id uuid NOT NULL,
	issued_at timestamptz NOT NULL,
	phase_began_at timestamptz NOT NULL,
	state text NOT NULL,
	attempts int NOT NULL,
	result jsonb,						-- not NULL, if only JSON's null, once the action is known to have worked
	error text,
	refusal jsonb,
	command_id text,
	in_flight boolean,
	stuck boolean,
	lock_wait bigint,
	signal_ok boolean,
	signal_result jsonb,
	PRIMARY KEY (saga_id, position)
) WITH (fillfactor = 80);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_step', '');

-- A row for each step that will fall due or can be answered.  It is a queue, so it is kept small and vacuumed early.
CREATE TABLE outbox.saga_timer (
	saga_id uuid NOT NULL,
	due_at timestamptz NOT NULL,		-- infinity for a stuck step, which a late reply may yet free
	command_id text COLLATE "C",		-- if the command went to a topic
	position int NOT NULL DEFAULT 0,	-- 0 in a row that 0.1.0 wrote
	is_call boolean NOT NULL DEFAULT false,	-- a function is to be called
	PRIMARY KEY (saga_id, position)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);
CREATE INDEX saga_timer_due ON outbox.saga_timer (is_call, due_at, saga_id, position);
CREATE UNIQUE INDEX saga_timer_command ON outbox.saga_timer (command_id) WHERE command_id IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_timer', '');

-- A row for each thing that happened to a saga.  Rows are changed only by erase_saga.
CREATE TABLE outbox.saga_log (
	saga_id uuid NOT NULL,
	at timestamptz NOT NULL,
	number int NOT NULL,
	event text NOT NULL,
	position int,
	undoing boolean,
	attempt int,
	command_id text,					-- of a command that was sent, so that erase_saga can find its replies
	error text,
	refusal jsonb,
	PRIMARY KEY (saga_id, number)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_log', '');

-- A reply that came while another transaction had its saga.  It is applied as soon as the saga is free.
CREATE TABLE outbox.saga_held_reply (
	saga_id uuid NOT NULL,
	command_id text COLLATE "C" NOT NULL,
	ok boolean NOT NULL,
	result jsonb,
	PRIMARY KEY (saga_id, command_id, ok)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_held_reply', '');

-- At a participant: what became of each step that it was sent.  "kept_from" is when its retention began.
CREATE TABLE outbox.saga_barrier (
	issued_at timestamptz NOT NULL,
	kept_from timestamptz NOT NULL,
	step_id text COLLATE "C" NOT NULL,
	scope text COLLATE "C" NOT NULL,
	state text NOT NULL,
	result jsonb,
	PRIMARY KEY (step_id, scope)
);
CREATE INDEX saga_barrier_age ON outbox.saga_barrier (scope, kept_from);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_barrier', '');

-- src/saga/saga.sql

-- At the orchestrator.

CREATE FUNCTION outbox.define_saga(name text, steps jsonb)
RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_define_saga';
COMMENT ON FUNCTION outbox.define_saga IS 'stores a saga''s steps and returns their version';

CREATE FUNCTION outbox.start_saga(name text, key text, input jsonb)
RETURNS uuid LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_start_saga';
COMMENT ON FUNCTION outbox.start_saga IS 'starts a saga, once for each name and key, and returns its id';

CREATE FUNCTION outbox.saga_reply(command_id text, ok boolean, result jsonb DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_saga_reply';
COMMENT ON FUNCTION outbox.saga_reply IS 'applies the answer to a saga''s command; false for a repeat or a late one';

CREATE FUNCTION outbox.signal_saga(name text, key text, signal text, ok boolean DEFAULT true, result jsonb DEFAULT NULL)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_signal_saga';
COMMENT ON FUNCTION outbox.signal_saga IS 'gives a saga a signal that it awaits; false for a repeat or a late one';

CREATE FUNCTION outbox.cancel_saga(saga_id uuid, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_cancel_saga';
COMMENT ON FUNCTION outbox.cancel_saga IS 'has a running saga compensated';

CREATE FUNCTION outbox.resume_saga(saga_id uuid, action text, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_resume_saga';
COMMENT ON FUNCTION outbox.resume_saga IS 'moves a stuck saga on: retry, skip (it worked) or fail (it did not)';

CREATE FUNCTION outbox.erase_saga(saga_id uuid, reason text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_erase_saga';
COMMENT ON FUNCTION outbox.erase_saga IS 'drops a finished saga''s input, results, errors, commands and replies';

CREATE FUNCTION outbox.saga_status(saga_id uuid)
RETURNS TABLE (state text, step text, results jsonb, error text) ROWS 1
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_saga_status';
COMMENT ON FUNCTION outbox.saga_status IS 'where a saga stands; no row for an unknown id';

-- At a participant.

CREATE FUNCTION outbox.saga_enter(scope text, command jsonb)
RETURNS text LANGUAGE c SUPPORT outbox._plan_receive AS 'MODULE_PATHNAME', 'outbox_saga_enter';
COMMENT ON FUNCTION outbox.saga_enter IS 'says whether to carry a saga''s command out: apply, repeat, empty or refused';

CREATE FUNCTION outbox.saga_leave(scope text, command jsonb, ok boolean, result jsonb DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_saga_leave';
COMMENT ON FUNCTION outbox.saga_leave IS 'records the outcome of a command that saga_enter said to apply, and replies';

-- src/saga/views.sql

-- What a step said may quote the saga's data, so it is added to an error only for those who see payloads.

CREATE VIEW outbox._sagas AS
SELECT s.id, s.name, s.key, s.state, s.version, s.input, s.started_at, s.finished_at, s.stuck_at,
	CASE WHEN s.finished_at IS NULL THEN d.step END AS step,
	(SELECT coalesce(jsonb_object_agg(named.step, done.result), '{}')
		FROM outbox.saga_step done
			JOIN outbox.saga_definition named
				ON (named.name, named.version, named.position) = (s.name, s.version, done.position)
		WHERE done.saga_id = s.id AND done.result IS NOT NULL) AS results,
	CASE WHEN s.state IN ('running', 'stuck') THEN t.error ELSE s.cause END AS error,
	': ' || (CASE WHEN s.state IN ('running', 'stuck') THEN t.refusal ELSE s.refusal END #>> '{}') AS said
FROM outbox.saga s
	LEFT JOIN outbox.saga_definition d ON (d.name, d.version, d.position) = (s.name, s.version, s.position)
	LEFT JOIN outbox.saga_step t ON (t.saga_id, t.position) = (s.id, s.position);
COMMENT ON VIEW outbox._sagas IS 'internal: each saga, with nothing hidden';

CREATE VIEW outbox.sagas WITH (security_barrier) AS
SELECT id, name, key, state, step,
	error || coalesce(CASE WHEN (SELECT outbox._sees_payloads()) THEN said END, '') AS error, version,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN input END AS input,
	started_at, stuck_at, finished_at
FROM outbox._sagas
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.sagas IS 'a row for each saga that is under way or retained';

CREATE VIEW outbox.saga_steps WITH (security_barrier) AS
SELECT s.id AS saga_id, d.step AS name, coalesce(t.state, 'pending') AS state, coalesce(t.attempts, 0) AS attempts,
	CASE WHEN (SELECT outbox._sees_payloads()) THEN nullif(t.result, 'null') END AS result,
	t.error || coalesce(CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || (t.refusal #>> '{}') END, '') AS error,
	d.position, t.id AS step_id, t.issued_at, nullif(timer.due_at, 'infinity') AS due_at
FROM outbox.saga s
	JOIN outbox.saga_definition d ON (d.name, d.version) = (s.name, s.version)
	LEFT JOIN outbox.saga_step t ON (t.saga_id, t.position) = (s.id, d.position)
	LEFT JOIN outbox.saga_timer timer
		ON timer.saga_id = s.id AND d.position = coalesce(nullif(timer.position, 0), s.position)
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.saga_steps IS 'a row for each step of each saga';

CREATE VIEW outbox.saga_history WITH (security_barrier) AS
SELECT l.saga_id, l.at, d.step,
	CASE l.undoing WHEN false THEN 'action' WHEN true THEN 'compensation' END AS phase, l.event, l.attempt,
	l.error || coalesce(CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || (l.refusal #>> '{}') END, '') AS error
FROM outbox.saga_log l
	JOIN outbox.saga s ON s.id = l.saga_id
	LEFT JOIN outbox.saga_definition d ON (d.name, d.version, d.position) = (s.name, s.version, l.position)
WHERE outbox._require_monitor()
ORDER BY l.saga_id, l.number;
COMMENT ON VIEW outbox.saga_history IS 'a row for each thing that happened to each saga';

CREATE VIEW outbox.saga_definitions WITH (security_barrier) AS
SELECT name, version, position, step, action_topic, action_function, compensation_topic, compensation_function,
	timeout, attempts, pivot, defined_by, parallel, sleep, signal AS await
FROM (TABLE outbox.saga_definition) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.saga_definitions IS 'a row for each step of each version of each saga';

GRANT SELECT ON outbox.sagas, outbox.saga_steps, outbox.saga_history, outbox.saga_definitions TO PUBLIC;

CREATE VIEW outbox._saga_health (name, ok, detail, hint) AS
SELECT 'stuck_sagas'::text, count(*) = 0,
	coalesce('stuck sagas: ' || count(*) || ', the oldest ' || (array_agg(id ORDER BY stuck_at))[1], 'no saga is stuck'),
	'Read their errors in outbox.sagas, find out what the step did, and call outbox.resume_saga().'::text
FROM outbox.saga
WHERE stuck_at IS NOT NULL;
COMMENT ON VIEW outbox._saga_health IS 'internal: the rows of outbox.health about sagas';

-- src/cluster/tables.sql

-- On a Citus worker: the coordinator's set-up as it was last applied here.  See share_setup.c.
CREATE TABLE outbox.applied_setup (
	kind text COLLATE "C" NOT NULL,
	name text COLLATE "C" NOT NULL,
	value jsonb NOT NULL,
	PRIMARY KEY (kind, name)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.applied_setup', '');

-- src/cluster/share_setup.sql

-- Taking the coordinator's set-up to every node of a Citus cluster.  Without Citus, none of this does anything.

CREATE FUNCTION outbox._setup_changed()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_setup_changed';
COMMENT ON FUNCTION outbox._setup_changed IS 'internal: on a Citus coordinator, sends the set-up to the workers';

CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.access_grant
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.retention
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.event_policy
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.topic_retention
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.subscription
	EXECUTE FUNCTION outbox._setup_changed();

CREATE FUNCTION outbox._follow_cluster()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_follow_cluster';
COMMENT ON FUNCTION outbox._follow_cluster IS
	'internal: shares the set-up when Citus is installed or outbox updated, and applies it when it reaches a worker';

CREATE EVENT TRIGGER outbox_follow_cluster ON ddl_command_end
	WHEN TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION', 'CREATE FUNCTION')
	EXECUTE FUNCTION outbox._follow_cluster();
ALTER EVENT TRIGGER outbox_follow_cluster ENABLE ALWAYS;

-- src/cluster/views.sql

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

-- src/maintenance/tables.sql

-- These tables describe the server that they are on, so a dump takes none of their rows.

CREATE TABLE outbox.maintenance_heartbeat (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
	at timestamptz NOT NULL,
	in_use boolean	-- whether there were sagas, global transactions or keys by then
);
SELECT pg_catalog.pg_extension_config_dump('outbox.maintenance_heartbeat', 'WHERE false');

-- A row for each task whose last piece of work failed.
CREATE TABLE outbox.maintenance_failure (
	step text COLLATE "C" PRIMARY KEY,
	since timestamptz NOT NULL,
	sqlstate text NOT NULL,
	message text NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.maintenance_failure', 'WHERE false');

-- src/maintenance/maintain.sql

CREATE PROCEDURE outbox.maintain(duration interval DEFAULT '0')
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_maintain';
COMMENT ON PROCEDURE outbox.maintain IS
	'applies replies, fires timers, resolves and purges: one round, or for a duration';

CREATE FUNCTION outbox._old_snapshot()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_old_snapshot';
COMMENT ON FUNCTION outbox._old_snapshot IS
	'internal: describes the oldest transaction that has held vacuum back too long';

CREATE FUNCTION outbox._worker_shortage()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_worker_shortage';
COMMENT ON FUNCTION outbox._worker_shortage IS 'internal: why the background worker cannot start, or NULL';

-- Starts the background worker at commit, and has it wait if this session is a restore.
CREATE FUNCTION outbox._announce() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_announce';
SELECT outbox._announce();
DROP FUNCTION outbox._announce();

-- src/maintenance/obstacle.sql

CREATE VIEW outbox._replicated_table AS
SELECT c.relname
FROM pg_catalog.pg_subscription_rel r JOIN pg_catalog.pg_class c ON c.oid = r.srrelid
WHERE c.relnamespace = 'outbox'::regnamespace;
COMMENT ON VIEW outbox._replicated_table IS 'internal: the tables that logical replication writes in this database';

CREATE FUNCTION outbox._skip_replicated_row()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_skip_replicated_row';
COMMENT ON FUNCTION outbox._skip_replicated_row IS
	'internal: keeps a publisher''s rows out of a table about this server';
REVOKE ALL ON FUNCTION outbox._skip_replicated_row FROM PUBLIC;

-- A table whose rows a dump leaves out describes one server, so logical replication leaves them out too.
DO $$
DECLARE
	local_table regclass;
BEGIN
	FOR local_table IN
		SELECT relation FROM pg_catalog.pg_extension, unnest(extconfig, extcondition) AS dumped (relation, condition)
		WHERE extname = 'outbox' AND condition LIKE 'WHERE false%'
	LOOP
		EXECUTE format('CREATE OR REPLACE TRIGGER not_replicated BEFORE INSERT OR UPDATE OR DELETE ON %s '
			'FOR EACH ROW EXECUTE FUNCTION outbox._skip_replicated_row()', local_table);
		EXECUTE format('ALTER TABLE %s ENABLE REPLICA TRIGGER not_replicated', local_table);
	END LOOP;
END
$$;

CREATE FUNCTION outbox._hold_off_worker()
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_hold_off_worker';
COMMENT ON FUNCTION outbox._hold_off_worker IS 'internal: keeps the background worker away until this session ends';

-- Maintenance can harm a half-loaded database only through rows of these tables.  So a session that loads one of them
-- holds the worker off.  Every dump begins with these two settings, and --disable-triggers leaves constraints on.
-- core/store.c knows the constraint's name, and its writes do not pay for it.
DO $$
DECLARE
	acted_on regclass;
BEGIN
	FOR acted_on IN
		SELECT c.oid FROM pg_catalog.pg_class c
		WHERE relnamespace = 'outbox'::regnamespace AND relname IN ('event', 'idempotency_key', 'tcc_outcome',
				'saga', 'saga_barrier', 'saga_definition', 'saga_held_reply', 'saga_timer')
			AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND conname = 'holds_off_worker')
	LOOP
		EXECUTE format($add$ALTER TABLE %s ADD CONSTRAINT holds_off_worker CHECK (
			CASE WHEN current_setting('row_security') = 'off' AND current_setting('search_path') = ''
				THEN outbox._hold_off_worker() END) NOT VALID$add$, acted_on);
	END LOOP;
END
$$;

-- src/maintenance/testing.sql

CREATE TRIGGER mark_changed AFTER INSERT OR DELETE OR TRUNCATE ON outbox.testing_mark
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.testing_mark ENABLE ALWAYS TRIGGER mark_changed;

CREATE FUNCTION outbox.set_testing(enabled boolean)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_testing';
COMMENT ON FUNCTION outbox.set_testing IS
	'marks this database as one for an application''s tests, or takes the mark away';

CREATE FUNCTION outbox.reset()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset';
COMMENT ON FUNCTION outbox.reset IS
	'in a database for tests, removes all events, keys, streams, sagas and global transactions';

CREATE FUNCTION outbox.run_sagas()
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_run_sagas';
COMMENT ON FUNCTION outbox.run_sagas IS
	'in a database for tests, moves sagas inside this transaction, and counts the moves';

CREATE FUNCTION outbox.assert_finished()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_assert_finished';
COMMENT ON FUNCTION outbox.assert_finished IS 'raises OB004 now if COMMIT would, as after a claim with no complete';

-- src/maintenance/views.sql

CREATE VIEW outbox._maintenance_health (name, ok, detail, hint) AS
SELECT 'maintenance_running',
	excuse IS NOT NULL OR coalesce(seen_at > clock_timestamp() - interval '5 minutes', false),
	coalesce(excuse, 'maintenance was last seen at ' || seen_at, 'maintenance has never run in this database'),
	'Turn outbox.maintenance_worker on, or have a scheduler run CALL outbox.maintain() every minute.'
FROM (SELECT max(at) FROM outbox.maintenance_heartbeat) AS heartbeat (seen_at),
	(SELECT CASE WHEN EXISTS (SELECT FROM outbox._replicated_table)
		THEN 'maintenance sleeps while logical replication writes the extension''s tables' END) AS subscriber (excuse)
UNION ALL
SELECT 'maintenance_worker',
	shortage IS NULL,
	coalesce('the background worker cannot start: ' || shortage, 'nothing keeps the background worker from starting'),
	CASE WHEN shortage LIKE '%dump%' THEN 'Once the restore is done, close its connection.' ELSE
		'Raise max_worker_processes and restart, or turn outbox.maintenance_worker off and run CALL outbox.maintain().'
	END
FROM outbox._worker_shortage() AS shortage
UNION ALL
SELECT 'maintenance_steps',
	count(*) = 0,
	coalesce(string_agg(format('task "%s" has failed since %s with SQLSTATE %s', step, since, sqlstate) ||
			CASE WHEN (SELECT outbox._sees_payloads()) THEN ': ' || message ELSE '' END, '; ' ORDER BY step),
		'no task is failing'),
	'Remove the cause; the server log has the whole error. The task is tried again by itself.'
FROM outbox.maintenance_failure
UNION ALL
SELECT 'testing',
	count(*) = 0,
	CASE WHEN count(*) = 0 THEN 'this database is not marked for tests'
		ELSE 'this database is marked for tests: it has no background worker, and outbox.reset() can empty it' END,
	'Unless it is a database for tests, call outbox.set_testing(false).'
FROM outbox.testing_mark
UNION ALL
SELECT 'old_snapshot',
	holder IS NULL,
	coalesce(holder, 'no transaction has been open for long'),
	'End that transaction. Until then vacuum cannot free purged rows, and the tables grow.'
FROM outbox._old_snapshot() AS holder;
COMMENT ON VIEW outbox._maintenance_health IS 'internal: the health checks of maintenance itself';

-- A line for each part.
CREATE VIEW outbox.health WITH (security_barrier) AS
SELECT name, ok, detail, hint
FROM (
	SELECT * FROM outbox._maintenance_health
	UNION ALL SELECT * FROM outbox._events_health
	UNION ALL SELECT * FROM outbox._delivery_health
	UNION ALL SELECT * FROM outbox._idempotency_health
	UNION ALL SELECT * FROM outbox._repair_health
	UNION ALL SELECT * FROM outbox._global_health
	UNION ALL SELECT * FROM outbox._tcc_health
	UNION ALL SELECT * FROM outbox._twophase_health
	UNION ALL SELECT * FROM outbox._saga_health
) AS checks
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.health IS 'a row for each check, with a remedy for when it is not ok';

GRANT SELECT ON outbox.health TO PUBLIC;

-- src/maintenance/privileges.sql

-- Undoes ALTER DEFAULT PRIVILEGES, which reaches an extension's objects too.  Whoever may write to the tables can
-- make themselves an admin, and where EXECUTE is withheld every capability is useless.  An update leaves the
-- privileges of older objects as the DBA has set them.
DO $$
DECLARE
	command text;
BEGIN
	FOR command IN
		WITH added AS (
			SELECT classid, objid FROM pg_catalog.pg_depend
			WHERE refobjid = (SELECT oid FROM pg_catalog.pg_extension WHERE extname = 'outbox')
				AND refclassid = 'pg_catalog.pg_extension'::regclass AND deptype = 'e' AND age(xmin) <= 0)
		SELECT format('REVOKE %s ON outbox.%I FROM %s', a.privilege_type, c.relname,
			CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
		FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
		WHERE (c.tableoid, c.oid) IN (TABLE added) AND a.grantee <> c.relowner
			AND NOT (a.grantee = 0 AND a.privilege_type = 'SELECT' AND c.relkind = 'v' AND c.relname !~ '^_')
		UNION ALL
		SELECT format('REVOKE CREATE ON SCHEMA outbox FROM %s',
			CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
		FROM pg_catalog.pg_namespace n, pg_catalog.aclexplode(n.nspacl) a
		WHERE n.nspname = 'outbox' AND a.grantee <> n.nspowner AND a.privilege_type = 'CREATE'
		UNION ALL
		SELECT format('REVOKE ALL ON ROUTINE %s FROM %s', p.oid::regprocedure, a.grantee::regrole)
		FROM pg_catalog.pg_proc p, pg_catalog.aclexplode(p.proacl) a
		WHERE (p.tableoid, p.oid) IN (TABLE added) AND a.grantee NOT IN (0, p.proowner)
		UNION ALL
		SELECT format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', oid::regprocedure)
		FROM pg_catalog.pg_proc
		WHERE (tableoid, oid) IN (TABLE added) AND proname NOT IN ('_invalidate_cache', '_skip_replicated_row')
			AND NOT pg_catalog.has_function_privilege('public', oid, 'EXECUTE')
	LOOP
		EXECUTE command;
	END LOOP;
END
$$;

-- pg_dump reads the value of every sequence, even with --schema-only.
GRANT SELECT ON ALL SEQUENCES IN SCHEMA outbox TO PUBLIC;

-- After an update, the admins can dump the new tables too.
CREATE FUNCTION outbox._grant_dump_rights() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_dump_rights';
SELECT outbox._grant_dump_rights();
DROP FUNCTION outbox._grant_dump_rights();
