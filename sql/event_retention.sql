-- The purging of events.
\set ECHO none
\i sql/delivery.psql

CREATE VIEW retained AS SELECT string_agg(payload #>> '{}', ' ' ORDER BY position) FROM outbox.events;
CREATE VIEW unmatched AS SELECT ok, detail FROM outbox.health WHERE name = 'unmatched_events';
CREATE FUNCTION stored(name text) RETURNS timestamptz LANGUAGE sql RETURN (SELECT stored_at FROM outbox.events WHERE id = id(name));

-- Nothing goes within its retention.
SELECT FROM outbox.subscribe('s', '{s}', max_attempts => 1);
CALL put('s', 'a1 b1');
SELECT consume('s'), stored('b1') AS purged \gset
CALL outbox.maintain();
TABLE retained;
SELECT FROM outbox.set_event_retention('1 microsecond');
CALL outbox.maintain();
TABLE retained;
SELECT horizon = :'purged' FROM outbox.event_retention;
SELECT outbox.seek('s', :'purged');
SELECT FROM outbox.seek('s', timestamptz :'purged' + '1 microsecond');

-- What is unread, leased, retrying, held, delayed or dead stays, and goes once it is done.
CALL put('s', 'done1 dead1 dead2');
CALL put('s', 'late1', now() + '1 hour');
SELECT lease('s'), nack('dead1'), outbox.ack(d());
SELECT FROM outbox.alter_subscription('s', max_attempts => 2);
CALL put('s', 'retry1 done2');
SELECT lease('s'), nack('retry1', '1 hour'), outbox.ack(d());
CALL put('s', 'leased1 unread1');
SELECT lease('s', 1);
CALL outbox.maintain();
TABLE retained;
SELECT outbox.ack(d()), outbox.discard('s', ids('dead1'));
CALL outbox.maintain();
TABLE retained;
SELECT consume('s');
CALL outbox.maintain();
TABLE retained;

-- An event that commits after purging has passed its position is delivered, and then purged.
BEGIN;
CALL put('s', 'p2 p3');
PREPARE TRANSACTION 'purge';
CALL put('s', 'q2');
SELECT consume('s');
CALL outbox.maintain();
COMMIT PREPARED 'purge';
SELECT consume('s', 1);
CALL outbox.maintain();
TABLE retained;
SELECT consume('s');

-- What a removed subscription matched goes, and so does what a subscription no longer matches.  Later events stay.
SELECT FROM outbox.subscribe('narrowed', '{old.*,new}');
CALL put('old.x', 'o1');
SELECT outbox.unsubscribe('s'), outbox.alter_subscription('narrowed', '{new}');
TABLE unmatched;
CALL put('s', 'after1');
CALL put('old.x', 'after2');
CALL put('typo', 'typo1');
CALL outbox.maintain();
TABLE retained;
TABLE unmatched;

-- An unmatched event waits for a subscription, or for a retention of its topic's own.
SELECT FROM outbox.subscribe('late', '{ty*}');
SELECT consume('late');
SELECT outbox.set_event_retention('1 microsecond', 's'), outbox.set_event_retention('1 hour', 'old.*');
CALL outbox.maintain();
TABLE retained;
TABLE unmatched;
SELECT FROM outbox.set_event_retention('2 microseconds', 'old.*');
CALL outbox.maintain();
TABLE retained;
SELECT outbox.reset_event_retention('s'), outbox.reset_event_retention('old.*'), outbox.reset_event_retention('never set');

-- A paused subscription keeps its own events, and no others.
SELECT outbox.subscribe('paused', '{paused}'), outbox.alter_subscription('paused', paused => true);
CALL put('paused', 'kept1');
CALL put('new', 'n1 n2');
SELECT consume('narrowed');
CALL outbox.maintain();
TABLE retained;
SELECT FROM outbox.unsubscribe('paused');
CALL outbox.maintain();

-- The longest retention that matches applies, and '*' only where none does.  A long one holds no short one up.
SELECT outbox.subscribe('audit', '{audit.*}'), outbox.subscribe('ticks', '{tick.*,other}');
SELECT outbox.set_event_retention('1 day'), outbox.set_event_retention('1 microsecond', '*.fine'),
	outbox.set_event_retention('1 microsecond', 'tick.*'), outbox.set_event_retention('1 year', 'audit.*'),
	outbox.set_event_retention('1 hour', '*.slow');
SELECT clock_timestamp() AS before \gset
CALL put('audit.fine', 'audit1');
CALL put('other', 'other1');
CALL put('tick.fine', 'tick1');
CALL put('tick.slow', 'slow1');
SELECT consume('audit'), consume('ticks');
CALL outbox.maintain();
TABLE retained;
SELECT topics, keep, (horizon > :'before') IS TRUE FROM outbox.event_retention ORDER BY topics COLLATE "C";

-- Only a subscription that has lost events is refused a replay.
SELECT outbox.seek('ticks', :'before');
SELECT FROM outbox.seek('audit', :'before');
SELECT consume('audit');

-- A change applies to the events that exist.
SELECT FROM outbox.reset_event_retention('audit.*');
CALL outbox.maintain();
TABLE retained;
SELECT FROM outbox.reset_event_retention();
SELECT keep FROM outbox.event_retention WHERE topics = '*';
SELECT count(outbox.reset_event_retention(topics)) FROM outbox.event_retention;
SELECT FROM outbox.set_event_retention('1 microsecond');
CALL outbox.maintain();
TABLE retained;

SELECT outbox.set_event_retention('1 day', NULL);
SELECT outbox.set_event_retention('1 day', '');
SELECT outbox.reset_event_retention(NULL);

-- One call purges more than one transaction's worth.
SELECT FROM outbox.subscribe('many', '{many}');
SELECT count(outbox.publish('many', '1')) FROM generate_series(1, 12000);
SELECT FROM outbox.seek('many', 'infinity');
CALL outbox.maintain();
TABLE retained;
