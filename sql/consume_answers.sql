-- Answering a batch in the transaction that consumed it.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('all', '{t}');

-- A transaction consumes its own events above READ COMMITTED too.
BEGIN ISOLATION LEVEL REPEATABLE READ;
CALL put('t', 'a7');
SELECT consume('all');
COMMIT;
BEGIN ISOLATION LEVEL SERIALIZABLE;
CALL put('t', 'a8');
SELECT consume('all');
COMMIT;

-- A lane that a prepared transaction has consumed from has no work.
CALL put('t', 'a9');
BEGIN;
SELECT consume('all');
PREPARE TRANSACTION 'consume';
SELECT outbox.wait('all', '0');
COMMIT PREPARED 'consume';

-- nack in the consuming transaction, also across its batches and savepoints.
CALL put('t', 'a10 b10 a11');
BEGIN;
SELECT consume('all', 2);
SELECT d() AS first \gset
SELECT consume('all', 1);
SAVEPOINT s;
SELECT names(outbox.nack(:'first', ids('b10')));
ROLLBACK TO s;
SAVEPOINT s;
SELECT names(outbox.nack(:'first', ids('a10'), retry_in => '0'));
RELEASE s;
SELECT names(outbox.nack(:'first', ids('a10')));
COMMIT;
SELECT consume('all');
SELECT nack('a10'), outbox.ack(d()), outbox.release(d());
SELECT consume('all');

-- ack and release in the consuming transaction.
CALL put('t', 'a12 b12');
BEGIN;
SELECT consume('all');
SELECT outbox.ack(d(), ids('a12')), outbox.release(d());
COMMIT;
BEGIN;
SELECT consume('all');
SELECT outbox.extend(d(), '1 minute');
COMMIT;

-- A lease from the same lane ends the chance to hand back.
CALL put('t', 'b13');
BEGIN;
SELECT consume('all', 1);
SELECT d() AS first \gset
SELECT lease('all');
SELECT outbox.nack(:'first', ids('b12'));
ROLLBACK;

-- A lease leaves out an own event that was consumed and handed back.
SELECT FROM outbox.subscribe('s', '{s}');
BEGIN;
CALL put('s', 'b4');
SELECT consume('s'), nack('b4'), lease('s');
COMMIT;
SELECT lease('s'), outbox.ack(d());

-- A release in the consuming transaction keeps the error that an event has.
CALL put('s', 'r1 r2');
SELECT lease('s'), names(outbox.release(d(), ids('r1'), 'HTTP 503'));
BEGIN;
SELECT consume('s'), names(outbox.release(d(), ids('r1')));
COMMIT;
SELECT last_error, retrying FROM outbox.subscriptions WHERE name = 's';

-- An event cannot be handed back once a later one of its key is done.
CREATE FUNCTION adopt(outbox.message) RETURNS void LANGUAGE sql AS '';
SELECT FROM outbox.subscribe('family', '{family}');
CALL put('family', 'd1 d2');
BEGIN;
SELECT consume('family', 1), outbox.process('family', 'adopt');
SELECT nack('d1');
ROLLBACK;
BEGIN;
SELECT consume('family', 1), consume('family', 1);
SELECT outbox.ack(d(), ids('d2'));
ROLLBACK;

-- A seek that is rolled back leaves the transaction's batch open to a nack.
SELECT FROM outbox.subscribe('history', '{history}');
CALL put('history', 'h5 h6 h7');
BEGIN;
SELECT consume('history', 2);
SAVEPOINT before_seek;
SELECT FROM outbox.seek('history', '-infinity');
ROLLBACK TO before_seek;
SELECT nack('h6');
COMMIT;
SELECT consume('history', 2);

-- An erasure that was rolled back leaves a consumed event in its key's order.
SELECT FROM outbox.subscribe('erased', '{erased}');
CALL put('erased', 'x1 x2 y1');
BEGIN;
SELECT consume('erased');
SAVEPOINT before_erasing;
SELECT outbox.erase_events('erased', 'x', 'why'), outbox.ack(d(), ids('y1'));
ROLLBACK TO before_erasing;
SELECT nack('x1');
COMMIT;
SELECT consume('erased');
