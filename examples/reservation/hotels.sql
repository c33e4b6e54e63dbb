-- The participant that has the rooms.
CREATE EXTENSION IF NOT EXISTS outbox;
\ir inventory.sql
INSERT INTO stock VALUES ('room', 3, 0, 0);

SELECT outbox.subscribe('inbox', '{hotels}');
SELECT outbox.subscribe('to_flights', '{outbox.replies.tcc}');
