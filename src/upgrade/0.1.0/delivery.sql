ALTER TABLE outbox.subscription ADD max_leases integer, ADD rewinds bigint, ADD stamp bigint,
	ADD never_read_through bigint;
ALTER TABLE outbox.lane ADD stamp bigint, ADD leases bigint[], ADD waiting bytea, ADD heads bytea,
	ADD retry_debt bigint, ADD next_delayed timestamptz, ADD next_delayed_position bigint, ADD former_through bigint;
ALTER TABLE outbox.lane ALTER leases SET STORAGE EXTERNAL, ALTER waiting SET STORAGE EXTERNAL,
	ALTER heads SET STORAGE EXTERNAL;
ALTER TABLE outbox.parked ADD first_failed_at timestamptz, ADD run bytea;

CREATE TABLE outbox.former_subscription (
	id integer PRIMARY KEY,
	name text COLLATE "C",
	topics text[] NOT NULL,
	last_position bigint NOT NULL,
	read_through bigint NOT NULL,
	rewinds bigint NOT NULL
);
CREATE INDEX former_subscription_by_name ON outbox.former_subscription (name);
SELECT pg_catalog.pg_extension_config_dump('outbox.former_subscription', '');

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
	batch_limit integer NOT NULL,
	rows_hidden boolean NOT NULL,
	events bytea NOT NULL
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE outbox.lease ALTER events SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('outbox.lease', '');

CREATE TABLE outbox.lease_progress (
	delivery_id uuid NOT NULL,
	part integer NOT NULL,
	revision bigint NOT NULL,
	states bytea NOT NULL,
	PRIMARY KEY (delivery_id, part, revision)
) WITH (vacuum_truncate = false);
SELECT pg_catalog.pg_extension_config_dump('outbox.lease_progress', '');

CREATE TABLE outbox.delayed (
	subscription integer NOT NULL,
	lane integer NOT NULL,
	due_at timestamptz NOT NULL,
	position bigint NOT NULL,
	events bytea NOT NULL,
	PRIMARY KEY (subscription, lane, due_at, position)
) WITH (vacuum_truncate = false);
SELECT pg_catalog.pg_extension_config_dump('outbox.delayed', '');

CREATE TABLE outbox.topic_retention (
	topics text COLLATE "C" PRIMARY KEY,
	keep interval NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.topic_retention', '');

CREATE TABLE outbox.topic_horizon (
	topic text COLLATE "C" PRIMARY KEY,
	stored_at timestamptz NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.topic_horizon', '');

CREATE TABLE outbox.event_sweep (
	keep interval PRIMARY KEY,
	high_water bigint NOT NULL,
	pending bigint[],
	kept_from bigint,
	revisit_from bigint,
	stretches integer NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.event_sweep', '');

DROP FUNCTION outbox.set_event_retention;
DROP FUNCTION outbox.subscribe, outbox.alter_subscription, outbox.seek,
	outbox.redrive(text), outbox.redrive(text, uuid[]);

-- The view goes on existing, since users' objects may depend on it, but must let go of the function first.
CREATE OR REPLACE VIEW outbox.subscriptions AS
SELECT name, 0::bigint AS backlog, backoff AS oldest_age, 0::bigint AS retrying, 0::bigint AS dead,
	created_at AS last_active, 0::bigint AS leased, 0::bigint AS held, 0::bigint AS delayed,
	topics, lanes, max_attempts, backoff, max_backoff, ''::text AS on_dead, paused, created_at
FROM outbox.subscription;
DROP FUNCTION outbox._backlog;
