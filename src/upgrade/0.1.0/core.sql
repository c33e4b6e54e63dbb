-- An event trigger cannot be replaced.
DROP EVENT TRIGGER outbox_after_ddl;
