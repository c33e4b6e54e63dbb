# A repeat that arrives while the first request is running.

setup { SELECT FROM outbox.forget('pay', 'k', 'next permutation'); }

session first
setup { BEGIN; }
step claim     { SELECT is_new FROM outbox.claim('pay', 'k', '30'); }
step complete  { SELECT outbox.complete('pay', 'k', '70'); }
step savepoint { SAVEPOINT s; }
step undo      { ROLLBACK TO s; }
step commit    { COMMIT; }
step rollback  { ROLLBACK; }

session second
setup { BEGIN; }
step repeat       { SELECT is_new, result FROM outbox.claim('pay', 'k', '30'); }
step impatient    { SELECT is_new, result FROM outbox.claim('pay', 'k', '30', wait => false); }
step differing    { SELECT is_new, result FROM outbox.claim('pay', 'k', '31'); }
step receive      { SELECT outbox.receive('pay', 'k', '30'); }
step another_key  { SELECT is_new FROM outbox.claim('pay', 'other', '30', wait => false); }
step look         { SELECT state, result FROM outbox.lookup('pay', 'k'); }
teardown { ROLLBACK; }

# It waits for the lock, or for the row, and then replays.
permutation claim another_key look repeat complete commit
permutation claim complete repeat commit look
permutation claim receive complete commit

# If the first gives up, the repeat is the first.
permutation claim repeat rollback
permutation claim complete repeat rollback
permutation savepoint claim complete repeat undo commit

# Rolling back only the completion lets nobody in.
permutation claim savepoint complete repeat undo complete commit

# The params are compared after a wait too.
permutation claim differing complete commit

# Without waiting.
permutation claim impatient rollback
permutation claim complete impatient commit
permutation claim complete commit impatient
