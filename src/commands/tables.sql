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
	command_id text COLLATE "C",			-- set for TCC, and only for TCC
	vote boolean,
	xid bigint,								-- at the participant, once seen prepared; only a hint
	due_at timestamptz,						-- set from the decision until the branch has applied it
	attempts int NOT NULL DEFAULT 0,
	error text,
	outcome text,
	finished_at timestamptz,
	mixed boolean NOT NULL DEFAULT false,
	PRIMARY KEY (global_id, branch)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_index_cleanup = on);
-- Only for listing 2PC participants.  With "command_id IS NULL", stale statistics would lead other queries to scan all of it.
CREATE INDEX global_branch_participant ON outbox.global_branch (coordinator, participant, enlisted_by) WHERE num_nulls(command_id) = 1;
CREATE INDEX global_branch_unfinished ON outbox.global_branch (participant, enlisted_by, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX global_branch_unanswered ON outbox.global_branch (due_at) WHERE due_at IS NOT NULL AND command_id IS NOT NULL;
CREATE UNIQUE INDEX global_branch_command ON outbox.global_branch (command_id) WHERE command_id IS NOT NULL;
CREATE INDEX global_branch_mixed ON outbox.global_branch (global_id) WHERE mixed;
SELECT pg_catalog.pg_extension_config_dump('outbox.global_branch', '');

-- A row for as long as a role's visits to a participant fail.
CREATE TABLE outbox.participant_failure (
	participant text COLLATE "C" NOT NULL,
	enlisted_by text COLLATE "C" NOT NULL,
	since timestamptz NOT NULL,
	retry_at timestamptz NOT NULL,
	error text NOT NULL,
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
