# Two consumers get the same version of a stream, or insert the same row, at once.

setup
{
	CREATE TABLE payment (id int PRIMARY KEY, request text, amount int);
	INSERT INTO payment VALUES (0, 'earlier', 0);
	SELECT FROM outbox.deduplicate('payment', 'request', ARRAY['amount']::name[]),
		outbox.forget('payment', 'k', 'next permutation'), outbox.reset_stream('view', 's', 1);
}
teardown { DROP TABLE payment; }

session a
setup { BEGIN; }
step a_one      { SELECT outbox.receive_version('view', 's', 1); }
step a_two      { SELECT outbox.receive_version('view', 's', 2); }
step a_insert   { INSERT INTO payment VALUES (1, 'k', 30) RETURNING id; }
step a_conflict { INSERT INTO payment VALUES (0, 'k', 30) ON CONFLICT DO NOTHING RETURNING id; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 'snapshot' AS taken; }
step b_one      { SELECT outbox.receive_version('view', 's', 1); }
step b_two      { SELECT outbox.receive_version('view', 's', 2); }
step b_insert   { INSERT INTO payment VALUES (2, 'k', 30) RETURNING id; }
step b_differ   { INSERT INTO payment VALUES (2, 'k', 31) RETURNING id; }
teardown { ROLLBACK; }

permutation a_one b_one a_commit
permutation a_one b_one a_rollback
permutation a_one b_two a_commit
permutation a_one b_two a_rollback
permutation a_one a_two b_two a_commit

# The effect of version 1 is not in the snapshot, so version 2 must not be applied on it.
permutation b_snapshot a_one a_commit b_one b_two

permutation a_insert b_insert a_commit
permutation a_insert b_insert a_rollback
permutation a_insert b_differ a_commit
permutation a_conflict b_insert a_commit
permutation b_snapshot a_insert a_commit b_insert
