-- erase_saga leaves no copy of a saga's data in the extension's tables.
\pset null '(null)'
\pset tuples_only on
\pset format unaligned
\set VERBOSITY sqlstate
CREATE FUNCTION holds(rows regclass, marker text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
	found boolean;
BEGIN
	EXECUTE format('SELECT EXISTS (SELECT FROM %s r WHERE r::text ~ $1)', rows) INTO found USING marker;
	RETURN found;
END $$;
CREATE FUNCTION tables_with(marker text) RETURNS text LANGUAGE sql AS $$
	SELECT string_agg(relname, ' ' ORDER BY relname) FILTER (WHERE holds(oid, marker)) FROM pg_class
	WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'r' $$;
CREATE FUNCTION participate(message outbox.message) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
	IF outbox.saga_enter('hotel', message.payload) = 'apply' THEN
		PERFORM outbox.saga_leave('hotel', message.payload, true, message.payload -> 'input');
	END IF;
END $$;
CREATE FUNCTION choke(message outbox.message) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN RAISE 'cannot read %', message.payload -> 'input'; END $$;
CREATE FUNCTION refuse(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$ BEGIN RAISE 'not for %', command -> 'input'; END $$;
SELECT outbox.subscribe('hotel', '{hotel}'), outbox.subscribe('dead', '{hotel}', max_attempts => 1),
	outbox.subscribe('retrying', '{hotel}', backoff => '1h'), outbox.subscribe('leased', '{hotel}');
SELECT outbox.define_saga('stay', '[
	{"name": "book", "action": {"topic": "hotel"}, "compensation": {"topic": "hotel"}},
	{"name": "check", "action": {"function": "refuse"}},
	{"name": "never", "await": "welcome"}]');
SELECT outbox.start_saga('stay', 'a', '"erasable"') AS id, outbox.start_saga('stay', 'b', '"bystander"') AS other \gset
SELECT outbox.signal_saga('stay', 'a', 'welcome', result => '"erasable"'), outbox.signal_saga('stay', 'b', 'welcome', result => '"bystander"');
SELECT outbox.erase_saga(:'id', 'too early');

SELECT outbox.process('hotel', 'participate');
CALL outbox.maintain();
SELECT outbox.process('hotel', 'participate');
CALL outbox.maintain();
SELECT outbox.process('dead', 'choke'), outbox.process('retrying', 'choke');
SELECT min(delivery_id::text) AS lease FROM outbox.lease('leased') \gset

-- One command has been purged already, and its reply has not.
DELETE FROM outbox.event WHERE payload @> '{"key": "a", "phase": "compensation"}';
DELETE FROM outbox.parked WHERE position NOT IN (SELECT position FROM outbox.event);

-- Maintenance has failed at the saga and at its replies, with errors that quote them.
INSERT INTO outbox.failed_item
SELECT task, item, now(), 1, now(), '22P02', error FROM (
	SELECT 'sagas', id::text, input::text FROM outbox.saga
	UNION ALL SELECT topic, id::text, payload::text FROM outbox.event WHERE topic = 'outbox.replies.saga'
) AS failure (task, item, error);
SELECT tables_with('erasable');
SELECT outbox.erase_saga(:'id', 'request 17');
SELECT tables_with('erasable');
SELECT tables_with('bystander');
SELECT action, target = :'id', reason, detail FROM outbox.interventions;

-- The saga is still known, so a repeated start does nothing, and neither does a late signal.  Delivery goes on.
SELECT * FROM outbox.saga_status(:'id');
SELECT outbox.start_saga('stay', 'a', '"erasable"') = :'id', outbox.erase_saga(:'id', 'again'), tables_with('erasable');
SELECT outbox.define_saga('ask', '[{"name": "a", "await": "a"}, {"name": "b", "await": "b"}]');
SELECT outbox.start_saga('ask', 'k', '{}') AS cancelled \gset
SELECT outbox.cancel_saga(:'cancelled', 'no'), outbox.erase_saga(:'cancelled', 'request 18');
SELECT outbox.signal_saga('ask', 'k', 'b', result => '"erasable"');
SELECT state, tables_with('erasable') FROM outbox.saga_status(:'cancelled');
SELECT FROM outbox.ack(:'lease');
SELECT name, backlog, dead FROM outbox.subscriptions ORDER BY name;

SELECT outbox.erase_saga('00000000-0000-0000-0000-000000000000', 'why');
SELECT outbox.erase_saga(:'other', ' ');
SELECT outbox.erase_saga(NULL, 'why');
