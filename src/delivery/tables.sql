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
