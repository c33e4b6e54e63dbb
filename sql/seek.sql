-- seek.
\set ECHO none
\i sql/delivery.psql

CREATE VIEW retained AS SELECT string_agg(payload #>> '{}', ' ' ORDER BY position) FROM outbox.events;
CREATE FUNCTION stored(name text) RETURNS timestamptz LANGUAGE sql RETURN (SELECT stored_at FROM outbox.events WHERE id = id(name));

SELECT FROM outbox.subscribe('s', '{s}', max_attempts => 1);
CALL put('s', 'a1 b1');
CALL put('s', 'c1 d1');
CALL put('s', 'a2 c2 e1');

-- It replays from a time, voids the lease, and clears the dead letters that it replays.
SELECT lease('s'), nack('a1 c1'), outbox.ack(d(), ids('b1 d1'));
SELECT FROM outbox.seek('s', stored('c1'));
SELECT outbox.ack(d());
SELECT dead('s'), consume('s');

-- It skips what is unread.  What was handed out and not finished is still owed.
CALL put('s', 'f1 g1');
SELECT lease('s', 1);
SELECT FROM outbox.seek('s', 'infinity');
SELECT consume('s');
SELECT FROM outbox.seek('s', '-infinity');
SELECT dead('s'), consume('s');
SELECT action, target, count(*) FROM outbox.interventions GROUP BY 1, 2;

-- Neither it nor start => 'now' skips what has yet to commit.
BEGIN;
CALL put('s', 'p1');
PREPARE TRANSACTION 'seek';
CALL put('s', 'q1');
SELECT FROM outbox.seek('s', 'infinity');
SELECT FROM outbox.subscribe('n', '{s}', 'now');
COMMIT PREPARED 'seek';
SELECT consume('s'), consume('n');
SELECT FROM outbox.unsubscribe('s');
SELECT FROM outbox.unsubscribe('n');

SELECT FROM outbox.set_event_retention('1 microsecond');
CALL outbox.maintain();
TABLE retained;

-- It finds a time among events that lie minutes apart.
SELECT FROM outbox.subscribe('history', '{history}');
SELECT string_agg('h' || i, ' ') AS fifty FROM generate_series(1, 50) i \gset
CALL put('history', :'fifty');
UPDATE outbox.event SET stored_at = now() + position * interval '1 minute';
SELECT FROM outbox.seek('history', stored('h47'));
SELECT consume('history');
SELECT FROM outbox.seek('history', stored('h2') + '1 second');
SELECT consume('history', 2);

-- An event whose deliver_at has not come is still owed after a seek, also if no read has passed it yet.
SELECT FROM outbox.subscribe('later', '{later}', lanes => 3);
CALL put('later', 'a1 b1', now() + '1 hour');
SELECT consume('later');
CALL put('later', 'c1 d1', now() + '1 hour');
CALL put('later', 'e1');
UPDATE outbox.event SET stored_at = now() - interval '1 minute';
SELECT FROM outbox.seek('later', now());
SELECT owed('later'), outbox.rewinds('later');
SELECT FROM outbox.seek('later', '-infinity');
SELECT owed('later'), consume('later'), consume('later'), owed('later'), outbox.rewinds('later');

-- A replay from longer ago than consumers remember needs force.  A first delivery never does.
CALL put('aged', 'a1 b1');
SELECT FROM outbox.subscribe('had', '{aged}');
SELECT FROM outbox.subscribe('unread', '{aged}');
SELECT FROM outbox.subscribe('newcomer', '{aged}', 'now');
SELECT FROM outbox.subscribe('owed', '{aged}');
SELECT consume('had'), lease('owed'), nack('a1 b1');
UPDATE outbox.event SET stored_at = now() - interval '8 days';
SELECT FROM outbox.seek('had', '-infinity');
SELECT FROM outbox.seek('had', '-infinity', force => true);
SELECT count(outbox.seek(name, '-infinity')) FROM unnest('{unread,newcomer,owed}'::text[]) name;
SELECT consume('had'), consume('unread'), consume('newcomer'), consume('owed');
SELECT FROM outbox.seek('newcomer', '-infinity');
