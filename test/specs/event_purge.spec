# Purging races what makes an event needed.

setup
{
	DELETE FROM outbox.event;
	SELECT FROM outbox.set_event_retention('1 microsecond'), outbox.subscribe('s', ARRAY['s']), outbox.publish('s', '1');
	CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
		$$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
	DO $$ BEGIN EXECUTE format('CREATE TRIGGER pause AFTER INSERT ON %s EXECUTE FUNCTION pause()',
		coalesce(to_regclass('outbox.event_horizon'), 'outbox.topic_horizon')); END $$;
	CREATE FUNCTION take(name text, max_events int = 100) RETURNS SETOF outbox.message LANGUAGE sql
		AS 'SELECT * FROM outbox.consume(name, max_events)';
}
teardown
{
	SELECT outbox.unsubscribe(name) FROM outbox.subscriptions;
	SET client_min_messages = error;
	DROP FUNCTION pause, take CASCADE;
}

session worker
step begin     { BEGIN; }
step consume   { SELECT payload FROM take('s'); }
step replay    { SELECT FROM outbox.seek('s', '-infinity'); }
step seek      { DO $$ BEGIN PERFORM outbox.seek('s', '2020-01-01'); EXCEPTION WHEN SQLSTATE 'OB003' THEN RAISE NOTICE 'purged'; END $$; }
step subscribe { SELECT FROM outbox.subscribe('new', ARRAY['s']); }
step new       { SELECT payload FROM take('new'); }
step publish   { SELECT FROM outbox.publish('s', '2'); }
step end       { COMMIT; }
step abort     { ROLLBACK; }

session maintenance
step purge { CALL outbox.maintain(); }

session brake
step hold   { SELECT FROM pg_advisory_lock(1); }
step let_go { SELECT FROM pg_advisory_unlock(1); }

# An event is not done until its consumer has committed.
permutation begin consume purge abort consume

# Purging stands back from a seek or a subscription that is under way.
permutation consume begin replay purge end consume
permutation consume begin subscribe purge end new

# A seek waits for a purge that is under way, and then knows.  Publishers and consumers do not wait.
permutation consume hold purge publish consume seek(purge) let_go
