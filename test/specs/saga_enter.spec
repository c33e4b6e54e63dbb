# An action, its repeat and its compensation reach a participant at once.

setup
{
	TRUNCATE outbox.saga_barrier, outbox.horizon;
	SELECT FROM outbox.set_retention('stock', '1 microsecond');
	CREATE FUNCTION command(phase text) RETURNS jsonb LANGUAGE sql RETURN jsonb_build_object(
		'command_id', phase, 'reply_to', 'outbox.replies.saga', 'issued_at', '2024-01-01', 'step_id', 's', 'phase', phase);
}
teardown { DROP FUNCTION command; }

session first
step enter      { BEGIN; SELECT outbox.saga_enter('stock', command('action')); }
step leave      { SELECT FROM outbox.saga_leave('stock', command('action'), true); }
step enter_undo { BEGIN; SELECT outbox.saga_enter('stock', command('compensation')); }
step leave_undo { SELECT FROM outbox.saga_leave('stock', command('compensation'), true); }
step commit     { COMMIT; }
step rollback   { ROLLBACK; }

session second
step snapshot   { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM outbox.saga_barrier; }
step action     { BEGIN; SELECT outbox.saga_enter('stock', command('action')); }
step undo       { BEGIN; SELECT outbox.saga_enter('stock', command('compensation')); }
step stale_undo { SELECT outbox.saga_enter('stock', command('compensation')); }
step end        { ROLLBACK; }
step purge      { CALL outbox.maintain(); }
step count      { SELECT count(*) FROM outbox.saga_barrier; }

permutation enter action leave commit end
permutation enter leave action rollback end
permutation enter undo leave commit end
permutation enter undo rollback end
permutation enter_undo action commit end

# The compensation could not see the work that it must undo.
permutation snapshot enter leave commit stale_undo end

# A record that is being compensated is not purged.
permutation enter leave commit enter_undo purge count leave_undo commit purge undo end
