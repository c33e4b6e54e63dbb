-- The tables.  docs/internals/portable.md says how they work together.

-- An invoker function passes current_user to a SECURITY DEFINER one as this type.  The check runs before the call, so
-- nobody can pass another role's name.
CREATE DOMAIN outbox._caller AS name CHECK (VALUE IS NOT DISTINCT FROM current_user);

-- Transaction ids and OIDs mean something only within an era.  A restore refreshes this view, and so begins a new one.
CREATE MATERIALIZED VIEW outbox.era AS SELECT hashtextextended(gen_random_uuid()::text, 0) AS id;
CREATE INDEX era_id ON outbox.era (id);

CREATE TABLE outbox.access_grant (
	grantee regrole NOT NULL,			-- follows a rename, and is dumped as a name
	capability text COLLATE "C" NOT NULL,
	names text COLLATE "C" NOT NULL,
	era bigint NOT NULL,				-- with the next two, the grantee as it was; see the view _live_grant
	role_oid oid NOT NULL,
	role_name name NOT NULL,
	PRIMARY KEY (capability, grantee, names)
);

CREATE TABLE outbox.intervention (
	id bigserial PRIMARY KEY,
	at timestamptz NOT NULL,
	role text NOT NULL,
	action text NOT NULL,
	target text NOT NULL,
	reason text,
	detail text
);

-- The database is marked for tests if this has the current era, so a restore does not take the mark along.
CREATE TABLE outbox.testing_mark (era bigint PRIMARY KEY);

-- await_durable() writes a row and deletes it again, so that its commit has WAL to wait for.
CREATE TABLE outbox.flush_request (xid xid8 PRIMARY KEY);

-- Idempotency

CREATE TABLE outbox.retention (
	scope text COLLATE "C" PRIMARY KEY,	-- '*' is the default
	keep interval NOT NULL
);

-- The latest issued_at among a scope's purged keys.
CREATE TABLE outbox.horizon (
	scope text COLLATE "C" PRIMARY KEY,
	issued_at timestamptz NOT NULL
);

-- A row with neither completed_at nor lease_until is a claim that its transaction must complete.
CREATE TABLE outbox.idempotency_key (
	completed_at timestamptz,
	issued_at timestamptz,
	created_at timestamptz,				-- NULL is completed_at
	lease_until timestamptz,
	xid xid8 NOT NULL,					-- of the transaction that began the latest attempt
	attempt int NOT NULL,
	abandoned boolean,
	scope text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL,
	digest bytea NOT NULL,
	result jsonb,
	params jsonb,						-- only while it is leased
	PRIMARY KEY (key, scope)
);
CREATE INDEX idempotency_key_leased ON outbox.idempotency_key (lease_until) WHERE lease_until IS NOT NULL;

CREATE TYPE outbox._receipt AS (consumer text, event_id text, was_known boolean);

-- Events

CREATE TABLE outbox.event (
	position bigint PRIMARY KEY,
	era bigint NOT NULL,
	xid xid8 NOT NULL,
	stored_at timestamptz NOT NULL,
	id uuid NOT NULL,
	key_hash int NOT NULL,				-- never negative; it picks the lane
	size int NOT NULL,					-- of the payload and headers
	topic text COLLATE "C" NOT NULL,
	payload jsonb,
	key text COLLATE "C",
	type text,
	payload_bytes bytea,
	headers jsonb,
	version bigint,
	deliver_at timestamptz,
	published_at timestamptz			-- NULL when it is stored_at
);
CREATE INDEX event_by_transaction ON outbox.event (era, xid, position);
CREATE INDEX event_delayed ON outbox.event (key, deliver_at, id) WHERE deliver_at IS NOT NULL;
CREATE SEQUENCE outbox.event_position;

-- The retention of the pattern '*', once that was set, and those of the other patterns.
CREATE TABLE outbox.event_policy (
	singleton boolean PRIMARY KEY,
	keep interval NOT NULL
);
CREATE TABLE outbox.topic_retention (
	topics text COLLATE "C" PRIMARY KEY,
	keep interval NOT NULL
);

-- When the youngest purged event of a topic was stored.
CREATE TABLE outbox.topic_horizon (
	topic text COLLATE "C" PRIMARY KEY,
	stored_at timestamptz NOT NULL
);

-- An admin's leave for a table's triggers to publish to a topic.  The triggers have the id as their argument.
CREATE TABLE outbox.captured_table (
	id uuid PRIMARY KEY,
	source regclass NOT NULL,
	topic text NOT NULL
);

-- Delivery

CREATE TABLE outbox.subscription (
	id serial PRIMARY KEY,				-- never used again, so an old delivery_id finds nothing
	name text COLLATE "C" NOT NULL UNIQUE,
	topics text[] NOT NULL,
	likes text[] COLLATE "C" NOT NULL,	-- the topics as _like() gives them
	lanes int NOT NULL,
	max_attempts int NOT NULL,
	backoff interval NOT NULL,
	max_backoff interval NOT NULL,
	dead_holds_key boolean NOT NULL,
	paused boolean NOT NULL,
	max_leases int,
	created_at timestamptz NOT NULL,
	created_with jsonb NOT NULL,		-- what a repeated subscribe() must match
	rewinds bigint NOT NULL,
	never_read_through bigint NOT NULL	-- it has been given no event up to this position
);

-- A subscription that was removed, or with no name the topics that one had before they were changed.
CREATE TABLE outbox.former_subscription (
	id serial PRIMARY KEY,
	name text COLLATE "C",
	topics text[] NOT NULL,
	likes text[] COLLATE "C" NOT NULL,
	last_position bigint NOT NULL,		-- of the log at that time
	read_through bigint NOT NULL,		-- it was given no event above this
	rewinds bigint NOT NULL
);

-- A read locks its lane's row here.
CREATE TABLE outbox.lane (
	subscription int,
	number int,
	PRIMARY KEY (subscription, number)
);

-- One live row for each lane; see cursor.sql.  A change deletes it and inserts the next revision, so that a reader
-- finds it at once however many old versions a snapshot keeps.
CREATE TABLE outbox.cursor (
	subscription int,
	lane int,
	revision bigint,
	high_water bigint NOT NULL,
	era bigint NOT NULL,				-- with the next three, the snapshot under which it has read up to high_water
	unseen_from xid8 NOT NULL,
	unseen xid8[] NOT NULL,
	reader xid8 NOT NULL,				-- the transaction that took the snapshot, which it always sees
	late xid8[] NOT NULL,				-- transactions that it sees, and whose events above late_read are unread
	late_read bigint NOT NULL,
	leases uuid[] NOT NULL,				-- those that may hold its keys
	retry_debt bigint NOT NULL,			-- fresh events to hand out before retries come first again
	last_active timestamptz,
	PRIMARY KEY (subscription, lane, revision)
) WITH (vacuum_truncate = false);

-- Events that a cursor has passed and that are still owed, unless they went straight into a lease; see parked.sql.
CREATE TABLE outbox.parked (
	position bigint,
	subscription int,
	lane int NOT NULL,
	rank bigint,						-- its place in its key's queue, or NULL if it is in none
	not_before timestamptz,				-- infinity for a dead letter, NULL while it is leased
	due_at timestamptz,					-- not_before, unless it is behind another in its queue
	attempts int NOT NULL DEFAULT 0,
	batch_limit int,					-- after an expired lease, the largest batch that it may be in
	failed_at timestamptz,
	first_failed_at timestamptz,
	behind_in uuid,						-- the delivery in which it was handed back behind an earlier event
	key text COLLATE "C",
	error text,
	PRIMARY KEY (position, subscription)
) WITH (vacuum_truncate = false);
CREATE INDEX parked_by_key ON outbox.parked (key, subscription, rank) WHERE rank IS NOT NULL;
CREATE INDEX parked_by_time ON outbox.parked (subscription, lane, (failed_at IS NOT NULL), due_at, position)
	WHERE due_at IS NOT NULL;
CREATE INDEX parked_failed ON outbox.parked (subscription) WHERE failed_at IS NOT NULL;
CREATE INDEX parked_behind ON outbox.parked (behind_in) WHERE behind_in IS NOT NULL;

-- The four arrays have an element for each event, in the order in which they were handed out.
CREATE TABLE outbox.lease (
	delivery_id uuid PRIMARY KEY,
	lease_until timestamptz NOT NULL,
	subscription int NOT NULL,
	batch_limit int,					-- the size that an expired lease narrowed this one to
	has_parked boolean NOT NULL,		-- whether any of its events has a row in parked
	is_open boolean[] NOT NULL,
	positions bigint[] NOT NULL,
	ids uuid[] NOT NULL,
	keys bigint[] NOT NULL				-- as _key_id() gives them
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE outbox.lease ALTER positions SET STORAGE EXTERNAL, ALTER ids SET STORAGE EXTERNAL, ALTER keys
SET STORAGE EXTERNAL;

-- Tells a delivery that was taken from its worker from one that the worker finished.
CREATE TABLE outbox.lost_lease (
	delivery_id uuid PRIMARY KEY,
	lost_at timestamptz NOT NULL
);
CREATE INDEX lost_lease_by_age ON outbox.lost_lease (lost_at);

-- What a read of a lane would do; see fill.sql.
CREATE TYPE outbox._batch AS (
	cursor outbox.cursor,				-- as it is afterwards
	positions bigint[],					-- to hand out, each key's in its order
	ids uuid[],							-- with the next, as a lease has them, if none was parked
	keys bigint[],
	unparked bigint[],					-- those of them that have a row in parked
	to_park bigint[],					-- passed, but delayed or behind an earlier event of their key
	batch_limit int,
	has_delayed boolean,				-- whether cancel_delayed() may be withdrawing one of positions
	is_long boolean						-- whether it passed so much that it should keep its place
);

-- Maintenance

-- Where purging stands in the keys, by block, and in the events, by position.
CREATE TABLE outbox.sweep (
	task text COLLATE "C" PRIMARY KEY,
	next_place bigint NOT NULL,			-- 0 between sweeps
	pieces int NOT NULL,				-- how many transactions this sweep has taken
	next_sweep_at timestamptz NOT NULL
);

CREATE TABLE outbox.maintenance_heartbeat (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
	at timestamptz NOT NULL
);

-- A row for each task whose last piece of work failed.
CREATE TABLE outbox.maintenance_failure (
	step text COLLATE "C" PRIMARY KEY,
	since timestamptz NOT NULL,
	sqlstate text NOT NULL,
	message text NOT NULL
);
