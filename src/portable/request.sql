-- The life of an idempotency key: claimed, perhaps leased, and completed.
--
-- Every claim writes its row at once.  The primary key then makes a second request wait for the first one's
-- transaction.

CREATE FUNCTION outbox._key_name(scope text, key text) RETURNS text STABLE
RETURN format('key %s in scope %s', outbox._quoted(key), outbox._quoted(scope));

CREATE FUNCTION outbox._require_completed()
RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM FROM outbox.idempotency_key
	WHERE key = NEW.key AND scope = NEW.scope AND completed_at IS NULL AND lease_until IS NULL;
	IF FOUND THEN
		RAISE SQLSTATE 'OB004' USING
			MESSAGE = 'outbox.claim() was not followed by outbox.complete() for '
				|| outbox._key_name(NEW.scope, NEW.key),
			DETAIL = 'The transaction is rolled back.',
			HINT = 'Call outbox.claim(), do the work and call outbox.complete() in one transaction: '
				'with autocommit on, send BEGIN first.';
	END IF;
	RETURN NULL;
END $$;

DO $$
BEGIN
	CREATE CONSTRAINT TRIGGER claim_is_completed AFTER INSERT OR UPDATE OF attempt ON outbox.idempotency_key
		INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.completed_at IS NULL AND NEW.lease_until IS NULL)
		EXECUTE FUNCTION outbox._require_completed();
	ALTER TABLE outbox.idempotency_key ENABLE ALWAYS TRIGGER claim_is_completed;
EXCEPTION WHEN duplicate_object THEN
	NULL;
END $$;

CREATE FUNCTION outbox._report_running(scope text, key text, is_own boolean, detail text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	RAISE SQLSTATE 'OB002' USING MESSAGE = format('the request with %s is still running', outbox._key_name(scope, key)),
		DETAIL = CASE WHEN is_own THEN 'This transaction has claimed the key and not completed it.' ELSE detail END,
		HINT = CASE WHEN is_own
			THEN 'Write SELECT * FROM outbox.claim(...): (outbox.claim(...)).* calls it once for each column.'
			ELSE 'Try again shortly.' END;
END $$;

CREATE FUNCTION outbox._issued_at(value timestamptz) RETURNS timestamptz LANGUAGE plpgsql AS $$
BEGIN
	IF outbox._finite(value, 'issued_at') > clock_timestamp() + interval '1 hour' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'issued_at is more than an hour in the future',
			HINT = 'Give the time at which the request was first made, and check the client''s clock.';
	END IF;
	RETURN value;
END $$;

-- Refuses an unknown key that may have been purged.  The horizon commits with the purge, so ask after inserting the
-- key.
CREATE FUNCTION outbox._check_horizon(scope text, key text, issued_at timestamptz) RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
	IF NOT outbox._is_read_committed() THEN
		-- This is 40001 if the horizon has moved since the snapshot.
		BEGIN
			INSERT INTO outbox.horizon VALUES (scope, '-infinity') ON CONFLICT DO NOTHING;
			RAISE SQLSTATE 'OBUND';
		EXCEPTION WHEN SQLSTATE 'OBUND' THEN
			NULL;
		END;
	END IF;
	IF EXISTS (SELECT FROM outbox.horizon h WHERE h.scope = scope AND h.issued_at >= issued_at) THEN
		RAISE SQLSTATE 'OB003' USING
			MESSAGE = format('key %s is older than the retention window of scope %s', outbox._quoted(key),
				outbox._quoted(scope)),
			DETAIL = 'Keys issued as late as this one have been purged, so it may be a repeat.',
			HINT = 'Find out whether it took effect before sending it as a new request. outbox.set_retention() keeps keys longer.';
	END IF;
END $$;

-- Begins the key's next attempt, or gives the result of a completed one.  The attempt is completed at once if
-- "completes", and otherwise leased if there is a lease.  Only a repeat's expires_at is set: to the time from which its
-- retention counts.
CREATE FUNCTION outbox._begin_attempt(scope text, key text, params jsonb, issued_at timestamptz, lease interval,
	completes boolean)
RETURNS outbox.claim_result LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	digest constant bytea := outbox._digest_of(params);
	known record;
BEGIN
	LOOP
		-- A key that the snapshot sees stands, even while it is being purged.
		INSERT INTO outbox.idempotency_key (completed_at, issued_at, created_at, lease_until, xid, attempt, scope, key,
			digest,
			params)
		SELECT CASE WHEN completes THEN clock_timestamp() END, issued_at, CASE
			WHEN lease IS NOT NULL THEN clock_timestamp() END,
			clock_timestamp() + lease, pg_current_xact_id(), 1, scope, key, digest, CASE
				WHEN lease IS NOT NULL THEN params END
		WHERE NOT EXISTS (SELECT FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope)
		ON CONFLICT DO NOTHING;
		IF FOUND THEN
			IF issued_at IS NOT NULL THEN
				PERFORM outbox._check_horizon(scope, key, issued_at);
			END IF;
			RETURN (true, NULL::jsonb, 1, NULL::timestamptz);
		END IF;

		SELECT * INTO known FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope;
		IF FOUND AND known.completed_at IS NULL THEN
			SELECT * INTO known FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope FOR UPDATE;
		END IF;
		EXIT WHEN FOUND;
	END LOOP;

	IF known.digest <> digest THEN
		RAISE SQLSTATE 'OB001' USING MESSAGE = outbox._key_name(scope, key) || ' was already used with other params',
			HINT = 'Send a retry unchanged, and give a new request a new key.';
	ELSIF known.completed_at IS NOT NULL THEN
		RETURN (false, known.result, known.attempt, greatest(known.completed_at, known.issued_at));
	ELSIF known.lease_until IS NULL OR known.lease_until > clock_timestamp() AND known.abandoned IS NULL THEN
		PERFORM outbox._report_running(scope, key, known.xid = pg_current_xact_id(),
			format('Its lease ends at %s.', known.lease_until));
	END IF;

	UPDATE outbox.idempotency_key k
	SET completed_at = CASE WHEN completes THEN clock_timestamp() END, issued_at = greatest(k.issued_at, issued_at),
		lease_until = clock_timestamp() + lease, xid = pg_current_xact_id(), attempt = k.attempt + 1, abandoned = NULL,
		params = CASE WHEN lease IS NOT NULL THEN coalesce(k.params, params) END
	WHERE k.key = key AND k.scope = scope;
	RETURN (true, NULL::jsonb, known.attempt + 1, NULL::timestamptz);
END $$;

-- The same, but OB002 where that would wait.
CREATE FUNCTION outbox._try_attempt(scope text, key text, params jsonb, issued_at timestamptz, lease interval)
RETURNS outbox.claim_result LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
BEGIN
	RETURN outbox._begin_attempt(scope, key, params, issued_at, lease, false);
EXCEPTION WHEN lock_not_available THEN
	PERFORM outbox._report_running(scope, key, false, 'Another transaction is working on it.');
	RETURN NULL;
END $$;

CREATE FUNCTION outbox._report_key_state(scope text, key text, state text, hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
	RAISE SQLSTATE 'OB006' USING MESSAGE = outbox._key_name(scope, key) || ' ' || state, HINT = hint;
END $$;

-- Locks a key that has a lease or a result, and returns its row, which is NULL for an unknown key.
CREATE FUNCTION outbox._lock_key(scope text, key text) RETURNS outbox.idempotency_key LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	known outbox.idempotency_key;
BEGIN
	SELECT * INTO known FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope FOR UPDATE;
	IF FOUND AND known.completed_at IS NULL AND known.lease_until IS NULL THEN
		PERFORM outbox._report_key_state(scope, key, 'is claimed by this transaction, without a lease',
			'Complete it, or roll back.');
	END IF;
	RETURN known;
END $$;

-- The same on behalf of an attempt, which must be the key's latest.
CREATE FUNCTION outbox._lock_as_holder(scope text, key text, attempt int, may_be_abandoned boolean DEFAULT false)
RETURNS outbox.idempotency_key LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	known outbox.idempotency_key;
BEGIN
	SELECT * INTO known FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope FOR UPDATE;
	IF NOT FOUND THEN
		PERFORM outbox._report_key_state(scope, key, 'is not claimed',
			'Call outbox.claim() first: in the same transaction, unless it takes a lease.');
	ELSIF attempt IS NULL AND known.completed_at IS NOT NULL THEN
		PERFORM outbox._report_key_state(scope, key, 'is already completed',
			'Call outbox.complete() only when outbox.claim() says is_new.');
	ELSIF attempt IS NULL THEN
		PERFORM outbox._report_key_state(scope, key, 'is claimed with a lease',
			'Pass the attempt that outbox.claim() returned.');
	ELSIF attempt <> known.attempt OR known.abandoned AND NOT may_be_abandoned THEN
		RAISE SQLSTATE 'OB005' USING MESSAGE = format('attempt %s does not hold %s', attempt,
			outbox._key_name(scope, key)),
			DETAIL = CASE WHEN attempt = known.attempt THEN 'It was abandoned.'
				ELSE format('The latest attempt is %s.', known.attempt) END,
			HINT = 'Stop working on it. outbox.claim() gives the result, or another attempt.';
	END IF;
	RETURN outbox._lock_key(scope, key);
END $$;
