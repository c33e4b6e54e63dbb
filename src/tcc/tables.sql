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
