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
