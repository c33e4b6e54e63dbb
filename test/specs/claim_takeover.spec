# A lease has lapsed, and its holder and two others come for the key at once.

setup
{
	SELECT FROM outbox.forget('pay', 'k', 'next permutation');
	SELECT FROM outbox.claim('pay', 'k', '30', lease => '1 microsecond');
}

session holder
setup { SET client_min_messages = error; BEGIN; }
step h_complete { SELECT outbox.complete('pay', 'k', '"holder"', 1); }
step h_extend   { SELECT outbox.extend_claim('pay', 'k', 1, '100 years') > now() AS extended; }
step h_abandon  { SELECT FROM outbox.abandon('pay', 'k', 1); }
step h_commit   { COMMIT; }
teardown { ROLLBACK; }

session a
setup { SET client_min_messages = error; BEGIN; }
step a_take     { SELECT is_new, result, attempt FROM outbox.claim('pay', 'k', '30', lease => '100 years'); }
step a_local    { SELECT is_new, result, attempt FROM outbox.claim('pay', 'k', '30'); }
step a_complete { SELECT outbox.complete('pay', 'k', '"a"', 2); }
step a_forget   { SELECT outbox.forget('pay', 'k', 'by order'); }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }
teardown { ROLLBACK; }

# The detail of OB002 gives the end of the lease, so only the SQLSTATE is shown.
session b
setup
{
	BEGIN;
	CREATE FUNCTION pg_temp.take() RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		RETURN (SELECT (is_new, result, attempt) FROM outbox.claim('pay', 'k', '30', lease => '100 years'));
	EXCEPTION WHEN SQLSTATE 'OB002' THEN
		RETURN SQLSTATE;
	END $$;
}
step b_take { SELECT pg_temp.take(); }
teardown { ROLLBACK; }

# One of two takes over.
permutation a_take b_take a_commit
permutation a_take b_take a_rollback
permutation a_local b_take a_complete a_commit

# The late holder against a takeover, in both orders.
permutation a_take h_complete a_commit
permutation a_take h_complete a_rollback
permutation h_complete b_take h_commit
permutation h_extend b_take h_commit
permutation h_abandon b_take h_commit

# An operator removes the key meanwhile.
permutation a_forget b_take a_commit
permutation h_complete a_forget h_commit a_commit b_take
