-- erase_events removes a key's events in every state, and the other keys go on.
\set ECHO none
\i sql/delivery.psql

SELECT FROM outbox.subscribe('s', '{user.*,invoice}', max_attempts => 1);

-- Done, dead, held, delayed and unread, in a paused subscription.  The same key in another topic stays, and is freed.
CALL put('user.a', 'a1');
SELECT consume('s');
CALL put('user.a', 'a2 a3');
CALL put('invoice', 'a4');
CALL put('user.b', 'a5 b1');
CALL put('user.b', 'a6', now() + '1 day');
SELECT lease('s'), nack('a2'), outbox.ack(d());
CALL put('user.a', 'a7');
SELECT outbox.alter_subscription('s', paused => true), owed('s');
SELECT outbox.erase_events('user.*', 'a', 'request 17'), outbox.erase_events('user.*', 'a', 'again');
SELECT owed('s'), dead('s'), last_error FROM outbox.subscriptions;
SELECT outbox.alter_subscription('s', paused => false), consume('s');
SELECT string_agg(payload #>> '{}', ' ' ORDER BY payload) FROM outbox.events;
SELECT action, target, reason, detail FROM outbox.interventions WHERE action = 'erase_events' ORDER BY at;

-- A publisher's late retry does not bring one back.
CALL put('user.a', 'a1');
SELECT consume('s');

-- A worker that has an erased event keeps its key, and can ack the batch whole or by ids.
CALL put('user.a', 'c1 d1');
SELECT lease('s'), outbox.erase_events('*', 'c', 'why');
CALL put('user.a', 'c2');
SELECT consume('s'), outbox.extend(d(), '1 hour') > now(), outbox.ack(d()), consume('s');
CALL put('user.a', 'e1 e2 f1');
SELECT lease('s'), outbox.erase_events('*', 'e', 'why');
SELECT outbox.ack(d(), ids('e1')), outbox.open_leases('s'), outbox.ack(d(), ids('e2 f1')), outbox.open_leases('s');

-- If it fails the event instead, no error is kept and no key is held.  In the second batch it has answered before.
CALL put('user.a', 'g1');
SELECT lease('s'), outbox.erase_events('*', 'g', 'why'), outbox.nack(d(), ids('g1'), 'about g') = ids('g1');
CALL put('user.a', 'h1 1 2 3 4 5 6 7 8');
SELECT lease('s'), outbox.ack(d(), ids('1')), outbox.erase_events('*', 'h', 'why');
SELECT outbox.nack(d(), ids('h1'), 'about h') = ids('h1'), outbox.ack(d());
CALL put('user.a', 'g2 h2');
SELECT consume('s'), outbox.failed_events('s'), owed('s');

-- The error of an earlier attempt goes while the event is leased again, and an expiry brings nothing back.
SELECT FROM outbox.alter_subscription('s', max_attempts => 5);
CALL put('user.a', 'i1');
SELECT lease('s'), nack('i1'), lease('s'), outbox.failed_events('s');
SELECT outbox.erase_events('*', 'i', 'why'), outbox.failed_events('s');
CALL expire();
SELECT lease('s'), outbox.failed_events('s'), outbox.open_leases('s');

-- Failing an erased event hands back the later ones of its key that were not erased, and those of no other key.
CALL put('user.a', 'k1 l1');
CALL put('invoice', 'k2 l2');
SELECT lease('s'), outbox.erase_events('user.*', 'k', 'why'), outbox.erase_events('user.*', 'l', 'why');
SELECT outbox.ack(d(), ids('stranger'));
SELECT nack('l1'), outbox.ack(d());
CALL put('invoice', 'l3');
SELECT consume('s');

-- An id names an erased event too when another topic still has that id.
CALL put('user.a', 'p1');
SELECT FROM outbox.publish('invoice', '"twin"', 'q', id => id('p1'));
CALL put('invoice', 'p2 r1');
SELECT lease('s'), outbox.erase_events('user.*', 'p', 'why');
SELECT cardinality(outbox.release(d(), ids('p1'))), outbox.ack(d()), consume('s') IN ('twin p2', 'p2 twin') AS both_again;

-- Erased and other events of one key can be handed back together.
CALL put('user.a', 'o1');
CALL put('invoice', 'o2 o3');
CALL put('user.a', 'o4');
CALL put('invoice', 'o5');
SELECT lease('s'), outbox.erase_events('user.*', 'o', 'why'), outbox.release(d()), consume('s');

-- An erasure that was rolled back leaves the event as it was, also for a connection that answered in the meantime.
CALL put('user.a', 'm1 m2 n1 n2 n3 n4 n5 n6');
SELECT lease('s');
BEGIN;
SELECT outbox.erase_events('*', 'm', 'why'), outbox.ack(d(), ids('n1'));
ROLLBACK;
SELECT nack('m1', '1 hour'), outbox.ack(d());
CALL put('user.a', 'm3');
SELECT consume('s'), outbox.redrive('s', ids('m1')), consume('s');

-- A subscription that no longer matches the topic loses its dead letter too.  A rollback undoes it all.
SELECT FROM outbox.subscribe('old', '{old}', max_attempts => 1, lanes => 4);
CALL put('old', 'j1');
SELECT lease('old'), nack('j1'), outbox.alter_subscription('old', topics => '{new}');
BEGIN;
SELECT outbox.erase_events('old', 'j', 'why');
ROLLBACK;
SELECT dead('old'), outbox.erase_events('old', 'j', 'why'), outbox.failed_events('old');

-- Topics written as for subscribe would match nothing.
SELECT outbox.erase_events('{user.*}', 'a', 'why');
