CREATE PROCEDURE outbox.force_resolve(gid text, outcome text, reason text)
LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_force_resolve';
COMMENT ON PROCEDURE outbox.force_resolve IS 'ends a prepared transaction of this database and logs who did it';
