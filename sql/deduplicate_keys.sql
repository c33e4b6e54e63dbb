\pset format unaligned
\pset null '(null)'

-- A deduplicated table keeps its keys for good, whatever the default, until its scope has a retention.
CREATE TABLE payment (reference text, amount int);
SELECT outbox.deduplicate('payment', 'reference', '{amount}');
INSERT INTO payment VALUES ('before', 1);
SELECT outbox.set_retention('*', '1 microsecond');
INSERT INTO payment VALUES ('after', 1);
CALL outbox.maintain();
SELECT scope, key, state, expires_at FROM outbox.keys ORDER BY key;
SELECT keep FROM outbox.retentions WHERE scope = 'payment';
SELECT expires_at FROM outbox.lookup('payment', 'after');
INSERT INTO payment VALUES ('before', 1), ('after', 1) RETURNING reference;
SELECT outbox.set_retention('payment', '1 microsecond');
CALL outbox.maintain();
SELECT count(*) FROM outbox.keys WHERE scope = 'payment';
