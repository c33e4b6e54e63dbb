-- A captured row is what to_jsonb gives in UTC under the default output settings, whatever the writer has set.
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TYPE pair AS (at timestamptz, span interval, tags text[]);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN pairs AS pair[];
CREATE TABLE typed (
	at timestamptz PRIMARY KEY, local timestamp, day date, clock timetz, span interval, during tstzrange,
	yes boolean, small smallint, large bigint, exact numeric, single real, double float8, price money,
	fixed char(4), string varchar(9), bytes bytea, id uuid, address inet, relation regclass,
	loose json, tight jsonb, mood mood, pair pair, positive positive, pairs pairs, grid int[], "ü" text);
SELECT outbox.capture('typed');

SET TimeZone = 'Asia/Kathmandu';
SET DateStyle = 'German';
SET IntervalStyle = 'sql_standard';
SET extra_float_digits = -10;
SET bytea_output = 'escape';
SET quote_all_identifiers = on;
INSERT INTO typed VALUES
	('2026-01-02 03:04:05.6+00', '2026-01-02 03:04', '2026-01-02', '03:04+02', '1 day 2 hours', '[2026-01-01 00:00+00,)',
	 true, -32768, -9223372036854775808, 30.10, 0.1, 0.1234567890123456, 12.34,
	 'ab', E'"\\\n', '\x00ff', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '10.0.0.0/8', 'typed',
	 '{"b": 1, "a": [2.0], "b": 3}', '{"a": {"b": [1, null, "c"]}}', 'calm', ('2026-01-02 00:00+00', '1 mon', '{a,NULL}'), 1,
	 ARRAY[(NULL, '1 hour', '{}')::pair, NULL], '{{1,2},{3,NULL}}', 'é'),
	('infinity', '-infinity', '0044-03-15 BC', NULL, NULL, 'empty',
	 false, 0, 9223372036854775807, 'NaN', '-Infinity', 1e300, NULL,
	 '', '', '', NULL, NULL, NULL, '"scalar"', '7', NULL, (NULL, NULL, NULL), NULL, '{}', '[5:6]={10000,100000000}', NULL);
INSERT INTO typed (at, tight) VALUES ('2000-01-01 00:00+00', '[]'), ('2000-01-02 00:00+00', 'null');
SELECT current_setting('TimeZone') AS zone, current_setting('search_path') AS path;
RESET ALL;

SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
SET search_path = pg_catalog;
SELECT e.key, e.payload::text = jsonb_build_object('old', NULL, 'new', to_jsonb(t))::text AS as_to_jsonb,
	   record_image_eq(ROW(e.payload), ROW(jsonb_build_object('old', NULL, 'new', to_jsonb(t)))) AS same_bytes,
	   e.payload #> '{new,tight}' = coalesce(t.tight, 'null') AS searchable
FROM outbox.events e LEFT JOIN public.typed t ON t.at::text = e.key
ORDER BY t.at;
RESET ALL;

-- So are arrays of every length, with values of every alignment around them.
CREATE TABLE lists (n int PRIMARY KEY, words text[], pad text, nested jsonb[], numbers numeric[]);
SELECT outbox.capture('lists');
INSERT INTO lists
SELECT n, array_agg(repeat('w', i % 5)), repeat('p', n), array_agg(jsonb_build_object(repeat('k', i), i)), array_agg(1.5 ^ i)
FROM generate_series(1, 70) n, generate_series(1, n) i GROUP BY n;
SELECT count(*) AS same_bytes FROM outbox.events e JOIN lists l ON e.topic = 'lists' AND e.key = l.n::text
WHERE record_image_eq(ROW(e.payload), ROW(jsonb_build_object('old', NULL, 'new', to_jsonb(l))));

-- A key is the column cast to text.
CREATE FUNCTION key_for(type text, value text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('CREATE TABLE keyed (k %s PRIMARY KEY)', type);
	PERFORM outbox.capture('keyed', type);
	EXECUTE format('INSERT INTO keyed VALUES (%L)', value);
	DROP TABLE keyed;
	RETURN (SELECT key FROM outbox.events WHERE topic = key_for.type);
END $$;
SELECT type, key_for(type, value)
FROM (VALUES ('smallint', '-1'), ('bigint', '9007199254740993'), ('numeric', '1.50'), ('boolean', 't'), ('char(4)', 'ab'),
			 ('uuid', 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'), ('date', 'Jan 2 2026'), ('bytea', 'ab'), ('mood', 'cross'),
			 ('positive', '5'), ('int[]', '{1, 2}')) AS cases(type, value);
