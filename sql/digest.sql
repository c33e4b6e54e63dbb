-- Digests are equal exactly when the jsonb values are.  The test digest_vectors fixes their bytes.
\set VERBOSITY sqlstate

-- Each of these pairs is one value.
SELECT a, b FROM (VALUES
	('{"a": 1, "b": 2}', '{ "b":2,"a":1 }'), ('{"a": 0, "a": 1}', '{"a": 1}'), ('"\u00e9"', U&'"\00E9"'),
	('30', '30.000'), ('30', '3e1'), ('0', '-0.00'), ('0.00001', '1e-5'), ('10000', '1e4'), ('1e100000', '10e99999')
) pair (a, b) WHERE outbox.digest(a::jsonb) <> outbox.digest(b::jsonb);

-- No two of these are.
SELECT count(*) AS given, count(DISTINCT outbox.digest(value::jsonb)) AS digests FROM unnest(ARRAY[
	'1', '[1]', '[[1]]', '"1"', '-1', '10', '0.1', '10001', '1.0001', '9007199254740992', '9007199254740993',
	'null', '"null"', '[null]', 'true', 'false', '0', '""', '[]', '{}', '[[]]', '[{}]', '[[], []]', '[[[]]]',
	'[1, 2]', '[2, 1]', '[[1], 2]', '[[1, 2]]', '["a", "b"]', '["ab", ""]', '"ab"', '{"a": "b"}', '{"ab": ""}',
	'{"a": null}', '{"a": {}, "b": 1}', '{"a": {"b": 1}}', '"\u00e9"', '"e\u0301"',
	'1' || repeat('0', 500) || '1', '1' || repeat('0', 501) || '1',
	'"' || repeat('x', 5000) || 'a"', '"' || repeat('x', 5000) || 'b"']) value;

-- Random values from a small alphabet, so that many are equal and many nearly so, each written in its own way.
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql AS
	'SELECT choices[1 + floor(random() * cardinality(choices))]';
CREATE FUNCTION random_json(depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	kind int := floor(random() * CASE WHEN depth > 0 THEN 7 ELSE 3 END);
	parts text[] := '{}';
BEGIN
	IF kind = 0 THEN
		RETURN pick('null', 'true', 'false', '""', '"a"', '"\u0061"', '"1"', '"\u00e9"');
	ELSIF kind <= 2 THEN
		RETURN pick('', '', '-') || pick('0', '1', '10', '10000', '10001', '9007199254740993') ||
			pick('', '', '.0', '.1', '.00010') || pick('', '', 'e1', 'e-1', 'E+4', 'e-4');
	END IF;
	FOR i IN 1..floor(random() * 4) LOOP
		parts := parts || (CASE WHEN kind > 4 THEN pick('"a":', '"b" : ', '"ab":', '"":') ELSE '' END || random_json(depth - 1));
	END LOOP;
	RETURN format(CASE WHEN kind > 4 THEN '{%s}' ELSE '[%s]' END, array_to_string(parts, pick(',', ' , ')));
END
$$;
SELECT setseed(0.25);
CREATE TABLE sample AS
SELECT written, written::jsonb AS value, outbox.digest(written::jsonb)
FROM (SELECT random_json(i % 4) AS written FROM generate_series(1, 20000) i) s;
SELECT count(DISTINCT value) = count(DISTINCT (value, digest)) AS equal_values_agree,
	count(DISTINCT digest) = count(DISTINCT (value, digest)) AS other_values_differ,
	count(DISTINCT value) > 3000 AS varied,
	count(DISTINCT value::text) > count(DISTINCT value) + 100 AS written_in_many_ways
FROM sample;

-- A stored, compressed value is the same value.
CREATE TABLE stored AS SELECT jsonb_agg(i % 7) AS value FROM generate_series(1, 100000) i;
SELECT outbox.digest(value) = outbox.digest(value::text::jsonb) AS same FROM stored;

-- Nesting that is too deep for the stack is an error.
CREATE TABLE deep AS SELECT (repeat('{"a": [', 500) || repeat(']}', 500))::jsonb AS value;
SELECT length(outbox.digest(value)) FROM deep;
SET max_stack_depth = '100kB';
SELECT outbox.digest(value) FROM deep;
SELECT outbox.receive('deep', 'k', value) FROM deep;
RESET max_stack_depth;

-- A digest that failed half way leaves nothing in the next.
SELECT outbox.digest('null') = sha256('n') AS clean;
