-- Leaves work unfinished in every part; OutboxTest::Scenario finishes it.
-- :word goes into names, keys and payloads.  The data set is kept for years, so nothing in it may run out.

SELECT outbox.set_event_retention('500 years'), outbox.set_retention('*', '500 years');
SELECT outbox.grant_access('clerk', 'publish', :'word' || '.*');

-- A backlog on several lanes, of which the first two events are done.
SELECT outbox.subscribe('backlog ' || :'word', ARRAY[:'word' || '.ord*'], lanes => 4);
SELECT outbox.publish(:'word' || '.orders', jsonb_build_object('n', n), :'word') FROM generate_series(1, 2) n;
BEGIN;
SELECT count(*) FROM outbox.consume('backlog ' || :'word');
COMMIT;
SELECT outbox.publish(:'word' || '.orders', jsonb_build_object('n', n), :'word' || n % 5) FROM generate_series(3, 22) n;

-- An event with every column, and one whose time has not come.
SELECT outbox.subscribe('full', '{full}');
SELECT outbox.publish_bytes('full', '\x00ff', :'word', :'word', jsonb_build_object(:'word', :'word'), 7,
	id => '00000000-0000-0000-0000-000000000001');
SELECT outbox.publish('full', '"later"', deliver_at => '2500-01-01Z');

-- An open lease, half acknowledged.
SELECT outbox.subscribe('leased', '{leased}', max_leases => 1);
SELECT outbox.publish('leased', to_jsonb(n)) FROM generate_series(1, 2) n;
CREATE TABLE leased AS SELECT delivery_id, id, payload FROM outbox.lease('leased', duration => '500 years');
SELECT outbox.ack(delivery_id, ARRAY[id]) FROM leased WHERE payload = '1';
SELECT outbox.publish('leased', '3');

-- A dead letter that holds back its key.
SELECT outbox.subscribe('failing', '{failing}', max_attempts => 1);
SELECT outbox.publish('failing', to_jsonb(n), :'word') FROM generate_series(1, 2) n;
CREATE TEMPORARY TABLE failed AS SELECT * FROM outbox.lease('failing');
SELECT outbox.nack(delivery_id, ARRAY[id], :'word') FROM failed WHERE payload = '1';

-- Keys of each kind.
BEGIN;
SELECT is_new FROM outbox.claim(:'word', :'word', jsonb_build_object(:'word', 30, 'z', :'word'));
SELECT outbox.complete(:'word', :'word', to_jsonb(:'word'::text));
COMMIT;
SELECT is_new FROM outbox.claim(:'word', 'leased', '{}', lease => '500 years');
SELECT outbox.receive('inbox', :'word'::text, to_jsonb(:'word'::text));
SELECT outbox.receive_version('inbox', :'word', 1), outbox.next_version(:'word', :'word');
SELECT outbox.import_event('00000000-0000-0000-0000-000000000002', 'imported', to_jsonb(:'word'::text), :'word');

-- Both triggers.
CREATE TABLE payment (reference text PRIMARY KEY, note text);
SELECT outbox.deduplicate('payment', 'reference', '{note}', 'payments'), outbox.capture('payment', 'payments');
INSERT INTO payment VALUES (:'word', :'word');

-- A TCC transaction that is still to be decided, and its branch's reservation.
SELECT outbox.subscribe('seats', '{seats}');
CREATE TABLE booking AS SELECT outbox.begin_global('tcc', '500 years') AS global_id, NULL::text AS branch_id;
UPDATE booking SET branch_id = outbox.enlist(global_id, :'word', 'seats', to_jsonb(:'word'::text));
SELECT outbox.tcc_try('seats', branch_id, to_jsonb(:'word'::text)), outbox.vote(branch_id, true) FROM booking;

-- A saga that waits for the reply to its first step.
SELECT outbox.subscribe('stock', '{stock}');
CREATE FUNCTION ship(command jsonb) RETURNS jsonb LANGUAGE sql AS $$ SELECT command -> 'results' $$;
SELECT outbox.define_saga(:'word', jsonb_build_array(
	jsonb_build_object('name', :'word', 'action', '{"topic": "stock"}'::jsonb, 'timeout', '500 years'),
	'{"name": "ship", "action": {"function": "public.ship"}}'::jsonb));
CREATE TABLE checkout AS SELECT outbox.start_saga(:'word', :'word', to_jsonb(:'word'::text)) AS saga_id;
CALL outbox.maintain();
