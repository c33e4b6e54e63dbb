# A repeat races the purge of its own key.  It gets the first result or OB003, and never runs again.

# The trigger holds the purge after it has deleted the key and raised the horizon, and before it commits.
setup
{
	DELETE FROM outbox.horizon;
	SELECT FROM outbox.set_retention('pay', '1 microsecond'), outbox.forget('pay', 'k', 'next permutation');
	SELECT FROM outbox.claim('pay', 'k', '30', issued_at => '2024-01-01');
	SELECT FROM outbox.complete('pay', 'k', '70');
	CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
		$$ BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
	CREATE TRIGGER pause AFTER INSERT ON outbox.horizon EXECUTE FUNCTION pause();
}
teardown { SET client_min_messages = error; DROP FUNCTION pause CASCADE; }

session client
step repeat   { SELECT is_new, result FROM outbox.claim('pay', 'k', '30', issued_at => '2024-01-01'); }
step undated  { SELECT outbox.receive('pay', 'k', '30') AS is_new; }
step forget   { SELECT outbox.forget('pay', 'k', 'by order'); }
step lengthen { SELECT FROM outbox.set_retention('pay', '1 day'); }
step others   { SELECT outbox.receive('pay', 'new', '1', '2025-01-01') AS is_new, outbox.publish('t', '1') IS NOT NULL AS published; }
step maintain { CALL outbox.maintain(); }
step begin    { BEGIN; }
step end      { COMMIT; }

session maintenance
step purge { CALL outbox.maintain(); }

session brake
step hold   { SELECT FROM pg_advisory_lock(1); }
step let_go { SELECT FROM pg_advisory_unlock(1); }

# A purge under way holds no repeat up.
permutation hold purge repeat let_go repeat undated

# Orders wait for it.
permutation hold purge forget(purge) let_go repeat
permutation hold purge lengthen(purge) let_go repeat

# It leaves the keys alone while a retention is being changed.
permutation begin lengthen purge end purge repeat

# Neither a second round of maintenance, a new key nor a publisher waits for it.
permutation hold purge maintain others let_go repeat
