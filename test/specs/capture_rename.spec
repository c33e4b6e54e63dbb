# A writer that has used a column's old name misses no change, and uses the new one.

setup { CREATE TABLE item (id int PRIMARY KEY, n int); SELECT FROM outbox.capture('item', columns => ARRAY['n']); }

session a
step a_rename	{ BEGIN; ALTER TABLE item RENAME n TO m; }
step a_commit	{ COMMIT; }

session b
step b_insert	{ INSERT INTO item VALUES (1, 1); }
step b_delete	{ DELETE FROM item; }
step b_events	{ SELECT topic, type, payload FROM outbox.event ORDER BY position; }

permutation b_insert a_rename b_delete a_commit b_events
