# Nothing that a saga's function or a cast leaves in the session runs with the session's rights.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node('main', conf => 'outbox.maintenance_worker = off');

sql($node, <<'SQL');
CREATE EXTENSION plperl;
CREATE ROLE app;
CREATE SCHEMA app AUTHORIZATION app;
SET ROLE app;
CREATE TABLE app.seen (role name);
CREATE FUNCTION app.note() RETURNS boolean LANGUAGE sql AS 'INSERT INTO app.seen VALUES (current_user) RETURNING true';
CREATE FUNCTION app.noting() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM app.note(); RETURN NULL; END';
CREATE TABLE app.guarded (id int);
CREATE CONSTRAINT TRIGGER noting AFTER INSERT ON app.guarded INITIALLY DEFERRED
	FOR EACH ROW EXECUTE FUNCTION app.noting();
CREATE FUNCTION app.pin() RETURNS void LANGUAGE plperl AS $$ spi_query('SELECT app.note()'); return; $$;
CREATE FUNCTION app.open() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
	left_open refcursor := 'left_open';
BEGIN
	OPEN left_open FOR SELECT app.note();
END $$;

-- The step and the cast both run the statement in app.script.
CREATE TABLE app.script (statement varchar);
CREATE FUNCTION app.step(jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE replace((TABLE app.script), 'TEMP_SCHEMA', pg_my_temp_schema()::regnamespace::name);
	RETURN '1';
END $$;
CREATE TYPE app.colour AS ENUM ('red');
CREATE FUNCTION app.colour_json(app.colour) RETURNS json LANGUAGE sql AS 'SELECT app.step(NULL)::json';
CREATE CAST (app.colour AS json) WITH FUNCTION app.colour_json;
RESET ROLE;

CREATE TABLE painted (id serial PRIMARY KEY, colour app.colour);
SELECT outbox.capture('painted'), outbox.define_saga('run', '[{"name": "a", "action": {"function": "app.step"}}]');
SQL

# Each runs app.step() in a superuser's session, commits as a procedure does, and returns the SQLSTATE.
my %callers = (
	step => sub {
		my ($session) = @_;
		my $id = $session->query(q{SELECT outbox.start_saga('run', gen_random_uuid()::varchar, '{}')});

		$session->query('CALL outbox.maintain()');
		return sql($node, "SELECT error FROM outbox.saga_status('$id')") =~ /SQLSTATE (\w+)/ ? $1 : '00000';
	},
	cast => sub {
		my ($session) = @_;

		return $session->sqlstate(q{DO $$ BEGIN INSERT INTO public.painted (colour) VALUES ('red'); COMMIT; END $$});
	});

# Returns the SQLSTATE, and then whatever the statement left behind.
sub outcome
{
	my ($caller, $statement, $disabled) = @_;
	my $session = session($node);

	$session->query("TRUNCATE app.seen, app.script; INSERT INTO app.script VALUES (\$s\$$statement\$s\$)");
	$session->query("CREATE TEMP TABLE scratch (); DROP TABLE scratch; SET outbox.test_disable = '@{[ $disabled // '' ]}'");
	my $sqlstate = $callers{$caller}->($session);
	my $left     = $session->query(<<~'SQL');
		SELECT concat_ws(' ',
			(SELECT 'escalated' FROM app.seen WHERE role <> 'app' LIMIT 1),
			(SELECT 'cursor' FROM pg_cursors LIMIT 1),
			(SELECT 'statement' FROM pg_prepared_statements LIMIT 1),
			(SELECT 'type' FROM pg_type WHERE typnamespace = pg_my_temp_schema() LIMIT 1),
			(SELECT 'function' FROM pg_proc WHERE pronamespace = pg_my_temp_schema() LIMIT 1),
			(SELECT 'lock' FROM pg_locks WHERE locktype = 'advisory' AND objsubid <= 2 LIMIT 1),
			(SELECT 'channel' FROM pg_listening_channels() LIMIT 1),
			(SELECT 'setting' WHERE current_setting('search_path') = 'app'))
		SQL

	$session->quit;
	return join ' ', $sqlstate, $left || ();
}

my $deferred = 'SET CONSTRAINTS ALL DEFERRED; INSERT INTO app.guarded VALUES (1)';
my $function = 'CREATE FUNCTION pg_temp.later() RETURNS int LANGUAGE sql RETURN 1';
my @cases    = (
	[ '00000', 'a pinned cursor',        'SELECT app.pin()' ],
	[ '00000', 'an open cursor',         'SELECT app.open()' ],
	[ '00000', 'a setting',              'SET search_path = app' ],
	[ '00000', "a transaction's lock",   'SELECT pg_advisory_xact_lock(1)' ],
	[ '00000', 'a table that is gone',   'CREATE TABLE app.brief (); DROP TABLE app.brief' ],
	[ '42501', 'a held cursor',          'DECLARE held CURSOR WITH HOLD FOR SELECT app.note()' ],
	[ '42501', 'a deferred trigger',     $deferred ],
	[ '42501', 'a prepared statement',   'PREPARE later AS SELECT app.note()' ],
	[ '42501', 'a channel',              'LISTEN later' ],
	[ '42501', 'a role',                 'RESET ROLE' ],
	[ '42501', "a session's lock",       'SELECT pg_advisory_lock(1)' ],
	[ '42501', 'an unlock',              'SELECT pg_advisory_unlock_all()' ],
	[ '42501', 'a temporary table',      'CREATE TEMP TABLE painted ()' ],
	[ '42501', 'a temporary function',   $function ],
	[ '42501', 'a temporary domain',     'CREATE DOMAIN pg_temp.text AS varchar CHECK (app.note())' ],
	[ '42501', 'a domain in pg_temp_N',  'CREATE DOMAIN TEMP_SCHEMA.text AS varchar CHECK (app.note())' ],
	[ '42501', 'a temporary multirange', 'CREATE TYPE app.span AS RANGE (subtype = int, multirange_type_name = pg_temp.text)' ]);

for my $caller (sort keys %callers)
{
	is(outcome($caller, $_->[2]), $_->[0], "$caller: $_->[1] leaves nothing") for @cases;
	like(outcome($caller, 'SELECT app.pin()', 'run_as_cursors'), qr/escalated/, "$caller: a cursor would, if left open");
	like(outcome($caller, $deferred, 'run_as_restriction'), qr/escalated/, "$caller: a trigger would, if unrestricted");
	is(outcome($caller, $function, 'run_as_temporary'), '00000 function', "$caller: PostgreSQL alone lets a temporary object stay");
}

sql($node, q{UPDATE app.script SET statement = 'SELECT app.pin()'});
is( sql($node, <<~'SQL'), 'mine', "the writer's own cursor stays open");
	BEGIN;
	DECLARE mine CURSOR FOR SELECT 1;
	INSERT INTO painted (colour) VALUES ('red');
	SELECT name FROM pg_cursors;
	SQL
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/leaked/, 'and no cursor leads to a warning');

done_testing();
