# A statement waits for a row that another transaction is updating, and then checks its conditions again.
# The event that it has just received must still count as new.

setup
{
	CREATE TABLE account (name text PRIMARY KEY, balance int);
	INSERT INTO account VALUES ('alice', 0);
	CREATE TABLE inbox AS SELECT gen_random_uuid()::text AS id, 'alice' AS name;
}
teardown { DROP TABLE account, inbox; }

session a
setup { BEGIN; }
step a_credit	{ UPDATE account SET balance = balance + 100; }
step a_commit	{ COMMIT; }

session b
step b_by_id
{
	UPDATE account SET balance = balance + 1 FROM inbox
	WHERE account.name = inbox.name AND outbox.receive('c', id, '1') RETURNING balance;
}
step b_by_version
{
	UPDATE account SET balance = balance + 1 FROM inbox
	WHERE account.name = inbox.name AND outbox.receive_version('c', id, 1) = 'apply' RETURNING balance;
}
step b_constant
{
	UPDATE account SET balance = balance + 1 WHERE outbox.receive('c', (SELECT id FROM inbox), '1') RETURNING balance;
}
step b_try
{
	UPDATE account SET balance = balance + 1 FROM inbox
	WHERE account.name = inbox.name AND outbox.tcc_try('c', id, '1', now()) = 'apply' RETURNING balance;
}
step b_cancel
{
	UPDATE account SET balance = balance - 1 FROM inbox
	WHERE account.name = inbox.name AND outbox.tcc_cancel('c', id, '1', now()) = 'apply' RETURNING balance;
}

permutation a_credit b_by_id a_commit b_by_id
permutation a_credit b_by_version a_commit b_by_version
permutation a_credit b_constant a_commit b_constant
permutation a_credit b_try a_commit b_try
permutation b_try a_credit b_cancel a_commit b_cancel
