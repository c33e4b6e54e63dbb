-- Taking the coordinator's set-up to every node of a Citus cluster.  Without Citus, none of this does anything.

CREATE FUNCTION outbox._setup_changed()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_setup_changed';
COMMENT ON FUNCTION outbox._setup_changed IS 'internal: on a Citus coordinator, sends the set-up to the workers';

CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.access_grant
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.retention
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.event_policy
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.topic_retention
	EXECUTE FUNCTION outbox._setup_changed();
CREATE TRIGGER share_setup AFTER INSERT OR UPDATE OR DELETE ON outbox.subscription
	EXECUTE FUNCTION outbox._setup_changed();

CREATE FUNCTION outbox._follow_cluster()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_follow_cluster';
COMMENT ON FUNCTION outbox._follow_cluster IS
	'internal: shares the set-up when Citus is installed or outbox updated, and applies it when it reaches a worker';

CREATE EVENT TRIGGER outbox_follow_cluster ON ddl_command_end
	WHEN TAG IN ('CREATE EXTENSION', 'ALTER EXTENSION', 'CREATE FUNCTION')
	EXECUTE FUNCTION outbox._follow_cluster();
ALTER EVENT TRIGGER outbox_follow_cluster ENABLE ALWAYS;
