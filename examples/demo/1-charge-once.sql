-- An order commits with its event, and is charged once however often the event arrives.

CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL);
CREATE TABLE orders (id int PRIMARY KEY, amount int NOT NULL);
INSERT INTO account VALUES (1, 100);

CREATE FUNCTION charge(params jsonb) RETURNS jsonb LANGUAGE sql AS $$
	UPDATE account SET balance = balance - (params->>'amount')::int
	RETURNING jsonb_build_object('balance', balance)
$$;

CREATE FUNCTION refund(params jsonb) RETURNS jsonb LANGUAGE sql AS $$
	UPDATE account SET balance = balance + (params->>'amount')::int
	RETURNING jsonb_build_object('balance', balance)
$$;

SELECT outbox.subscribe('billing', '{orders}') \gset

\set ECHO queries

\echo '== The balance is 100.'
SELECT balance FROM account;

\echo '== An order for 30 commits with its event.'
BEGIN;
INSERT INTO orders VALUES (1, 30);
SELECT outbox.publish('orders', '{"amount": 30}', key => 'order-1');
COMMIT;

\echo '\n== An order that rolls back leaves no event.'
BEGIN;
INSERT INTO orders VALUES (2, 55);
SELECT outbox.publish('orders', '{"amount": 55}', key => 'order-2');
ROLLBACK;
SELECT key, payload FROM outbox.events;

\echo '== The consumer charges the order: 70.'
SELECT key, outbox.once('charge', key, payload, 'charge') AS result
FROM outbox.consume('billing');

\echo '== A deposit of 20: 90.'
UPDATE account SET balance = balance + 20 RETURNING balance;

\echo '== The event comes again.  The answer is the first result, 70, and the balance stays 90.'
SELECT outbox.seek('billing', '-infinity') \g /dev/null
SELECT key, outbox.once('charge', key, payload, 'charge') AS result
FROM outbox.consume('billing');
SELECT balance FROM account;

\echo '== The same key with amount 31 is refused.'
\set ON_ERROR_STOP off
\set VERBOSITY sqlstate
SELECT outbox.once('charge', 'order-1', '{"amount": 31}', 'charge');
\echo :LAST_ERROR_MESSAGE
\set VERBOSITY default
\set ON_ERROR_STOP on

\echo '\n== A refund, sent twice: 120.'
SELECT outbox.once('refund', 'order-1', '{"amount": 30}', 'refund') AS result;
SELECT outbox.once('refund', 'order-1', '{"amount": 30}', 'refund') AS result;
SELECT balance FROM account;
