# Two clients start a saga under one key.

setup
{
	TRUNCATE outbox.saga, outbox.saga_step, outbox.saga_timer, outbox.event;
	SELECT outbox.define_saga('order', jsonb_agg(jsonb_build_object('name', name, 'action', jsonb_build_object('topic', name))))
	FROM (VALUES ('a'), ('b')) AS steps (name);
}

session first
step begin    { BEGIN; }
step start    { SELECT FROM outbox.start_saga('order', 'k', '30'); }
step answer   { SELECT outbox.saga_reply(payload ->> 'command_id', true) FROM outbox.events WHERE topic = 'a'; }
step commit   { COMMIT; }
step rollback { ROLLBACK; }

session second
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM outbox.sagas; }
step again    { SELECT FROM outbox.start_saga('order', 'k', '30'); }
step other    { SELECT FROM outbox.start_saga('order', 'k', '31'); }
step end      { COMMIT; }
step count    { SELECT (SELECT count(*) FROM outbox.sagas) AS sagas, count(*) AS commands FROM outbox.events WHERE topic = 'a'; }

permutation begin start again commit count
permutation begin start other commit count
permutation begin start other rollback count

# A start that the snapshot hides is still a repeat.
permutation snapshot start again end count

# A repeat does not wait for a transaction that is moving the saga.
permutation start begin answer again commit count
