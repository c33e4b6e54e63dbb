-- A row for each step of each version.  Rows never change.  Functions and roles are kept by name.
CREATE TABLE outbox.saga_definition (
	name text COLLATE "C" NOT NULL,
	version int NOT NULL,
	position int NOT NULL,
	step text COLLATE "C" NOT NULL,
	timeout interval NOT NULL,
	attempts int NOT NULL,
	pivot boolean NOT NULL,
	action_topic text,
	action_function text,
	action_owner text,
	compensation_topic text,
	compensation_function text,
	compensation_owner text,
	search_path text,
	defined_by text NOT NULL,
	PRIMARY KEY (name, version, position)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_definition', '');

-- A move from step to step changes no indexed column.
CREATE TABLE outbox.saga (
	id uuid PRIMARY KEY,
	name text COLLATE "C" NOT NULL,
	key text COLLATE "C" NOT NULL,
	version int NOT NULL,
	input jsonb NOT NULL,
	started_at timestamptz NOT NULL,
	state text NOT NULL,
	position int NOT NULL,
	undoing boolean NOT NULL,
	awaiting boolean NOT NULL,
	command_id text,
	cause text,
	refusal jsonb,
	stuck_at timestamptz,
	finished_at timestamptz,
	CONSTRAINT saga_key UNIQUE (name, key)
) WITH (fillfactor = 80);
CREATE INDEX saga_finished ON outbox.saga (name, finished_at);
CREATE INDEX saga_stuck ON outbox.saga (stuck_at) WHERE stuck_at IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.saga', '');

-- A row for each step that has begun.  "result" is not NULL, if only JSON's null, once the action is known to have worked.
CREATE TABLE outbox.saga_step (
	saga_id uuid NOT NULL,
	position int NOT NULL,
	id uuid NOT NULL,
	issued_at timestamptz NOT NULL,
	phase_began_at timestamptz NOT NULL,
	state text NOT NULL,
	attempts int NOT NULL,
	result jsonb,
	error text,
	refusal jsonb,
	PRIMARY KEY (saga_id, position)
) WITH (fillfactor = 80);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_step', '');

-- A row for each saga that moves by itself.  It is a queue, so it is kept small and vacuumed early.
CREATE TABLE outbox.saga_timer (
	saga_id uuid PRIMARY KEY,
	due_at timestamptz NOT NULL,
	command_id text COLLATE "C"
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);
CREATE INDEX saga_timer_due ON outbox.saga_timer (due_at);
CREATE UNIQUE INDEX saga_timer_command ON outbox.saga_timer (command_id) WHERE command_id IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_timer', '');

-- At a participant: what became of each step that it was sent.  "kept_from" is when its retention began.
CREATE TABLE outbox.saga_barrier (
	issued_at timestamptz NOT NULL,
	kept_from timestamptz NOT NULL,
	step_id text COLLATE "C" NOT NULL,
	scope text COLLATE "C" NOT NULL,
	state text NOT NULL,
	result jsonb,
	PRIMARY KEY (step_id, scope)
);
CREATE INDEX saga_barrier_age ON outbox.saga_barrier (scope, kept_from);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_barrier', '');
