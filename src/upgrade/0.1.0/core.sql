-- An event trigger cannot be replaced.
DROP EVENT TRIGGER outbox_after_ddl;

-- It has a row in a database that is marked for tests.  A dump does not take the mark along.
CREATE TABLE outbox.testing_mark (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);
SELECT pg_catalog.pg_extension_config_dump('outbox.testing_mark', 'WHERE false');

DROP FUNCTION outbox.revoke_access(name, text, text);
