-- JSON that could be stored but not read again is refused wherever it comes in.
\pset format unaligned
\pset tuples_only on
CREATE FUNCTION nested(levels int) RETURNS jsonb LANGUAGE sql AS $$ SELECT (repeat('[', levels) || repeat(']', levels))::jsonb $$;
CREATE TABLE bad AS
SELECT ('[' || repeat('1e131071,', 8999) || '1e131071]')::jsonb AS wide, nested(1001) AS deep;

\set VERBOSITY terse
SELECT outbox.publish('t', wide) FROM bad;
\set VERBOSITY default
SELECT outbox.publish('t', deep) FROM bad;
\set VERBOSITY sqlstate
SELECT outbox.publish('t', nested(1000)) IS NOT NULL;
SELECT outbox.import_event(gen_random_uuid(), 't', wide) FROM bad;
SELECT outbox.receive('s', 'k', deep) FROM bad;
SELECT outbox.claim('s', 'k', wide, lease => '1h') FROM bad;
SELECT attempt FROM outbox.claim('s', 'k', '{}', lease => '1h');
SELECT outbox.complete('s', 'k', wide, 1) FROM bad;
SELECT outbox.complete('s', 'k', deep, 1) FROM bad;

-- The limit is on the very bytes that a client would get.
CREATE TABLE sample AS
SELECT jsonb_build_object('a"\', jsonb_build_array(1e200, -0.50, true, false, NULL, '{}'::jsonb, '[]'::jsonb),
	'b', repeat(E'\x01\n\b\t"', 100)) AS value
UNION ALL SELECT '1e300';
CREATE FUNCTION fits(value jsonb, bytes int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('outbox.max_payload', bytes::text, true);
	RETURN outbox.digest(value) IS NOT NULL;
EXCEPTION WHEN program_limit_exceeded THEN
	RETURN false;
END
$$;
SELECT fits(value, octet_length(value::text)), fits(value, octet_length(value::text) - 1) FROM sample;
