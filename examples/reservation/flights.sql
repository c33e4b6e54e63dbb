-- The coordinator, and the participant that has the seats.
CREATE EXTENSION IF NOT EXISTS outbox;
\ir inventory.sql
INSERT INTO stock VALUES ('seat', 10, 0, 0);

SELECT outbox.subscribe('inbox', '{flights}');
SELECT outbox.subscribe('to_hotels', '{hotels}');
