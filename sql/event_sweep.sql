-- How the extension's purging keeps its place.
\set ECHO none
\i sql/delivery.psql

-- A topic's horizon goes once the whole log's has passed it.
SELECT FROM outbox.subscribe('many', '{many}'), outbox.set_event_retention('1 microsecond', 'many');
CALL put('many', 'a1');
SELECT consume('many');
CALL outbox.maintain();
SELECT count(*) FROM outbox.topic_horizon;
SELECT outbox.reset_event_retention('many'), outbox.set_event_retention('1 microsecond');
CALL put('many', 'a2');
SELECT consume('many');
CALL outbox.maintain();
SELECT count(*) FROM outbox.topic_horizon;

-- A call with nothing to purge writes nothing.
SELECT xmin AS written FROM outbox.event_sweep \gset
CALL outbox.maintain();
SELECT xmin = :'written' FROM outbox.event_sweep;

-- Events that were left behind are looked at a stretch at a time, and all go once they are let go.
SELECT count(outbox.publish('many', '1')) FROM generate_series(1, 25000);
CALL outbox.maintain();
SELECT count(*), (SELECT kept_from IS NOT NULL FROM outbox.event_sweep) FROM outbox.events;
SELECT FROM outbox.unsubscribe('many');
CALL outbox.maintain();
SELECT count(*), (SELECT kept_from FROM outbox.event_sweep) FROM outbox.events;

-- A lap that has been long takes several stretches in each period.
SELECT count(outbox.publish('nobody', '1')) FROM generate_series(1, 35000);
SELECT FROM outbox.subscribe('last', '{last}');
CALL put('last', 'last1');
CALL outbox.maintain();
SELECT consume('last');
UPDATE outbox.event_sweep SET revisit_from = kept_from, stretches = 64;
CALL outbox.maintain();
SELECT topic, count(*) FROM outbox.events GROUP BY topic;
