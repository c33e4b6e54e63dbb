-- Events that take effect once.
--
-- In "UPDATE ... WHERE outbox.receive(...)" the call is made for each row, and only the first would get true.  SQL
-- cannot change that, so a key that the same statement has received is refused.  receive() is inlined into that
-- statement.  Its STABLE half therefore has the statement's snapshot, which does not see what the statement has
-- written.

CREATE FUNCTION outbox._look_for_receipt(caller outbox._caller, consumer text, event_id text)
RETURNS outbox._receipt STABLE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	IF outbox._text(consumer, 'consumer') IS NOT NULL AND outbox._text(event_id, 'event_id', 1024) IS NOT NULL
		AND outbox._has(caller, '{claim}', consumer)
	THEN
		PERFORM FROM outbox.idempotency_key WHERE key = event_id AND scope = consumer AND completed_at IS NOT NULL;
	END IF;
	RETURN (consumer::text, event_id::text, FOUND);
END $$;

CREATE FUNCTION outbox._receive(caller outbox._caller, receipt outbox._receipt, params jsonb, issued_at timestamptz)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	consumer constant text := outbox._text(receipt.consumer, 'consumer');
	event_id constant text := outbox._text(receipt.event_id, 'event_id', 1024);
BEGIN
	PERFORM outbox._json_size(params, 'params'), outbox._issued_at(issued_at),
		outbox._require(caller, 'claim', consumer, 'receive');
	IF (outbox._begin_attempt(consumer, event_id, params, issued_at, NULL, true)).is_new THEN
		RETURN true;
	ELSIF receipt.was_known THEN
		RETURN false;
	END IF;

	PERFORM FROM outbox.idempotency_key
	WHERE key = event_id AND scope = consumer AND xid = pg_current_xact_id_if_assigned();
	IF FOUND THEN
		RAISE feature_not_supported USING
			MESSAGE = format('this statement has already received %s', outbox._key_name(consumer, event_id)),
			DETAIL = 'In the portable edition outbox.receive() is called for each row, and only the first would get true.',
			HINT = 'Write (SELECT outbox.receive(...)), which is evaluated once, or call it in a statement of its own.';
	END IF;
	RETURN false;
END $$;

CREATE FUNCTION outbox.receive(consumer text, event_id text, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean
RETURN outbox._receive(current_user, outbox._look_for_receipt(current_user, consumer, event_id), params, issued_at);

CREATE FUNCTION outbox.receive(consumer text, event_id uuid, params jsonb, issued_at timestamptz DEFAULT NULL)
RETURNS boolean
RETURN outbox.receive(consumer, event_id::text, params, issued_at);
