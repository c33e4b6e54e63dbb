-- How the extension stores what a subscription is owed.
\set ECHO none
\i sql/delivery.psql
\set ECHO none
\i sql/lease_keys.psql

-- Many events of a leased key move from the lane's row to runs.
SELECT FROM outbox.subscribe('h', '{h}');
SELECT count(outbox.publish('h', to_jsonb(n), 'hot')) FROM generate_series(1, 1000) n;
SELECT lease('h', 1), lease('h');
SELECT count(*) FROM outbox.parked WHERE held_key = 'hot';
SELECT FROM outbox.unsubscribe('h');

-- A key that shares a dead letter's hash is not held by it.
SELECT FROM outbox.subscribe('c', '{c}', max_attempts => 1);
CALL put('c', 'a1 b1');
UPDATE outbox.event SET key_hash = 7 WHERE topic = 'c';
SELECT lease('c', 1), lease('c'), nack('a1'), lease('c');

-- A lane that a restore brought from another subscription is refused.
UPDATE outbox.lane SET stamp = NULL WHERE subscription = (SELECT id FROM outbox.subscription WHERE name = 'c');
SELECT lease('c');
SELECT outbox.wait('c', '0');
SELECT FROM outbox.unsubscribe('c'), outbox.subscribe('c', '{c}', 'now');
SELECT lease('c');

-- The hash that picks a lane is stored, so it may never change.
SELECT FROM unnest('{a,k1}'::text[]) key, outbox.publish('hashed', '1', key);
SELECT DISTINCT key, key_hash FROM outbox.event WHERE topic = 'hashed' ORDER BY key;

-- Whatever was counted as held has been counted off again.
CALL put('c', 'a2 a3 b2 b3');
SELECT lease('c'), nack('a2 b3'), outbox.release(d()), outbox.discard('c', ids('a2')), outbox.redrive('c'), consume('c');
SELECT count(*) FROM outbox.lane WHERE held IS NOT NULL OR heads IS NOT NULL;

-- Release 0.1.0 kept a lease in its lane's row, and a delayed event in outbox.parked.  Whatever meets them first, they carry on.
CREATE FUNCTION as_in_first_release(name text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	s int;
BEGIN
	PERFORM outbox.subscribe(name, '{old}'), lease(name, 3);
	UPDATE outbox.subscription o SET max_leases = NULL, stamp = NULL WHERE o.name = as_in_first_release.name RETURNING id INTO s;
	DELETE FROM outbox.lease WHERE subscription = s;
	UPDATE outbox.lane SET stamp = NULL, leases = NULL, lease_until = now() + '1 hour', delivery_id = d(), marks = '{1,0,4}',
		positions = ARRAY(SELECT position FROM outbox.event WHERE id = ANY (ids('a1 a2 b1')) AND topic = 'old' ORDER BY 1),
		high_water = high_water + 1, next_due = now(), next_due_position = 0
	WHERE subscription = s;
	INSERT INTO outbox.parked (position, subscription, lane, turn, not_before, due_at, key_hash, attempts, crowd)
	SELECT position, s, 0, 0, now(), now(), key_hash, 0, 0 FROM outbox.event WHERE id = id('b2') AND topic = 'old';
	RETURN owed(name);
END $$;
CALL put('old', 'a1 a2 b1 b2 a3 c1');
SELECT as_in_first_release('answered');
SELECT outbox.open_leases('answered'), peek('answered'), outbox.ack(d(), ids('a2')), nack('b1'), drain('answered');
SELECT as_in_first_release('widened');
SELECT FROM outbox.alter_subscription('widened', lanes => 3);
SELECT lease('widened'), drain('widened'), outbox.ack(d()), drain('widened');
SELECT as_in_first_release('moved');
SELECT FROM outbox.seek('moved', 'infinity');
SELECT outbox.ack(d());
SELECT drain('moved');
