CREATE VIEW outbox.grants WITH (security_barrier) AS
SELECT r.rolname AS grantee, g.capability, g.names
FROM outbox.access_grant g JOIN pg_catalog.pg_roles r ON r.oid = g.grantee::oid
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.grants IS 'a row for each capability that a role was given';

CREATE VIEW outbox.interventions WITH (security_barrier) AS
SELECT at, role, action, target, reason, detail
FROM (TABLE outbox.intervention) read_only
WHERE outbox._require_monitor();
COMMENT ON VIEW outbox.interventions IS 'a row for each operator command';

-- The views are for reading.  PUBLIC gets nothing but SELECT, and a view of one table selects from a
-- subquery, or a superuser's DELETE would go through to the table.
GRANT SELECT ON outbox.grants, outbox.interventions TO PUBLIC;
