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
	created_with jsonb NOT NULL			-- what a repeated subscribe() must match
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
	lease_until timestamptz,			-- NULL once the delivery is finished
	delivery_id uuid,
	crowd integer,						-- the size that an expired lease narrowed the delivery to
	pending bigint[],
	held integer[],						-- how many parked events have a held_key, by key_hash
	positions bigint[],					-- the delivery's events
	marks integer[],					-- their attempts * 4 + state; NULL if all are 0
	PRIMARY KEY (subscription, number, revision)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
SELECT pg_catalog.pg_extension_config_dump('outbox.lane', '');

-- Events that a cursor has passed and that are still owed: failed, held, delayed or dead.
CREATE TABLE outbox.parked (
	position bigint NOT NULL,
	subscription integer NOT NULL,
	lane integer NOT NULL,
	turn bigint NOT NULL,				-- its place in the queue of held_key
	not_before timestamptz NOT NULL,	-- infinity for a dead letter
	due_at timestamptz,					-- not_before, or NULL while a live event waits its turn
	key_hash integer NOT NULL,
	attempts integer NOT NULL,
	crowd integer NOT NULL,				-- after an expired lease, the largest batch that it may be in
	failed_at timestamptz,
	held_key text COLLATE "C",			-- NULL if it holds nothing back
	error text,
	PRIMARY KEY (position, subscription)
) WITH (vacuum_truncate = false);
CREATE INDEX parked_by_key ON outbox.parked (held_key, subscription, turn) WHERE held_key IS NOT NULL;
CREATE INDEX parked_by_time ON outbox.parked (subscription, lane, due_at, position);
SELECT pg_catalog.pg_extension_config_dump('outbox.parked', '');

-- Tells a delivery that was taken from its worker from one that the worker finished.
CREATE TABLE outbox.lost_lease (
	delivery_id uuid PRIMARY KEY,
	lost_at timestamptz NOT NULL
);
CREATE INDEX lost_lease_by_age ON outbox.lost_lease (lost_at);
SELECT pg_catalog.pg_extension_config_dump('outbox.lost_lease', '');

-- It has one row, once set_event_retention() was called.
CREATE TABLE outbox.event_policy (
	singleton boolean PRIMARY KEY,
	keep interval NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.event_policy', '');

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
