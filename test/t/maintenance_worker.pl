# The background worker, with no preloading: it starts itself, is woken by commits, and is never in the way.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'main',
	extension        => 0,
	allows_streaming => 1,
	conf             => "outbox.maintenance_worker = on\nautovacuum = off\nrestart_after_crash = on");
my $launcher = q{FROM pg_stat_activity WHERE backend_type = 'outbox launcher'};

# An hour's timeout keeps a worker from leaving.
my $SETUP = <<'SQL';
CREATE EXTENSION outbox;
SELECT outbox.define_saga('remote', '[{"name": "a", "action": {"topic": "remote"}, "timeout": "1h"}]');
SELECT outbox.start_saga('remote', 'waits', '{}');
CREATE TABLE done (key text);
CREATE FUNCTION work(command jsonb) RETURNS jsonb LANGUAGE sql AS $$
	SELECT pg_sleep(coalesce((command #>> '{input,sleep}')::int, 0));
	INSERT INTO done VALUES (command #>> '{input,key}') RETURNING 'null'::jsonb $$;
SELECT outbox.define_saga('local', '[{"name": "a", "action": {"function": "work"}, "timeout": "1h"}]');
SQL

sub workers_in
{
	my ($db, $type) = @_;

	$type //= 'outbox worker';
	return "FROM pg_stat_activity WHERE backend_type = '$type' AND query <> '' AND datname = '$db'";
}

sub worker_pid
{
	my ($db, $other_than) = @_;

	return poll_until("a worker in $db",
		sub { sql($node, 'SELECT pid ' . workers_in($db) . ' AND pid <> ' . ($other_than // 0)) });
}

sub has_no_worker
{
	my ($db, $name) = @_;

	return ok(poll_sql($node, 'SELECT count(*) ' . workers_in($db), '0'), $name);
}

sub start_local
{
	my ($key, $sleep) = @_;

	$sleep //= 0;
	return qq{SELECT outbox.start_saga('local', '$key', '{"key": "$key", "sleep": $sleep}')};
}

# It reads none of the extension's views, since any call could start the worker.
sub is_done
{
	my ($server, $db, $key, $name) = @_;

	return ok(poll_sql($server, "SELECT count(*) FROM done WHERE key = '$key'", '1', db => $db), $name);
}

sub runs_a_saga
{
	my ($db, $name) = @_;
	my $key = 'k' . Test::More->builder->current_test;

	sql($node, start_local($key), db => $db);
	return is_done($node, $db, $key, $name);
}

# The worker of this database has nothing to do, and leaves while the other tests run.
sql($node, 'CREATE DATABASE unused');
sql($node, 'CREATE EXTENSION outbox', db => 'unused');
ok(poll_sql($node, 'SELECT count(*) FROM outbox.maintenance_heartbeat', '1', db => 'unused'),
	'a worker follows CREATE EXTENSION');
sql($node, q{SELECT outbox.enlist(id, 'a'), outbox.decide(id, 'abort') FROM outbox.begin_global('2pc') id}, db => 'unused');

# The worker of this one stays, and only waits.
sql($node, 'CREATE DATABASE idle');
sql($node, $SETUP, db => 'idle');
my $idle_count = q{SELECT xact_commit + xact_rollback, extract(epoch FROM now()) FROM pg_stat_database WHERE datname = 'idle'};

sql($node, 'CREATE ROLE owner LOGIN CREATEDB; CREATE DATABASE shop OWNER owner');
sql($node, $SETUP, db => 'shop');
runs_a_saga('shop', 'a saga moves with no set-up');
ok(poll_sql($node, q{SELECT n_tup_ins = 1 FROM pg_stat_all_tables WHERE relname = 'maintenance_heartbeat'}, 't', db => 'shop'),
	'the worker reports what it wrote while it is still running');

subtest 'a slow function' => sub {
	sql($node, start_local('slow', 1000), db => 'shop');
	ok(poll_sql($node, 'SELECT wait_event ' . workers_in('shop', 'outbox step worker'), 'PgSleep'), 'runs in a step worker');
	sql($node, <<~'SQL', db => 'shop');
		SELECT outbox.begin_global('2pc', '1ms');
		SELECT outbox.reply(payload) FROM outbox.events WHERE topic = 'remote';
		SQL
	ok(poll_sql($node, q{SELECT state FROM outbox.sagas WHERE key = 'waits'}, 'completed', db => 'shop'), 'delays no reply');
	ok(poll_sql($node, 'SELECT decision FROM outbox.global_transaction', 'abort', db => 'shop'), 'and no timeout');

	runs_a_saga('shop', 'nor the function of another saga');

	sql($node, <<~'SQL', db => 'shop');
		SELECT outbox.define_saga('other', '[{"name": "a", "action": {"function": "work"}}]');
		SELECT outbox.start_saga('local', 'slow ' || i, '{"sleep": 1000}') FROM generate_series(1, 10) i;
		SELECT outbox.start_saga('other', 'other', '{"key": "other"}');
		SQL
	is_done($node, 'shop', 'other', 'many slow sagas of one name leave a process for the other names');

	is(sqlstate($node, 'ALTER DATABASE shop RENAME TO busy'), '00000', 'they do not block a rename');
	poll_sql($node, 'SELECT count(*) > 1 ' . workers_in('busy', 'outbox step worker'));
	is(sqlstate($node, 'DROP DATABASE busy WITH (FORCE)', user => 'owner'), '00000', "nor an owner's DROP with FORCE");
};

sql($node, 'CREATE DATABASE shop OWNER owner');
sql($node, $SETUP, db => 'shop');
my @idle_from  = split /\|/, sql($node, $idle_count);
my $log_offset = -s $node->logfile;
sql($node, <<'SQL', db => 'shop');
SELECT outbox.define_saga('later', '[{"name": "nap", "sleep": "2s"}, {"name": "a", "action": {"function": "work"}}]');
SELECT outbox.start_saga('later', 'later', '{"key": "later"}');
SQL
worker_pid('shop');
is(sqlstate($node, 'CREATE DATABASE copy TEMPLATE shop'), '00000', 'a database with a worker can be copied');
is_done($node, 'shop', 'later', 'and its worker comes back unasked when work is due');
runs_a_saga('copy', 'the copy gets its own');
is(sqlstate($node, 'ALTER DATABASE copy RENAME TO renamed'), '00000', 'it can be renamed');
worker_pid('renamed');
sql($node, 'DROP EXTENSION outbox', db => 'renamed');
has_no_worker('renamed', 'the worker leaves after DROP EXTENSION');
sql($node, "DROP TABLE done; DROP FUNCTION work; $SETUP", db => 'renamed');
runs_a_saga('renamed', 'and comes back with the extension');
is(sqlstate($node, 'DROP DATABASE renamed'), '00000', 'the database can be dropped');
unlike(slurp_file($node->logfile, $log_offset), qr/FATAL|WARNING|ERROR/, 'none of which troubles the log');

sql($node, <<'SQL', db => 'shop');
SELECT outbox.define_saga('soon', '[{"name": "nap", "sleep": "1ms"}, {"name": "a", "action": {"function": "work"}}]');
BEGIN;
SELECT outbox.start_saga('soon', 'prepared', '{"key": "prepared"}');
PREPARE TRANSACTION 'late';
SQL
runs_a_saga('shop', 'a prepared transaction holds no other saga up');
sql($node, q{COMMIT PREPARED 'late'}, db => 'shop');
is_done($node, 'shop', 'prepared', 'and its own timer fires after COMMIT PREPARED');

{
	runs_a_saga('shop', 'a step worker is waiting');
	my $worker = worker_pid('shop');

	kill STOP => $worker;
	sql($node, 'BEGIN; ' . start_local('unwatched') . q{; PREPARE TRANSACTION 'brief'}, db => 'shop');
	sql($node, q{COMMIT PREPARED 'brief'}, db => 'shop');
	is_done($node, 'shop', 'unwatched', 'and notices COMMIT PREPARED though the main worker never saw the transaction');
	kill CONT => $worker;
}

sql($node, 'SELECT outbox.set_testing(true)', db => 'shop');
has_no_worker('shop', 'the worker leaves a database that is marked for tests');
sql($node, start_local('marked') . '; SELECT outbox.set_testing(false)', db => 'shop');
is_done($node, 'shop', 'marked', 'and returns when the mark goes');

has_no_worker('unused', 'a worker leaves when nothing is pending, though a finished transaction is retained');

# The purges come together, so a short time may hold more than its share.
my @idle_to = split /\|/, sql($node, $idle_count);
cmp_ok($idle_to[0] - $idle_from[0], '<', 2 * ($idle_to[1] - $idle_from[1]) + 20, 'an idle one commits under twice a second');
sql($node, 'DROP DATABASE idle');

my $pid = worker_pid('shop');
sql($node, "SELECT pg_terminate_backend($pid)");
ok($pid = worker_pid('shop', $pid), 'a terminated worker is replaced');

sql($node, "SELECT pg_terminate_backend(pid) $launcher");
ok($pid = worker_pid('shop', $pid), 'so is a terminated launcher');
ok(poll_sql($node, 'SELECT count(*) ' . workers_in('shop'), '1'), 'which leaves no worker behind');

kill KILL => $pid;
ok(poll_sql($node, 'SELECT count(*) ' . workers_in('shop') . " AND pid <> $pid", '1'),
	'the workers come back after a crash');

my $unattended = 'SET outbox.maintenance_worker = off; ';
$node->restart;
sql($node, $unattended . start_local('restarted'), db => 'shop');
is(sql($node, "SELECT count(*) $launcher"), '0', 'with the worker off, a call starts nothing');
sql($node, 'SELECT * FROM outbox.sagas', db => 'shop');
is_done($node, 'shop', 'restarted', 'after a restart any call starts the worker');

sql($node, 'ALTER DATABASE shop SET outbox.maintenance_worker = off; SELECT pg_reload_conf()');
ok(poll_sql($node, "SELECT count(*) $launcher", '0'), 'a database can be left out, and then the launcher ends too');
sql($node, start_local('promoted'), db => 'shop');
sql($node, 'ALTER DATABASE shop RESET ALL');

my $standby = start_standby($node, 'standby', conf => 'shared_preload_libraries = outbox');
is(sqlstate($standby, 'SELECT * FROM outbox.health', db => 'shop'), '00000', 'a standby shows its health');
is(sql($standby, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'outbox%'}), '0', 'has no worker');
fails_with($standby, 'CALL outbox.maintain()', '25006', 'and refuses maintain', db => 'shop');
$standby->promote;
is_done($standby, 'shop', 'promoted', 'with preloading, a promoted standby needs no call');
$standby->stop;

my $shortage = q{SELECT NOT ok AND detail LIKE '%max_worker_processes%' FROM outbox.health WHERE name = 'maintenance_worker'};
for my $processes (0, 1)
{
	$node->append_conf('postgresql.conf', "max_worker_processes = $processes\nmax_logical_replication_workers = 0");
	$node->restart;
	is(sqlstate($node, start_local("short $processes"), db => 'shop'), '00000', "with $processes processes a call succeeds");
	ok(poll_sql($node, $shortage, 't', db => 'shop'), 'and health says what is missing');
}

# With the launcher, that leaves room for one worker and no step worker.
my @tenants = map { "tenant$_" } 1 .. 3;
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->restart;
sql($node, "CREATE DATABASE $_ TEMPLATE shop") for @tenants;
runs_a_saga($_, "$_ is served when processes run short") for @tenants;
is(sql($node, $shortage, db => 'tenant1'), 'f', 'and health is content');

$node->append_conf('postgresql.conf', "max_worker_processes = 8\noutbox.max_workers = 2");
$node->restart;
runs_a_saga($_, "$_ is served within outbox.max_workers") for @tenants;
cmp_ok(sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'outbox worker'}),
	'<=', 2, 'which is kept to');

# Whichever of the two workers the launcher asks first, it has to ask the other in one of these cases.
$node->append_conf('postgresql.conf', 'max_worker_processes = 12');
for my $stalled (@tenants[ 0, 1 ])
{
	$node->restart;
	runs_a_saga($_, "$_ has a worker") for @tenants[ 0, 1 ];
	sql($node, start_local('stalls', 1000), db => $stalled);
	poll_sql($node, 'SELECT count(*) ' . workers_in($stalled, 'outbox step worker') . " AND wait_event = 'PgSleep'", '1');
	runs_a_saga('tenant3', "a slow function in $stalled keeps no other database waiting");
	$node->restart;
	sql($node, $unattended . q{SELECT outbox.cancel_saga(id, 'enough') FROM outbox.sagas WHERE key = 'stalls'}, db => $stalled);
}

done_testing();
