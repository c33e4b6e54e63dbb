-- Capabilities.  Functions and views whose names begin with "_" are not part of the interface.

CREATE FUNCTION outbox.grant_access(grantee name, capability text, names text DEFAULT '*')
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_grant_access';
COMMENT ON FUNCTION outbox.grant_access IS 'gives a role a capability on the names that match a pattern';

CREATE FUNCTION outbox.revoke_access(grantee name, capability text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access';
COMMENT ON FUNCTION outbox.revoke_access(name, text) IS 'takes back all of a role''s grants of a capability';

CREATE FUNCTION outbox.revoke_access(grantee name, capability text, names text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_revoke_access';
COMMENT ON FUNCTION outbox.revoke_access(name, text, text) IS 'takes back what grant_access gave with the same arguments';

CREATE FUNCTION outbox._invalidate_cache()
RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_invalidate_cache';
COMMENT ON FUNCTION outbox._invalidate_cache IS 'internal: makes every backend read again a table that it caches';
REVOKE ALL ON FUNCTION outbox._invalidate_cache FROM PUBLIC;

-- A row trigger that always fires also sees a restore and logical replication.
CREATE TRIGGER grants_changed AFTER INSERT OR UPDATE OR DELETE ON outbox.access_grant
	FOR EACH ROW EXECUTE FUNCTION outbox._invalidate_cache();
CREATE TRIGGER grants_truncated AFTER TRUNCATE ON outbox.access_grant
	EXECUTE FUNCTION outbox._invalidate_cache();
ALTER TABLE outbox.access_grant ENABLE ALWAYS TRIGGER grants_changed, ENABLE ALWAYS TRIGGER grants_truncated;

-- A public view is security_barrier, is granted to PUBLIC, and has "WHERE outbox._require_monitor()",
-- which runs once and before any row is read.  It shows a payload, params or result as
-- "CASE WHEN (SELECT outbox._sees_payloads()) THEN ... END".

CREATE FUNCTION outbox._require_monitor()
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_require_monitor';
COMMENT ON FUNCTION outbox._require_monitor IS 'internal: true, or an error for a role that may not read the views';

CREATE FUNCTION outbox._sees_payloads()
RETURNS boolean STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'outbox_sees_payloads';
COMMENT ON FUNCTION outbox._sees_payloads IS 'internal: whether the views show payloads to this role';
