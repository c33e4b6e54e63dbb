# Maintenance calls a step's function once, whatever stops, blocks or races it.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();

sql($node, <<'SQL');
CREATE ROLE shop;
GRANT CREATE ON SCHEMA public TO shop;
SET ROLE shop;
CREATE TABLE effect (key text, step text, role text DEFAULT current_user);
CREATE TABLE guarded (id int);

-- The input is a statement for the first step to run.
CREATE FUNCTION work(command jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO effect VALUES (command ->> 'key', command ->> 'step');
	IF command ->> 'step' = 'a' THEN
		EXECUTE command ->> 'input';
	END IF;
	RETURN NULL;
END $$;
RESET ROLE;
SELECT outbox.define_saga('pair', '[{"name": "a", "action": {"function": "work"}}, {"name": "b", "action": {"function": "work"}}]'),
	outbox.define_saga('once', '[{"name": "a", "action": {"function": "work"}, "attempts": 1}]'),
	outbox.define_saga('hasty', '[{"name": "a", "action": {"function": "work"}, "attempts": 1, "timeout": "1ms"}]'),
	outbox.define_saga('remote', '[{"name": "x", "action": {"topic": "x"}, "timeout": "1h"}, {"name": "b", "action": {"function": "work"}}]');
SQL

sub start
{
	my ($name, $key, $statement) = @_;

	$statement //= 'SELECT 1';
	return sql($node, "SELECT outbox.start_saga('$name', '$key', to_jsonb('$statement'::text))");
}

# The saga's state, and the steps whose work has committed.
sub outcome
{
	my ($key, %options) = @_;

	return sql($node,
		"SELECT concat_ws(' ', state, (SELECT string_agg(step, ' ' ORDER BY step) FROM effect WHERE key = '$key')) "
		  . "FROM outbox.sagas WHERE key = '$key'", %options);
}

sub maintain_until_over
{
	my ($key) = @_;

	poll_until("the end of $key", sub { sql($node, 'CALL outbox.maintain()'); outcome($key) !~ /^running/ });
	return outcome($key);
}

# Returns a session whose maintenance is held at the point, and the session that holds it.
sub held_at
{
	my ($point, $disabled) = @_;
	my ($held,  $holder)   = (session($node), session($node));

	$disabled //= '';
	$holder->query("SELECT pg_advisory_lock(hashtext('$point'))");
	$held->query("SET outbox.test_block = '$point'; SET outbox.test_disable = '$disabled'");
	$held->start('CALL outbox.maintain()');
	$held->wait_until_blocked($node);
	return ($held, $holder);
}

sub overtaken
{
	my ($key, $disabled) = @_;

	start('once', $key);
	my ($slow, $holder) = held_at('saga_found_due', $disabled);
	sql($node, 'CALL outbox.maintain()');
	$holder->query('SELECT pg_advisory_unlock_all()');
	$slow->finish;
	return outcome($key);
}
is(overtaken('overtaken'), 'completed a', 'a maintainer that was overtaken does not call the function again');

{
	my ($holder, $victim) = (session($node), session($node));

	start('pair', 'crashed', 'SELECT set_config(\'\'lock_timeout\'\', \'\'0\'\', true); SELECT pg_advisory_xact_lock(1)');
	$holder->query('SELECT pg_advisory_lock(1)');
	$victim->start('CALL outbox.maintain()');
	$victim->wait_until_blocked($node);
	sql($node, 'CALL outbox.maintain()');
	is(outcome('crashed'), 'running', 'a second maintainer passes over a step that is running');
	sql($node, 'CHECKPOINT');
	crash_and_restart($node);
	$_->quit for $holder, $victim;
	is(maintain_until_over('crashed'), 'completed a b', 'after a crash inside a function, each step has worked once');
}

{
	my $holder = session($node);

	$holder->query('BEGIN; LOCK guarded');
	start('once', 'blocked', 'TABLE guarded');
	start('pair', 'behind');
	start('hasty', 'impatient', 'TABLE guarded');
	is(maintain_until_over('behind'),    'completed a b', 'a function that waits for a lock lets other sagas by');
	is(maintain_until_over('impatient'), 'compensated',   'it fails once its timeout is over');
	$holder->query('COMMIT');
	is(maintain_until_over('blocked'), 'completed a', 'and until then the waiting costs no attempt');
}

{
	my $maintainer = session($node);
	my $sleeping   = "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = " . $maintainer->pid;
	my $id         = start('pair', 'cancelled', 'SELECT pg_sleep(1000) WHERE pg_backend_pid() = ' . $maintainer->pid);

	$maintainer->start('CALL outbox.maintain()');
	poll_sql($node, $sleeping);
	sql($node, 'SELECT pg_cancel_backend(' . $maintainer->pid . ')');
	is($maintainer->finish_sqlstate,     '57014',         'a cancel inside a function ends maintenance');
	is(maintain_until_over('cancelled'), 'completed a b', 'and the step is tried again');

	$id = start('hasty', 'endless', 'SELECT pg_sleep(1000)');
	is($maintainer->sqlstate('CALL outbox.maintain()'), '00000', 'a function that does not end is stopped');
	like(sql($node, "SELECT state, error FROM outbox.saga_status('$id')"), qr/^compensated\|.*ran past/, 'and its saga says so');
}

{
	my $holder = session($node);
	my $held   = start('remote', 'held reply');

	start('remote', 'free reply');
	$holder->query("BEGIN; SELECT outbox.cancel_saga('$held', 'second thoughts')");
	sql($node, "SELECT outbox.reply(payload) FROM outbox.events WHERE topic = 'x' AND payload ->> 'key' LIKE '% reply'");
	is(maintain_until_over('free reply'), 'completed b', 'a reply to a saga that is being changed holds up no other');
	$holder->query('ROLLBACK');
	is(maintain_until_over('held reply'), 'completed b', 'and is applied afterwards');
}

# Three maintainers, and every third saga cancelled meanwhile.
{
	my @maintainers = map { session($node) } 1 .. 3;
	my $ours        = q{key LIKE 'many %'};

	sql($node, q{SELECT count(outbox.start_saga('pair', 'many ' || i, '"SELECT 1"')) FROM generate_series(1, 600) i});
	$_->start(q{SET outbox.test_stall = 'saga_found_due, saga_function_returned'; CALL outbox.maintain()}) for @maintainers;
	sql($node, <<~"SQL");
		DO \$\$
		DECLARE
			saga uuid;
		BEGIN
			FOR saga IN SELECT id FROM outbox.sagas WHERE $ours AND substr(key, 6)::int % 3 = 0 ORDER BY id LOOP
				BEGIN
					PERFORM outbox.cancel_saga(saga, 'race');
				EXCEPTION WHEN SQLSTATE 'OB006' THEN
				END;
				COMMIT;
			END LOOP;
		END \$\$
		SQL
	$_->finish for @maintainers;
	sql($node, 'CALL outbox.maintain()');
	is(sql($node, "SELECT count(*) FROM outbox.sagas WHERE $ours AND state IN ('completed', 'compensated')"), 600, 'racing maintainers end every saga');
	is( sql($node, "SELECT key, step FROM effect WHERE $ours ORDER BY 1, 2"),
		sql($node, "SELECT key, t.name FROM outbox.sagas JOIN outbox.saga_steps t ON saga_id = id WHERE $ours AND t.state = 'done' ORDER BY key COLLATE \"default\", 2"),
		'with one effect for each step that is done, and no other');
}

{
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

	start('pair',   'dumped');
	start('remote', 'waiting');
	$node->command_ok([ 'pg_dump', '--file', $dump, 'postgres' ], 'sagas under way are dumped');
	sql($node, 'CREATE DATABASE restored');
	sql($node, slurp_file($dump), db => 'restored');
	sql($node, q{SELECT outbox.saga_reply(payload ->> 'command_id', true) FROM outbox.events; CALL outbox.maintain()}, db => 'restored');
	is(outcome('dumped',  db => 'restored'), 'completed a b', 'and go on after a restore');
	is(outcome('waiting', db => 'restored'), 'completed b',   'where an earlier command can still be answered');
}

$node->append_conf('postgresql.conf', "shared_preload_libraries = 'outbox'\noutbox.maintenance_worker = on");
$node->restart;
start('pair', 'unattended');
poll_until('the worker', sub { outcome('unattended') !~ /^running/ });
is(outcome('unattended'), 'completed a b', 'the background worker runs sagas');
sql($node, <<'SQL');
BEGIN;
SELECT outbox.start_saga('pair', 'belated', '"SELECT 1"');
UPDATE outbox.saga_timer SET due_at = due_at - interval '1 hour' WHERE command_id IS NULL;
COMMIT;
SQL
poll_until('the worker', sub { outcome('belated') !~ /^running/ });
is(outcome('belated'), 'completed a b', 'also one that commits long after it was started');
is(sql($node, q{SELECT DISTINCT role FROM effect}), 'shop', 'every function ran as its owner');

done_testing();
