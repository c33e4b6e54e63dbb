CREATE FUNCTION outbox._after_ddl()
RETURNS event_trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_after_ddl';
COMMENT ON FUNCTION outbox._after_ddl IS
	'internal: lets only an admin attach our trigger functions, and follows renamed columns in their arguments';

-- CREATE SCHEMA may hold a CREATE TRIGGER, and each of the ALTER commands can rename a table's column.
CREATE EVENT TRIGGER outbox_after_ddl ON ddl_command_end
	WHEN TAG IN ('CREATE TRIGGER', 'CREATE SCHEMA',
				 'ALTER TABLE', 'ALTER TYPE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE')
	EXECUTE FUNCTION outbox._after_ddl();
ALTER EVENT TRIGGER outbox_after_ddl ENABLE ALWAYS;
