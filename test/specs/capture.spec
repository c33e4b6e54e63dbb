# Set-up beside writers and other set-up.

setup { CREATE TABLE item (id int PRIMARY KEY, n int); }
teardown { DROP TABLE item; DELETE FROM outbox.event; }

session a
step a_begin	{ BEGIN; }
step a_capture	{ SELECT outbox.capture('item', columns => ARRAY['n']); }
step a_change	{ SELECT outbox.uncapture('item'), outbox.capture('item', 'moved'); }
step a_commit	{ COMMIT; }

session b
step b_capture	{ SELECT outbox.capture('item', columns => ARRAY['n']); }
step b_insert	{ INSERT INTO item VALUES (1, 1); }
step b_delete	{ DELETE FROM item; }
step b_events	{ SELECT topic, type, payload FROM outbox.event ORDER BY position; }

# Two deployments at once install one trigger.
permutation a_begin a_capture b_capture a_commit b_insert b_events

# Repeating it stops no writer.
permutation a_capture a_begin a_capture b_insert a_commit b_events

# A writer that has used the old settings misses no change, and uses the new ones.
permutation a_capture b_insert a_begin a_change b_delete a_commit b_events
