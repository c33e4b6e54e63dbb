-- A row for each step of each version.  Rows never change.  Functions and roles are kept by name.
CREATE TABLE outbox.saga_definition (
	name text COLLATE "C" NOT NULL,
	version int NOT NULL,
	position int NOT NULL,
	step text COLLATE "C" NOT NULL,
	timeout interval,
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
	parallel int,						-- the steps of a group share this number
	sleep interval,
	signal text COLLATE "C",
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
	position int NOT NULL,				-- the first step that is stuck, or else the first that is unfinished
	undoing boolean NOT NULL,			-- 0.1.0 kept the saga's one command in these three
	awaiting boolean NOT NULL,
	command_id text COLLATE "C",
	cause text,							-- why it is undone
	refusal jsonb,
	stuck_at timestamptz,
	finished_at timestamptz,
	history_length int,
	erased_at timestamptz,
	CONSTRAINT saga_key UNIQUE (name, key)
) WITH (fillfactor = 80);
CREATE INDEX saga_finished ON outbox.saga (name, finished_at);
CREATE INDEX saga_stuck ON outbox.saga (stuck_at) WHERE stuck_at IS NOT NULL;
CREATE INDEX saga_unconverted ON outbox.saga (command_id) WHERE command_id IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.saga', '');

-- A row for each step that has begun, or whose signal has come.  See Step in saga.h for the columns.
CREATE TABLE outbox.saga_step (
	saga_id uuid NOT NULL,
	position int NOT NULL,
	id uuid NOT NULL,
	issued_at timestamptz NOT NULL,
	phase_began_at timestamptz NOT NULL,
	state text NOT NULL,
	attempts int NOT NULL,
	result jsonb,						-- not NULL, if only JSON's null, once the action is known to have worked
	error text,
	refusal jsonb,
	command_id text,
	in_flight boolean,
	stuck boolean,
	lock_wait bigint,
	signal_ok boolean,
	signal_result jsonb,
	PRIMARY KEY (saga_id, position)
) WITH (fillfactor = 80);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_step', '');

-- A row for each step that will fall due or can be answered.  It is a queue, so it is kept small and vacuumed early.
CREATE TABLE outbox.saga_timer (
	saga_id uuid NOT NULL,
	due_at timestamptz NOT NULL,		-- infinity for a stuck step, which a late reply may yet free
	command_id text COLLATE "C",		-- if the command went to a topic
	position int NOT NULL DEFAULT 0,	-- 0 in a row that 0.1.0 wrote
	is_call boolean NOT NULL DEFAULT false,	-- a function is to be called
	PRIMARY KEY (saga_id, position)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000);
CREATE INDEX saga_timer_due ON outbox.saga_timer (is_call, due_at, saga_id, position);
CREATE UNIQUE INDEX saga_timer_command ON outbox.saga_timer (command_id) WHERE command_id IS NOT NULL;
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_timer', '');

-- A row for each thing that happened to a saga.  Rows are changed only by erase_saga.
CREATE TABLE outbox.saga_log (
	saga_id uuid NOT NULL,
	at timestamptz NOT NULL,
	number int NOT NULL,
	event text NOT NULL,
	position int,
	undoing boolean,
	attempt int,
	command_id text,					-- of a command that was sent, so that erase_saga can find its replies
	error text,
	refusal jsonb,
	PRIMARY KEY (saga_id, number)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_log', '');

-- A reply that came while another transaction had its saga.  It is applied as soon as the saga is free.
CREATE TABLE outbox.saga_held_reply (
	saga_id uuid NOT NULL,
	command_id text COLLATE "C" NOT NULL,
	ok boolean NOT NULL,
	result jsonb,
	PRIMARY KEY (saga_id, command_id, ok)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_held_reply', '');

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
