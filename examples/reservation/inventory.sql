-- The participant: a stock that can be reserved, and then used up or given back.

CREATE TABLE stock (
	item text PRIMARY KEY,
	available int NOT NULL CHECK (available >= 0),
	reserved int NOT NULL CHECK (reserved >= 0),
	consumed int NOT NULL
);

-- Runs 'try', 'confirm' or 'cancel' for {"item": ..., "units": ...}.
-- Returns the barrier's verdict, or 'rejected' for a Try that found too little.
CREATE FUNCTION stock_phase(phase text, branch_id text, params jsonb, issued_at timestamptz)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	wanted text := params->>'item';
	units int := params->>'units';
	verdict text := CASE phase
		WHEN 'try' THEN outbox.tcc_try('stock', branch_id, params, issued_at)
		WHEN 'confirm' THEN outbox.tcc_confirm('stock', branch_id, params, issued_at)
		WHEN 'cancel' THEN outbox.tcc_cancel('stock', branch_id, params, issued_at) END;
BEGIN
	IF verdict = 'apply' AND phase = 'try' THEN
		UPDATE stock SET available = available - units, reserved = reserved + units
		WHERE item = wanted AND units BETWEEN 1 AND available;
		IF NOT FOUND THEN
			PERFORM outbox.tcc_reject('stock', branch_id);
			RETURN 'rejected';
		END IF;
	ELSIF verdict = 'apply' AND phase = 'confirm' THEN
		UPDATE stock SET reserved = reserved - units, consumed = consumed + units WHERE item = wanted;
	ELSIF verdict = 'apply' THEN
		UPDATE stock SET reserved = reserved - units, available = available + units WHERE item = wanted;
	END IF;
	RETURN verdict;
END $$;

-- Confirm and Cancel arrive as events. The answer commits with the work.
CREATE FUNCTION stock_command(event outbox.message) RETURNS void LANGUAGE sql AS $$
	SELECT outbox.reply(command, verdict <> 'refused')
	FROM (VALUES (event.payload)) AS received (command),
		stock_phase(command->>'phase', command->>'branch_id', command->'params', (command->>'issued_at')::timestamptz) AS verdict
$$;

CREATE FUNCTION work() RETURNS int LANGUAGE sql AS $$ SELECT outbox.process('inbox', 'stock_command') $$;
