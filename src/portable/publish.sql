-- Storing events.

-- A default id is a version 7 UUID.  Its last four bytes are those of the event's position, masked by a hash of its
-- first eight, so that the id leads to the event without an index.
CREATE FUNCTION outbox._default_id(head bigint, place bigint) RETURNS uuid
RETURN encode(int8send(head) || substr(uuid_send(gen_random_uuid()), 9, 4)
	|| substr(int8send(place # hashint8(head)), 5),
	'hex')::uuid;

CREATE FUNCTION outbox._event_with_default_id(wanted uuid) RETURNS SETOF outbox.event STABLE BEGIN ATOMIC
	SELECT e.*
	FROM translate(wanted::text, '-', '') AS hex,
		generate_series(0, (SELECT max(position) >> 32 FROM outbox.event)) AS high,
		LATERAL (
			SELECT * FROM outbox.event
			WHERE position = high << 32
				| (('x' || right(hex, 8))::bit(32)::bigint # hashint8(('x'
					|| left(hex, 16))::bit(64)::bigint) & 4294967295)
			LIMIT 1) e
	WHERE e.id = wanted;
END;

-- Leaves out the headers and the times, which differ when a publisher sends one event twice.
CREATE FUNCTION outbox._event_digest(topic text, key text, type text, version bigint, payload jsonb,
	payload_bytes bytea)
RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
	RETURN outbox._digest_of(jsonb_build_array(topic, key, type, version, payload,
		encode(sha256(payload_bytes), 'hex')));
END $$;

-- Writes a key in scope outbox.import unless it is known, and says what it was known as: 'nothing', 'same', 'other
-- content' or 'other topic'.
CREATE FUNCTION outbox._claim_import_key(name text, topic text, event_digest bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	known record;
BEGIN
	LOOP
		SELECT digest, result INTO known FROM outbox.idempotency_key WHERE key = name AND scope = 'outbox.import';
		EXIT WHEN FOUND;
		INSERT INTO outbox.idempotency_key (completed_at, xid, attempt, scope, key, digest, result)
		VALUES (clock_timestamp(), pg_current_xact_id(), 1, 'outbox.import', name, event_digest, to_jsonb(topic))
		ON CONFLICT DO NOTHING;
		IF FOUND THEN
			RETURN 'nothing';
		END IF;
	END LOOP;
	RETURN CASE WHEN known.digest = event_digest THEN 'same' WHEN known.result <> to_jsonb(topic) THEN 'other topic'
		ELSE 'other content' END;
END $$;

-- Whether an event with an id of its publisher's choosing is new.  An id has a key for its first topic, and one for
-- each further topic if those are allowed.
CREATE FUNCTION outbox._claim_event_id(id uuid, topic text, event_digest bytea, allows_other_topics boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
	earlier text;
	further_key constant text := id || ' ' || topic;
BEGIN
	IF substr(id::text, 15, 1) = '7' THEN
		SELECT CASE WHEN e.topic <> topic THEN 'other topic'
			WHEN outbox._event_digest(e.topic, e.key, e.type, e.version, e.payload, e.payload_bytes) = event_digest
				THEN 'same'
			ELSE 'other content' END
		INTO earlier FROM outbox._event_with_default_id(id) e;
	END IF;
	earlier := coalesce(earlier, outbox._claim_import_key(id::text, topic, event_digest));

	-- The first key is older than a further one, and so is purged sooner.
	IF allows_other_topics AND (earlier = 'other topic' OR earlier = 'nothing'
		AND EXISTS (SELECT FROM outbox.idempotency_key k WHERE k.key = further_key AND k.scope = 'outbox.import'))
	THEN
		earlier := outbox._claim_import_key(further_key, topic, event_digest);
	END IF;
	IF earlier NOT IN ('nothing', 'same') THEN
		RAISE SQLSTATE 'OB001' USING MESSAGE = format('id %s already belongs to another event', id),
			DETAIL = CASE earlier WHEN 'other topic' THEN 'That event has another topic.'
				ELSE 'Its key, type, version or payload differs.' END,
			HINT = 'Send a retry unchanged, and give a new event a new id.';
	END IF;
	RETURN earlier = 'nothing';
END $$;

CREATE FUNCTION outbox._headers_size(headers jsonb) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
	IF jsonb_typeof(headers) <> 'object' OR headers @? 'strict $.* ? (@.type() != "string")' THEN
		RAISE invalid_parameter_value USING MESSAGE = 'headers must be a flat object of strings',
			HINT = 'Write them as {"name": "value"}.';
	END IF;
	RETURN octet_length(outbox._text(headers::text, 'headers', 65536));
END $$;

-- Stores an event for any of the three public functions.  Returns its id, or NULL if import_event() finds it stored.
CREATE FUNCTION outbox._publish(caller outbox._caller, function text, topic text, payload jsonb, payload_bytes bytea,
	key text, type text, headers jsonb, version bigint, deliver_at timestamptz, id uuid, published_at timestamptz)
RETURNS uuid LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
	size int;
	place bigint;
	stored_at timestamptz;
	head bigint;
BEGIN
	-- One expression passes the usual call.
	IF function = 'publish' AND octet_length(topic) BETWEEN 1 AND 255
		AND coalesce(octet_length(key), 1) BETWEEN 1 AND 1024
		AND coalesce(octet_length(type), 1) BETWEEN 1 AND 255
			AND num_nulls(payload_bytes, headers, deliver_at, published_at) = 4
		AND getdatabaseencoding() = 'UTF8'
	THEN
		size := outbox._json_size(payload, 'payload');
	ELSE
		IF function = 'import_event' THEN
			id := outbox._required(id, 'id');
		END IF;
		topic := outbox._text(topic, 'topic');
		IF function = 'import_event' AND num_nulls(payload, payload_bytes) = 2 THEN
			RAISE null_value_not_allowed USING MESSAGE = 'payload and payload_bytes must not both be null',
				HINT = 'Give one of them.';
		ELSIF num_nulls(payload, payload_bytes) = 0 THEN
			RAISE invalid_parameter_value USING MESSAGE = 'payload and payload_bytes must not both be given',
				HINT = 'Give one of them.';
		END IF;
		size := CASE WHEN payload_bytes IS NULL THEN outbox._json_size(payload, 'payload')
			ELSE outbox._check_size(length(payload_bytes), 'payload') END;
		PERFORM outbox._text(coalesce(key, '-'), 'key', 1024), outbox._text(coalesce(type, '-'), 'type'),
			outbox._finite(deliver_at, 'deliver_at'), outbox._finite(published_at, 'published_at');
		IF headers IS NOT NULL THEN
			size := size + outbox._headers_size(headers);
		END IF;
		IF getdatabaseencoding() <> 'UTF8' THEN
			PERFORM outbox._require_utf8(topic, 'topic'), outbox._require_utf8(key, 'key'),
				outbox._require_utf8(type, 'type'),
				outbox._require_utf8(payload::text, 'payload'), outbox._require_utf8(headers::text, 'headers');
		END IF;
	END IF;

	IF outbox._require(caller, 'publish', topic, function) AND id IS NOT NULL THEN
		IF NOT outbox._claim_event_id(id, topic,
			outbox._event_digest(topic, key, type, version, payload, payload_bytes),
			function <> 'import_event')
		THEN
			RETURN CASE WHEN function <> 'import_event' THEN id END;
		END IF;
	END IF;

	place := nextval('outbox.event_position');
	stored_at := clock_timestamp();
	head := (date_part('epoch', stored_at) * 1e6)::bigint;
	head := head / 1000 << 16 | x'7000'::int | head % 1000 * 4;
	id := coalesce(id, outbox._default_id(head, place));
	INSERT INTO outbox.event
	SELECT place, era.id, pg_current_xact_id(), stored_at, id,
		coalesce(hashtext(key COLLATE "C"), hashint8(place)) & 2147483647,
		size, topic, payload, key, type, payload_bytes, headers, version, deliver_at, published_at
	FROM outbox.era;
	RETURN id;
END $$;

CREATE FUNCTION outbox.publish(topic text, payload jsonb, key text DEFAULT NULL, type text DEFAULT NULL,
	headers jsonb DEFAULT NULL, version bigint DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, id uuid DEFAULT NULL)
RETURNS uuid
RETURN outbox._publish(current_user, 'publish', topic, payload, NULL, key, type, headers, version, deliver_at, id,
	NULL);

CREATE FUNCTION outbox.publish_bytes(topic text, payload bytea, key text DEFAULT NULL, type text DEFAULT NULL,
	headers jsonb DEFAULT NULL, version bigint DEFAULT NULL, deliver_at timestamptz DEFAULT NULL, id uuid DEFAULT NULL)
RETURNS uuid
RETURN outbox._publish(current_user, 'publish_bytes', topic, NULL, payload, key, type, headers, version, deliver_at, id,
	NULL);

CREATE FUNCTION outbox.import_event(id uuid, topic text, payload jsonb, key text DEFAULT NULL, type text DEFAULT NULL,
	payload_bytes bytea DEFAULT NULL, headers jsonb DEFAULT NULL, version bigint DEFAULT NULL,
	published_at timestamptz DEFAULT NULL)
RETURNS boolean
RETURN outbox._publish(current_user, 'import_event', topic, payload, payload_bytes, key, type, headers, version, NULL,
	id,
	published_at) IS NOT NULL;

-- SQL cannot flush WAL.  This makes the transaction's own commit wait for it, here and on the synchronous standbys, and
-- so for every commit before.  The transaction must also write.
CREATE FUNCTION outbox._commit_synchronously() RETURNS text
RETURN CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')
	THEN set_config('synchronous_commit', 'on', true) END;

CREATE FUNCTION outbox._await_durable(caller outbox._caller)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM outbox._require_some(caller), outbox._commit_synchronously();
	INSERT INTO outbox.flush_request VALUES (pg_current_xact_id());
	DELETE FROM outbox.flush_request WHERE xid = pg_current_xact_id();
END $$;

CREATE FUNCTION outbox.await_durable() RETURNS void RETURN outbox._await_durable(current_user);

CREATE FUNCTION outbox._why_unreadable(caller outbox._caller, value jsonb)
RETURNS text STABLE LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
	PERFORM outbox._require_some(caller);
	IF value IS NOT NULL THEN
		PERFORM outbox._json_size(value, 'it');
		PERFORM outbox._require_utf8(value::text, 'it');
	END IF;
	RETURN NULL;
EXCEPTION WHEN program_limit_exceeded OR untranslatable_character THEN
	RETURN SQLERRM || '.';
END $$;

CREATE FUNCTION outbox.why_unreadable(value jsonb) RETURNS text STABLE
RETURN outbox._why_unreadable(current_user, value);
