# Replies, a cancel and a timer race for one command.  One of them moves the saga.

setup
{
	TRUNCATE outbox.saga, outbox.saga_step, outbox.saga_timer, outbox.event;
	SELECT FROM outbox.define_saga('order', jsonb_build_array(
		jsonb_build_object('name', 'a', 'action', jsonb_build_object('topic', 'a'), 'attempts', 1, 'timeout', '1h',
			'compensation', jsonb_build_object('topic', 'undo_a')),
		jsonb_build_object('name', 'b', 'action', jsonb_build_object('topic', 'b'), 'pivot', true, 'timeout', '1h')));
	SELECT FROM outbox.start_saga('order', 'k', '30');
}

session first
step begin    { BEGIN; }
step yes      { SELECT outbox.saga_reply(payload ->> 'command_id', true) FROM outbox.events WHERE topic = 'a'; }
step withdraw { SELECT outbox.cancel_saga(id, 'why') FROM outbox.sagas; }
step commit   { COMMIT; }
step rollback { ROLLBACK; }

session second
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM outbox.sagas; }
step no       { SELECT outbox.saga_reply(payload ->> 'command_id', false) FROM outbox.events WHERE topic = 'a'; }
step cancel   { SELECT outbox.cancel_saga(id, 'why') FROM outbox.sagas; }
step end      { COMMIT; }
step expire   { UPDATE outbox.saga_timer SET due_at = now(); }
step maintain { CALL outbox.maintain(); }
step show     { SELECT state, (SELECT string_agg(topic, ' ' ORDER BY position) FROM outbox.events) AS sent FROM outbox.sagas; }

permutation begin yes no commit show
permutation begin yes no rollback show
permutation begin withdraw no commit show

# The reply has sent the pivot by the time the cancel gets its turn.
permutation begin yes cancel commit show
permutation snapshot yes cancel end show

# Maintenance passes over a saga that somebody is changing.
permutation expire begin yes maintain commit maintain show
permutation expire begin yes maintain rollback maintain show
