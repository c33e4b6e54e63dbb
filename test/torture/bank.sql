-- The bank, the same at both sites.  Home has accounts 0 to 99, and the partner 100 to 199.
-- Nothing here is unique but the surrogate keys: an effect that happens twice must show.

CREATE EXTENSION outbox;
CREATE EXTENSION amcheck;
CREATE EXTENSION postgres_fdw;

CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL);

CREATE TABLE ledger (
	n bigserial PRIMARY KEY,
	operation text NOT NULL,
	leg text NOT NULL,
	account int NOT NULL,
	amount int NOT NULL,
	version bigint NOT NULL,
	event_id uuid NOT NULL
);

CREATE TABLE arrival (n bigserial PRIMARY KEY, channel text NOT NULL, event_id uuid NOT NULL);

-- An order is {"operation", "from", "to", "amount", "flaky"}.  Every movement of money is a ledger row and an event.
CREATE FUNCTION post(o jsonb, leg text, side text, sign int) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	who int := o->>side;
	amount int := sign * (o->>'amount')::int;
	topic text := CASE side WHEN 'from' THEN 'ledger.home' ELSE 'ledger.partner' END;
	version bigint;
	event_id uuid;
BEGIN
	UPDATE public.account SET balance = balance + amount WHERE id = who;
	version := outbox.next_version(topic, who::text);
	event_id := outbox.publish(topic, o, who::text, leg, version => version);
	INSERT INTO public.ledger VALUES (DEFAULT, o->>'operation', leg, who, amount, version, event_id);
	RETURN to_jsonb(event_id);
END $$;

CREATE FUNCTION pay(o jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT public.post(o, 'debit', 'from', -1) $$;

-- Consumers

CREATE FUNCTION fails(m outbox.message) RETURNS boolean LANGUAGE sql AS
$$ SELECT (m.payload->'flaky')::boolean AND m.attempt = 1 $$;

CREATE FUNCTION audit(m outbox.message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO public.arrival VALUES (DEFAULT, 'process', m.id);
	IF public.fails(m) THEN
		RAISE 'not this time';
	END IF;
END $$;

CREATE FUNCTION credit_payments() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	m outbox.message;
	handed_back uuid[] := '{}';
	seen int := 0;
BEGIN
	FOR m IN SELECT * FROM outbox.consume('credits', 20) LOOP
		seen := seen + 1;
		CONTINUE WHEN m.id = ANY (handed_back);
		IF fails(m) THEN
			handed_back := handed_back || outbox.nack(m.delivery_id, ARRAY[m.id], 'not this time');
			CONTINUE;
		END IF;
		INSERT INTO arrival VALUES (DEFAULT, 'consume', m.id);
		IF m.type = 'debit' THEN
			PERFORM post(m.payload, 'credit', 'to', 1);
		END IF;
	END LOOP;
	RETURN seen;
END $$;

-- TCC: the payer's Try takes the money, and the payee's Confirm adds it.

CREATE FUNCTION tcc_phase(phase text, branch_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	leg text := phase || ' ' || (params->>'side');
	verdict text := CASE phase
		WHEN 'try' THEN outbox.tcc_try('tcc', branch_id, params, issued_at)
		WHEN 'confirm' THEN outbox.tcc_confirm('tcc', branch_id, params, issued_at)
		WHEN 'cancel' THEN outbox.tcc_cancel('tcc', branch_id, params, issued_at) END;
BEGIN
	IF verdict = 'apply' THEN
		PERFORM post(params, leg, params->>'side',
			CASE leg WHEN 'try from' THEN -1 WHEN 'cancel from' THEN 1 WHEN 'confirm to' THEN 1 ELSE 0 END);
	END IF;
	RETURN verdict <> 'refused';
END $$;

-- The saga withdraws at home, and then in parallel deposits at the partner, notifies, records, pauses and awaits a
-- review.  Last it approves.  "refused_at" names a step that says no.

CREATE FUNCTION withdraw(command jsonb) RETURNS jsonb LANGUAGE sql AS
$$ SELECT public.post(command->'input', 'withdraw', 'from', -1) $$;

CREATE FUNCTION refund(command jsonb) RETURNS jsonb LANGUAGE sql AS
$$ SELECT public.post(command->'input', 'refund', 'from', 1) $$;

CREATE FUNCTION record(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
	SELECT public.post(command->'input', CASE command->>'phase' WHEN 'action' THEN 'record' ELSE 'undo record' END, 'from', 0)
$$;

CREATE FUNCTION approve(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	IF command->'input'->>'refused_at' = 'approve' THEN
		RAISE 'not approved';
	END IF;
	RETURN 'true';
END $$;

CREATE FUNCTION obey_saga(command jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	step text := command->>'step';
	side text := CASE step WHEN 'deposit' THEN 'to' ELSE 'from' END;
	sign int := (step = 'deposit')::int;
BEGIN
	IF outbox.saga_enter(step, command) <> 'apply' THEN
		RETURN;
	ELSIF command->>'phase' = 'compensation' THEN
		PERFORM outbox.saga_leave(step, command, true, post(command->'input', 'undo ' || step, side, -sign));
	ELSIF command->'input'->>'refused_at' = step THEN
		PERFORM outbox.saga_leave(step, command, false);
	ELSE
		PERFORM outbox.saga_leave(step, command, true, post(command->'input', step, side, sign));
	END IF;
END $$;

CREATE FUNCTION obey_commands() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	m outbox.message;
	seen int := 0;
BEGIN
	FOR m IN SELECT * FROM outbox.consume('commands', 10) LOOP
		seen := seen + 1;
		IF m.payload ? 'saga_id' THEN
			PERFORM obey_saga(m.payload);
		ELSE
			PERFORM outbox.reply(m.payload, tcc_phase(m.payload->>'phase', m.payload->>'branch_id',
				m.payload->'params', (m.payload->>'issued_at')::timestamptz));
		END IF;
	END LOOP;
	RETURN seen;
END $$;

-- What a DBA puts on the extension's tables.
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
