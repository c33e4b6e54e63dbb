-- Requests that take effect once.

CREATE FUNCTION outbox._claim(caller outbox._caller, scope text, key text, params jsonb, wait boolean,
	issued_at timestamptz, lease interval, function text)
RETURNS outbox.claim_result LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	answer outbox.claim_result;
BEGIN
	-- One expression passes the usual call.
	IF (octet_length(scope) BETWEEN 1 AND 255 AND octet_length(key) BETWEEN 1 AND 1024 AND wait AND issued_at IS NULL
		AND lease IS NULL AND outbox._json_size(params, 'params') > 0) IS NOT TRUE
	THEN
		PERFORM outbox._text(scope, 'scope'), outbox._text(key, 'key', 1024), outbox._json_size(params, 'params'),
			outbox._required(wait, 'wait'), outbox._issued_at(issued_at);
		lease := CASE WHEN lease IS NOT NULL THEN outbox._duration(lease, 'lease') END;
	END IF;
	IF outbox._require(caller, 'claim', scope, function) AND wait THEN
		answer := outbox._begin_attempt(scope, key, params, issued_at, lease, false);
	ELSE
		answer := outbox._try_attempt(scope, key, params, issued_at, lease);
	END IF;

	IF answer.is_new AND lease IS NOT NULL THEN
		SELECT k.lease_until INTO answer.expires_at FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope;
	ELSE
		answer.expires_at := coalesce(answer.expires_at,
			greatest(clock_timestamp(), issued_at)) + outbox._key_retention(scope);
	END IF;
	RETURN answer;
END $$;

CREATE FUNCTION outbox.claim(scope text, key text, params jsonb, wait boolean DEFAULT true,
	issued_at timestamptz DEFAULT NULL, lease interval DEFAULT NULL) RETURNS outbox.claim_result
RETURN outbox._claim(current_user, scope, key, params, wait, issued_at, lease, 'claim');

CREATE FUNCTION outbox._complete(caller outbox._caller, scope text, key text, result jsonb, attempt int)
RETURNS jsonb LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	known record;
BEGIN
	IF (octet_length(scope) BETWEEN 1 AND 255 AND octet_length(key) BETWEEN 1 AND 1024
		AND (attempt IS NULL OR attempt > 0)
		AND (result IS NULL OR outbox._json_size(result, 'result') > 0)
		AND outbox._require(caller, 'claim', scope, 'complete')) IS NOT TRUE
	THEN
		PERFORM outbox._text(scope, 'scope'), outbox._text(key, 'key', 1024), outbox._positive(attempt, 'attempt');
	END IF;

	-- Only its own transaction can see a claim without a lease.
	UPDATE outbox.idempotency_key k SET completed_at = clock_timestamp(), result = result
	WHERE k.key = key AND k.scope = scope AND k.completed_at IS NULL AND k.lease_until IS NULL
		AND (attempt IS NULL OR k.attempt = attempt);
	IF FOUND THEN
		RETURN result;
	END IF;

	known := outbox._lock_as_holder(scope, key, attempt);
	IF known.completed_at IS NOT NULL THEN
		RETURN known.result;
	END IF;
	UPDATE outbox.idempotency_key k
		SET completed_at = clock_timestamp(), result = result, lease_until = NULL, params = NULL
	WHERE k.key = key AND k.scope = scope;
	RETURN result;
END $$;

CREATE FUNCTION outbox.complete(scope text, key text, result jsonb DEFAULT NULL, attempt int DEFAULT NULL) RETURNS jsonb
RETURN outbox._complete(current_user, scope, key, result, attempt);

CREATE FUNCTION outbox._extend_claim(caller outbox._caller, scope text, key text, attempt int, lease interval)
RETURNS timestamptz LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	until timestamptz;
BEGIN
	PERFORM outbox._text(scope, 'scope'), outbox._text(key, 'key', 1024), outbox._positive(attempt, 'attempt');
	lease := outbox._duration(lease, 'lease');
	PERFORM outbox._require(caller, 'claim', scope, 'extend_claim');

	IF (outbox._lock_as_holder(scope, key, attempt)).completed_at IS NOT NULL THEN
		PERFORM outbox._report_key_state(scope, key, 'is already completed', 'There is no lease left to extend.');
	END IF;
	until := clock_timestamp() + lease;
	UPDATE outbox.idempotency_key k SET lease_until = until WHERE k.key = key AND k.scope = scope;
	RETURN until;
END $$;

CREATE FUNCTION outbox.extend_claim(scope text, key text, attempt int, lease interval) RETURNS timestamptz
RETURN outbox._extend_claim(current_user, scope, key, attempt, lease);

CREATE FUNCTION outbox._abandon(caller outbox._caller, scope text, key text, attempt int)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
	PERFORM outbox._text(scope, 'scope'), outbox._text(key, 'key', 1024), outbox._positive(attempt, 'attempt');
	PERFORM outbox._require(caller, 'claim', scope, 'abandon');
	PERFORM outbox._lock_as_holder(scope, key, attempt, may_be_abandoned => true);
	UPDATE outbox.idempotency_key k SET lease_until = clock_timestamp(), abandoned = true
	WHERE k.key = key AND k.scope = scope AND k.completed_at IS NULL AND k.abandoned IS NULL;
END $$;

CREATE FUNCTION outbox.abandon(scope text, key text, attempt int) RETURNS void
RETURN outbox._abandon(current_user, scope, key, attempt);

-- It runs as the caller, and so does the handler.
CREATE FUNCTION outbox._once(callers_path text, scope text, key text, params jsonb, handler text, issued_at timestamptz)
RETURNS jsonb LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
	answer constant outbox.claim_result := outbox._claim(current_user, scope, key, params, true, issued_at, NULL,
		'once');
	call constant text := outbox._handler_call(callers_path, handler, 'pg_catalog.jsonb', 'jsonb');
BEGIN
	IF answer.is_new THEN
		RETURN outbox.complete(scope, key, outbox._run_handler(callers_path, call, params));
	END IF;
	RETURN answer.result;
END $$;

CREATE FUNCTION outbox.once(scope text, key text, params jsonb, handler text, issued_at timestamptz DEFAULT NULL)
RETURNS jsonb
RETURN outbox._once(current_setting('search_path'), scope, key, params, handler, issued_at);

CREATE FUNCTION outbox._lookup(caller outbox._caller, scope text, key text)
RETURNS TABLE (state text, result jsonb, created_at timestamptz, expires_at timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
	PERFORM outbox._text(scope, 'scope'), outbox._text(key, 'key', 1024), outbox._require(caller, 'claim', scope);
	RETURN QUERY
	SELECT CASE WHEN k.completed_at IS NOT NULL THEN 'completed'
			WHEN k.abandoned OR k.lease_until <= clock_timestamp() THEN 'lapsed' ELSE 'open' END,
		k.result, coalesce(k.created_at, k.completed_at, now()),
		coalesce(k.lease_until, greatest(coalesce(k.completed_at, now()), k.issued_at) + outbox._key_retention(scope))
	FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope;
END $$;

CREATE FUNCTION outbox.lookup(scope text, key text)
RETURNS TABLE (state text, result jsonb, created_at timestamptz, expires_at timestamptz) ROWS 1
BEGIN ATOMIC SELECT * FROM outbox._lookup(current_user, scope, key); END;

-- Removes a key, or only what it holds.
CREATE FUNCTION outbox._change_key(caller outbox._caller, function text, scope text, key text, reason text)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
	PERFORM outbox._text(scope, 'scope'), outbox._text(key, 'key', 1024), outbox._reason(reason);
	PERFORM outbox._require(caller, 'admin', writer => function);

	IF (outbox._lock_key(scope, key)).key IS NULL THEN
		RETURN false;
	ELSIF function = 'forget' THEN
		DELETE FROM outbox.idempotency_key k WHERE k.key = key AND k.scope = scope;
	ELSE
		UPDATE outbox.idempotency_key k SET result = NULL, params = NULL WHERE k.key = key AND k.scope = scope;
	END IF;

	-- A key can be personal data too.
	PERFORM outbox._record(caller, function, CASE function WHEN 'forget' THEN outbox._key_name(scope, key)
		ELSE 'a key in scope ' || outbox._quoted(scope) END, reason, NULL);
	RETURN true;
END $$;

CREATE FUNCTION outbox.forget(scope text, key text, reason text) RETURNS boolean
RETURN outbox._change_key(current_user, 'forget', scope, key, reason);

CREATE FUNCTION outbox.erase_result(scope text, key text, reason text) RETURNS boolean
RETURN outbox._change_key(current_user, 'erase_result', scope, key, reason);
