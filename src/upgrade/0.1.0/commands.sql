DROP INDEX outbox.global_branch_participant, outbox.global_branch_unfinished, outbox.global_branch_unanswered;
ALTER TABLE outbox.global_branch
	ADD in_doubt boolean NOT NULL DEFAULT false,
	ADD xid_source text,
	ADD error_code text,
	ADD protocol text COLLATE "C" GENERATED ALWAYS AS (CASE WHEN command_id IS NULL THEN '2pc' ELSE 'tcc' END) STORED;
CREATE INDEX global_branch_participant ON outbox.global_branch (coordinator, participant, enlisted_by, due_at)
	WHERE protocol = '2pc';
CREATE INDEX global_branch_unfinished ON outbox.global_branch (protocol, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX global_branch_in_doubt ON outbox.global_branch (global_id) WHERE in_doubt;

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
