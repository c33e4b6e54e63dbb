-- A row for as long as a role cannot reach a participant.
CREATE TABLE outbox.participant_failure (
	participant text COLLATE "C" NOT NULL,
	enlisted_by text COLLATE "C" NOT NULL,
	since timestamptz NOT NULL,
	retry_at timestamptz NOT NULL,
	error text NOT NULL,
	error_code text,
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
