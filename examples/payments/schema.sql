-- The payments service's own data.  Run it once, in a database that has the extension.

CREATE TABLE account (name text PRIMARY KEY, balance numeric NOT NULL CHECK (balance >= 0));
INSERT INTO account VALUES ('alice', 100);

-- Returns the HTTP status and body.  A refusal is a result like any other, so a retry gets it too.
CREATE FUNCTION charge(request jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
	amount numeric := request->'amount';
	remaining numeric;
BEGIN
	IF amount IS NULL OR amount <= 0 THEN
		RAISE invalid_parameter_value USING MESSAGE = 'amount must be a number above zero';
	END IF;
	UPDATE account SET balance = balance - amount WHERE name = request->>'account' AND balance >= amount
	RETURNING balance INTO remaining;
	IF NOT FOUND THEN
		RETURN jsonb_build_object('status', 402, 'body', jsonb_build_object('error', 'declined'));
	END IF;
	PERFORM outbox.publish('payments', request, key => request->>'account', type => 'charged');
	RETURN jsonb_build_object('status', 201, 'body', jsonb_build_object('balance', remaining));
END
$$;
