# A claim under an old snapshot sees what has happened to its key since.

setup { DELETE FROM outbox.horizon; SELECT FROM outbox.reset_retention('pay'), outbox.forget('pay', 'k', 'next permutation'); }

session first
step claim    { BEGIN; SELECT is_new FROM outbox.claim('pay', 'k', '30', issued_at => '2024-01-01'); }
step complete { SELECT outbox.complete('pay', 'k', '70'); }
step commit   { COMMIT; }
step lease    { SELECT is_new FROM outbox.claim('pay', 'k', '30', lease => '1 hour'); }
step abandon  { SELECT FROM outbox.abandon('pay', 'k', 1); }
step shorten  { SELECT FROM outbox.set_retention('pay', '1 microsecond'); }
step purge    { CALL outbox.maintain(); }

session second
step repeatable   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'snapshot' AS taken; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 'snapshot' AS taken; }
step repeat       { SELECT is_new, result FROM outbox.claim('pay', 'k', '30', issued_at => '2024-01-01'); }
step look         { SELECT state, result FROM outbox.lookup('pay', 'k'); }
teardown { ROLLBACK; }

# A key that is newer than the snapshot is never new.
permutation repeatable claim complete commit repeat
permutation repeatable claim repeat complete commit
permutation serializable claim complete repeat commit look

# What the last attempt did is not in the snapshot, so this transaction may not make the next.
permutation lease repeatable abandon repeat

# The snapshot hides neither a purge nor the horizon.
permutation claim complete commit shorten repeatable purge repeat
