CREATE TRIGGER mark_changed AFTER INSERT OR DELETE OR TRUNCATE ON outbox.testing_mark
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.testing_mark ENABLE ALWAYS TRIGGER mark_changed;
