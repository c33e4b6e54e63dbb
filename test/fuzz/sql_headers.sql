-- An event's headers, which a consumer gets as they were given.
-- seed: {"traceparent": "00-01", "é": ""}
-- seed: {"a": {"b": 1}}

SELECT outbox.subscribe('all', '{*}');

CREATE FUNCTION fuzz(input text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	PERFORM outbox.publish('topic', '1', headers => input::jsonb);
	ASSERT (SELECT coalesce(jsonb_typeof(headers), 'object') FROM outbox.consume('all')) = 'object';
END $$;
