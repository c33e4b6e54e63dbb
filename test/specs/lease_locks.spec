# What a transaction that has taken or answered events holds up, and what it does not.

setup
{
	SELECT FROM outbox.subscribe('s', ARRAY['s'], 'now');
	CREATE TABLE held (delivery_id uuid);
	CREATE FUNCTION take(name text) RETURNS text LANGUAGE sql AS $$
		WITH batch AS MATERIALIZED (SELECT * FROM outbox.lease(name, 1)),
			noted AS (INSERT INTO held SELECT delivery_id FROM batch)
		SELECT coalesce(min(payload ->> 0), 'nothing') FROM batch $$;
}
setup { SELECT count(outbox.publish('s', to_jsonb(name), left(name, 1))) FROM unnest(ARRAY['a1', 'a2', 'e1', 'e2']) name; }
teardown
{
	SELECT outbox.unsubscribe(name) FROM outbox.subscriptions;
	DROP TABLE held;
	DROP FUNCTION take;
}

session one
step begin   { BEGIN; }
step lease   { SELECT take('s'); }
step ack     { SELECT sum(outbox.ack(delivery_id)) FROM held; }
step consume { SELECT array_agg(payload ->> 0) FROM outbox.consume('s'); }
step widen   { SELECT FROM outbox.alter_subscription('s', lanes => 2); }
step end     { COMMIT; }
step abort   { ROLLBACK; }

session two
step other         { SELECT take('s'); }
step other_ack     { SELECT sum(outbox.ack(delivery_id)) FROM held; }
step other_widen   { SELECT FROM outbox.alter_subscription('s', lanes => 2); }
step has_work      { SELECT outbox.wait('s', '0'); }

# An ack that has not committed keeps its own key busy, and not the lane.
permutation lease begin ack other other end other

# A consumer takes the keys that are free, and an ack does not wait for it.
permutation lease begin consume other_ack other has_work end other

# A change of lanes waits for a consumer, and keeps workers out until it commits.
permutation begin consume other_widen abort has_work
permutation lease begin widen other has_work other_ack end
