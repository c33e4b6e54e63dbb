-- Every backend caches the retentions.
CREATE TRIGGER retention_changed AFTER INSERT OR UPDATE OR DELETE ON outbox.retention
	FOR EACH ROW EXECUTE FUNCTION outbox._invalidate_cache();
CREATE TRIGGER retention_truncated AFTER TRUNCATE ON outbox.retention
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.retention ENABLE ALWAYS TRIGGER retention_changed, ENABLE ALWAYS TRIGGER retention_truncated;
