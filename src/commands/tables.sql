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
