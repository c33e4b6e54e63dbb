-- On a Citus worker: the coordinator's set-up as it was last applied here.  See share_setup.c.
CREATE TABLE outbox.applied_setup (
	kind text COLLATE "C" NOT NULL,
	name text COLLATE "C" NOT NULL,
	value jsonb NOT NULL,
	PRIMARY KEY (kind, name)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.applied_setup', '');
