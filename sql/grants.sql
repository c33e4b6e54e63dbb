CREATE ROLE regress_app;
CREATE ROLE regress_team;
CREATE ROLE "regress Odd ""Name""";

-- Whether a role may use a scope.
CREATE FUNCTION may(who name, scope text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('role', who, true);
	PERFORM outbox.lookup(scope, 'k');
	RESET ROLE;
	RETURN true;
EXCEPTION WHEN insufficient_privilege THEN
	RETURN false;
END
$$;
CREATE VIEW scopes AS
SELECT unnest('{pay, pay.card, payroll, Pay, a.eu.b, pa%, outbox.import}'::text[]) AS scope;

-- Bad input changes nothing.
SELECT outbox.grant_access(NULL, 'claim');
SELECT outbox.grant_access('regress_app', NULL);
SELECT outbox.grant_access('regress_app', 'claim', NULL);
SELECT outbox.grant_access('', 'claim');
SELECT outbox.grant_access('regress_app', 'claim', '');
SELECT outbox.grant_access('regress_app', 'claim', repeat('x', 256));
SELECT outbox.grant_access('regress_app', 'write');
SELECT outbox.grant_access('regress_app', 'admin', 'pay');
SELECT outbox.grant_access('regress_app', 'monitor', 'pay');
SELECT outbox.grant_access('regress_app', 'coordinate', 'pay');
SELECT outbox.grant_access('regress_nobody', 'claim');
SELECT outbox.grant_access('public', 'claim');
SELECT outbox.revoke_access('regress_nobody', 'claim');
SELECT outbox.revoke_access('regress_app', 'write');
BEGIN READ ONLY;
SELECT outbox.grant_access('regress_app', 'claim');
ROLLBACK;
SELECT * FROM outbox.grants;

-- The error says what is missing.
SET ROLE regress_app;
SELECT outbox.lookup('pay', 'k');
SELECT outbox.grant_access('regress_app', 'admin');
RESET ROLE;

-- Granting twice is granting once, and a capability is read in any letter case.
SELECT outbox.grant_access('regress_app', 'claim', 'pay'), outbox.grant_access('regress_app', 'CLAIM', 'pay');
SELECT * FROM outbox.grants;
SELECT scope FROM scopes WHERE may('regress_app', scope);

-- Only "*" is special in a pattern, and it does not reach the extension's own names.
SELECT outbox.grant_access('regress_app', 'claim', names) FROM unnest('{pay.*, *.eu.*, pa%}'::text[]) AS names;
SELECT scope FROM scopes WHERE may('regress_app', scope);
SELECT outbox.grant_access('regress_team', 'claim');
SELECT scope FROM scopes WHERE NOT may('regress_team', scope);

-- Revoking takes back the one grant that it names.
SELECT outbox.revoke_access('regress_app', 'claim', 'pay'), outbox.revoke_access('regress_app', 'claim', 'never.given'),
	outbox.revoke_access('regress_app', 'claim', '*');
SELECT scope FROM scopes WHERE may('regress_app', scope);

-- A name that a wider grant covers cannot be revoked alone.  Without names, every grant of the capability goes.
BEGIN;
SAVEPOINT s;
SELECT outbox.revoke_access('regress_app', 'claim', 'pay.refunds');
ROLLBACK TO s;
SELECT outbox.revoke_access('regress_app', 'claim');
SELECT count(*) AS left_over FROM outbox.grants WHERE grantee = 'regress_app' AND capability = 'claim';
ROLLBACK;

-- Grants follow transactions and savepoints.
BEGIN;
SELECT outbox.grant_access('regress_app', 'claim', 'payroll');
SELECT may('regress_app', 'payroll') AS granted;
SAVEPOINT s;
SELECT outbox.revoke_access('regress_app', 'claim', 'payroll');
SELECT may('regress_app', 'payroll') AS revoked;
ROLLBACK TO s;
SELECT may('regress_app', 'payroll') AS revoke_undone;
ROLLBACK;
SELECT may('regress_app', 'payroll') AS grant_undone;

-- A member has a role's grants if it inherits, and for as long as it is a member.
GRANT regress_team TO regress_app;
SELECT may('regress_app', 'payroll') AS member;
REVOKE regress_team FROM regress_app;
SELECT may('regress_app', 'payroll') AS former_member;
ALTER ROLE regress_app NOINHERIT;
GRANT regress_team TO regress_app;
SELECT may('regress_app', 'payroll') AS not_inheriting;

-- A superuser needs no grant, for as long as it is one.
ALTER ROLE regress_app SUPERUSER;
SELECT may('regress_app', 'payroll') AS superuser;
ALTER ROLE regress_app NOSUPERUSER;
SELECT may('regress_app', 'payroll') AS former_superuser;

-- An admin has every capability, and gives grants.
SELECT outbox.grant_access('regress Odd "Name"', 'admin');
SET ROLE "regress Odd ""Name""";
SELECT count(*) FROM outbox.lookup('outbox.import', 'k');
SELECT outbox.revoke_access('regress_app', 'claim', names) FROM outbox.grants WHERE grantee = 'regress_app';
SELECT outbox.revoke_access(current_user, 'admin');
SELECT outbox.grant_access(current_user, 'admin');
RESET ROLE;

-- Grants follow a rename, and a new role of the old name gets none of them.
ALTER ROLE regress_team RENAME TO regress_crew;
CREATE ROLE regress_team;
SELECT may('regress_crew', 'pay') AS renamed, may('regress_team', 'pay') AS namesake;
SELECT * FROM outbox.grants;

-- Nor does one that takes a dropped role's name.  The next change clears the row away.
DROP ROLE regress_crew;
CREATE ROLE regress_crew;
SELECT may('regress_crew', 'pay') AS namesake;
SELECT * FROM outbox.grants;
SELECT outbox.revoke_access('regress_app', 'claim');
SELECT count(*) FROM outbox.access_grant;

DROP ROLE regress_app, regress_team, regress_crew, "regress Odd ""Name""";

-- Not even a superuser can write through a view.
SELECT relname FROM pg_class WHERE relnamespace = 'outbox'::regnamespace AND relkind = 'v' AND pg_relation_is_updatable(oid, true) <> 0;
