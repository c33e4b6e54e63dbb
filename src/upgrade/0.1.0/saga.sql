ALTER TABLE outbox.saga_definition
	ALTER timeout DROP NOT NULL, ADD parallel int, ADD sleep interval, ADD signal text COLLATE "C";

ALTER TABLE outbox.saga ALTER command_id TYPE text COLLATE "C", ADD history_length int, ADD erased_at timestamptz;
CREATE INDEX saga_unconverted ON outbox.saga (command_id) WHERE command_id IS NOT NULL;

ALTER TABLE outbox.saga_step
	ADD command_id text, ADD in_flight boolean, ADD stuck boolean, ADD lock_wait bigint,
	ADD signal_ok boolean, ADD signal_result jsonb;

DROP INDEX outbox.saga_timer_due;
ALTER TABLE outbox.saga_timer DROP CONSTRAINT saga_timer_pkey, ADD position int, ADD is_call boolean;

-- This fills the new columns by a rewrite, which an UPDATE could not do while a publication lacks the table's key.
ALTER TABLE outbox.saga_timer ALTER position TYPE int USING 0, ALTER is_call TYPE boolean USING false;
ALTER TABLE outbox.saga_timer
	ALTER position SET DEFAULT 0, ALTER is_call SET DEFAULT false, ALTER is_call SET NOT NULL,
	ADD PRIMARY KEY (saga_id, position);
CREATE INDEX saga_timer_due ON outbox.saga_timer (is_call, due_at, saga_id, position);

CREATE TABLE outbox.saga_log (
	saga_id uuid NOT NULL,
	at timestamptz NOT NULL,
	number int NOT NULL,
	event text NOT NULL,
	position int,
	undoing boolean,
	attempt int,
	command_id text,
	error text,
	refusal jsonb,
	PRIMARY KEY (saga_id, number)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_log', '');

CREATE TABLE outbox.saga_held_reply (
	saga_id uuid NOT NULL,
	command_id text COLLATE "C" NOT NULL,
	ok boolean NOT NULL,
	result jsonb,
	PRIMARY KEY (saga_id, command_id, ok)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.saga_held_reply', '');
