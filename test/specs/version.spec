# A key's next version waits for the transaction that holds the last, so versions commit in order and without gaps.

teardown { DELETE FROM outbox.key_version; }

session a
step a_begin	{ BEGIN; }
step a_next		{ SELECT outbox.next_version('orders', 'k'); }
step a_set		{ SELECT outbox.set_version('orders', 'k', 10); }
step a_commit	{ COMMIT; }
step a_rollback	{ ROLLBACK; }
step a_prepare	{ PREPARE TRANSACTION 'version'; }
step a_finish	{ COMMIT PREPARED 'version'; }

session b
step b_snapshot	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS started; }
step b_next		{ SELECT outbox.next_version('orders', 'k'); }
step b_try		{ SET LOCAL lock_timeout = '1ms'; SELECT outbox.next_version('orders', 'k'); }
step b_other	{ SELECT outbox.next_version('orders', 'other'); }
step b_rollback	{ ROLLBACK; }

# For the first version, and for a later one.  Other keys do not wait.
permutation a_begin a_next b_other b_next a_commit
permutation a_begin a_next b_next a_rollback
permutation a_next a_begin a_next b_next a_commit
permutation a_next a_begin a_next b_next a_rollback
permutation a_begin a_set b_next a_commit

# A prepared transaction keeps the key.  The tester cannot see a wait for one, hence the timeout.
permutation a_begin a_next a_prepare b_try a_finish b_next

# An older snapshot never gives a version twice.
permutation b_snapshot a_next b_next b_rollback
permutation a_next b_snapshot a_next b_next b_rollback
