# A publisher notices a sequence that went back behind positions which only others have used.

session a
step a_publish	{ SELECT FROM outbox.publish('orders', '"a"'); }

session c
step c_publish	{ SELECT FROM outbox.publish('orders', '"c"'); }

session d
step d_fill		{ SELECT count(outbox.publish(repeat('t', 255), '"d"')) FROM generate_series(1, 20000); }
step d_publish	{ SELECT FROM outbox.publish('orders', '"d"'); }

session b
step b_hole		{ SELECT setval('outbox.event_position', 100); }
step b_publish	{ SELECT count(outbox.publish('orders', '"b"')) FROM generate_series(1, 2000); }
step b_trim		{ DELETE FROM outbox.event WHERE position > 1000; }
step b_vacuum	{ VACUUM (INDEX_CLEANUP ON) outbox.event; }
step b_back		{ SELECT setval('outbox.event_position', 50); }
step b_far		{ SELECT setval('outbox.event_position', 40000); }
step b_long		{ SELECT count(outbox.publish(repeat('t', 255), '"b"')) FROM generate_series(1, 100); }
step b_near		{ SELECT setval('outbox.event_position', 30000); }
step b_repair	{ SELECT setval('outbox.event_position', 3000); }

# The second time, the last page of the index is empty.
permutation a_publish c_publish b_hole b_publish b_back a_publish b_trim b_vacuum c_publish b_repair a_publish

# In a tall index a publisher remembers the last page, which then splits.
permutation d_fill d_publish b_long b_far b_long b_near d_publish
