-- A subscription with many patterns gets just the topics that one of them matches.
\pset format unaligned
\pset tuples_only on
SELECT FROM setseed(0.5);
CREATE FUNCTION word(letters text, longest int) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(substr(letters, 1 + floor(random() * length(letters))::int, 1), '')
	FROM generate_series(1, longest - floor(random() * 4)::int)
$$;

-- Each topic comes several times, so that cached answers are used too.
CREATE TABLE topic AS SELECT word('abcé', 6) AS name FROM generate_series(1, 1500);
SELECT count(outbox.publish(name, '1')) FROM generate_series(1, 2), topic;

CREATE TABLE wanted AS
SELECT 's' || n AS name, ARRAY(SELECT format(shape, word(letters, 7)) FROM generate_series(1, n)) AS patterns
FROM (VALUES (2, '%s*', 'abc*'), (4, '%s', 'abcé**'), (20, '*%s*', 'abcé'), (30, '%s*', 'abcé'), (40, '*%s', 'abcé'),
			 (50, '%s', 'abcé*'), (1000, '%s', 'abcé')) AS kinds(n, shape, letters);
SELECT count(outbox.subscribe(name, patterns)) FROM wanted;

CREATE FUNCTION delivered(subscription text) RETURNS text[] LANGUAGE sql AS $$
	SELECT array_agg(topic ORDER BY topic) FROM outbox.consume(subscription, 5000)
$$;
SELECT name, cardinality(expected) BETWEEN 1 AND 2999, delivered(name) = expected
FROM wanted, LATERAL (
	SELECT array_agg(topic ORDER BY topic) AS expected FROM outbox.event
	WHERE topic LIKE ANY (ARRAY(SELECT replace(unnest(patterns), '*', '%')))) AS by_like
ORDER BY cardinality(patterns);

-- Lanes share what one of them has learnt about a long stretch of other topics, and each still gets its own events.
CREATE FUNCTION drain(subscription text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	got int[];
BEGIN
	FOR i IN 1..40 LOOP
		got := got || ARRAY(SELECT payload::int FROM outbox.consume(subscription, 3));
	END LOOP;
	RETURN (SELECT format('%s events, sum %s', count(*), sum(n)) FROM unnest(got) n);
END $$;
SELECT outbox.subscribe('rare', '{rare}', lanes => 8), outbox.subscribe('scarce', '{scarce}', lanes => 8);
BEGIN;
SELECT FROM outbox.publish('rare', '1000000');
PREPARE TRANSACTION 'late';
SELECT count(outbox.publish(CASE n % 1000 WHEN 0 THEN 'rare' WHEN 1 THEN 'scarce' ELSE 'common' END, to_jsonb(n), n::text))
FROM generate_series(1, 20000) n;
SELECT drain('rare');
SELECT drain('scarce');
COMMIT PREPARED 'late';
SELECT drain('rare');
SELECT FROM outbox.seek('rare', '-infinity');
SELECT drain('rare');
