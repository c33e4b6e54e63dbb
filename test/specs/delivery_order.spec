# The order of a key, and what open transactions and busy lanes may hold up.

setup
{
	SELECT FROM outbox.subscribe('s', ARRAY['s.*'], 'now', backoff => '0');
	SELECT FROM outbox.subscribe('wide', ARRAY['s.*'], 'now', lanes => 2);
	CREATE FUNCTION put(name text, topic text = 's.one') RETURNS uuid LANGUAGE sql
		RETURN outbox.publish(topic, to_jsonb(name), left(name, 1), id => md5(name)::uuid);
	CREATE FUNCTION take(name text, max_events int = 100) RETURNS SETOF outbox.message LANGUAGE sql
		AS 'SELECT * FROM outbox.consume(name, max_events)';
}
teardown
{
	SELECT outbox.unsubscribe(name) FROM outbox.subscriptions;
	DROP FUNCTION put, take;
	DELETE FROM outbox.idempotency_key;
}

session slow
step slow_begin { BEGIN; }
step slow_a1    { SELECT FROM put('a1'); }
step slow_a2    { SELECT FROM put('a2'); }
step slow_topic { SELECT FROM outbox.alter_subscription('s', ARRAY['s.*', 'added']), put('n1', 'added'); }
step slow_undo  { SAVEPOINT s; SELECT FROM put('a0'); ROLLBACK TO s; }
step slow_end   { COMMIT; }
step slow_abort { ROLLBACK; }

session quick
step quick_a3 { SELECT FROM put('a3', 's.two'); }
step quick_b1 { SELECT FROM put('b1'); }
step quick_e1 { SELECT FROM put('e1'); }

session one
step begin      { BEGIN; }
step snapshot   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step serial     { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step consume    { SELECT array_agg(payload ->> 0) FROM take('s'); }
step first      { SELECT array_agg(payload ->> 0) FROM take('s', 1); }
step fail_first { SELECT cardinality(outbox.nack(delivery_id, ARRAY[id], retry_in => '1 hour')) FROM outbox.lease('s', 1); }
step refused    { DO $$ BEGIN PERFORM take('s'); EXCEPTION WHEN serialization_failure THEN RAISE 'serialization failure'; END $$; }
step own_a4     { SELECT FROM put('a4'); }
step wide       { SELECT count(*) FROM take('wide'); }
step end        { COMMIT; }
step abort      { ROLLBACK; }

session two
step other      { SELECT array_agg(payload ->> 0) FROM take('s'); }
step other_wide { SELECT count(*) FROM take('wide'); }
step has_work   { SELECT outbox.wait('s', '0'); }

# An open transaction delays only its own events, which come however late it commits.
permutation slow_begin slow_a1 quick_b1 consume slow_a2 consume slow_end consume consume
permutation slow_begin slow_undo slow_a1 quick_b1 consume slow_end consume
permutation slow_begin slow_a1 quick_b1 consume slow_abort consume

# A late event still comes before one that was published after its commit, in another topic too.
permutation slow_begin slow_a1 slow_a2 quick_b1 consume slow_end quick_a3 first first first

# A failure holds its key, for other workers too, and no other key.
permutation slow_a1 begin fail_first quick_a3 quick_b1 end other has_work

# Nobody waits for a busy lane or overtakes its holder.  Other lanes stay open.
permutation slow_a1 begin consume quick_a3 other has_work abort has_work other
permutation slow_a1 quick_e1 begin wide other_wide other_wide end

# An old snapshot leaves what it cannot see for later, and does not let its own event go ahead of that.
permutation snapshot slow_a1 consume own_a4 consume end consume

# It fails if the lane has moved since.
permutation slow_a1 snapshot other refused abort
permutation slow_a1 serial other refused abort

# A topic applies to what its own transaction publishes.
permutation slow_begin slow_topic quick_b1 consume slow_end consume
