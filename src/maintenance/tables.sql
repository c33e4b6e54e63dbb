-- These tables describe the server that they are on, so a dump takes none of their rows.

CREATE TABLE outbox.maintenance_heartbeat (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
	at timestamptz NOT NULL,
	in_use boolean	-- whether there were sagas, global transactions or keys by then
);
SELECT pg_catalog.pg_extension_config_dump('outbox.maintenance_heartbeat', 'WHERE false');

-- A row for each task whose last piece of work failed.
CREATE TABLE outbox.maintenance_failure (
	step text COLLATE "C" PRIMARY KEY,
	since timestamptz NOT NULL,
	sqlstate text NOT NULL,
	message text NOT NULL
);
SELECT pg_catalog.pg_extension_config_dump('outbox.maintenance_failure', 'WHERE false');
