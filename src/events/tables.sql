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
