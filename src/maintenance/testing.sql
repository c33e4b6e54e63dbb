CREATE TRIGGER mark_changed AFTER INSERT OR DELETE OR TRUNCATE ON outbox.testing_mark
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.testing_mark ENABLE ALWAYS TRIGGER mark_changed;

CREATE FUNCTION outbox.set_testing(enabled boolean)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_set_testing';
COMMENT ON FUNCTION outbox.set_testing IS
	'marks this database as one for an application''s tests, or takes the mark away';

CREATE FUNCTION outbox.reset()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_reset';
COMMENT ON FUNCTION outbox.reset IS
	'in a database for tests, removes all events, keys, streams, sagas and global transactions';

CREATE FUNCTION outbox.run_sagas()
RETURNS integer LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_run_sagas';
COMMENT ON FUNCTION outbox.run_sagas IS
	'in a database for tests, moves sagas inside this transaction, and counts the moves';

CREATE FUNCTION outbox.assert_finished()
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_assert_finished';
COMMENT ON FUNCTION outbox.assert_finished IS 'raises OB004 now if COMMIT would, as after a claim with no complete';
