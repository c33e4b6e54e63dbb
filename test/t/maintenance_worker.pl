# The background worker: which databases it serves, and that it is never in the way.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'main',
	allows_streaming => 1,
	conf             => "shared_preload_libraries = outbox\nautovacuum = off\nrestart_after_crash = on");
my $launcher = q{FROM pg_stat_activity WHERE backend_type = 'outbox launcher'};

sub workers_in
{
	my ($db) = @_;

	return "FROM pg_stat_activity WHERE backend_type = 'outbox worker' AND query <> '' AND datname = '$db'";
}

sub is_maintained
{
	my ($server, $db, $name) = @_;

	return ok(poll_sql($server, q{SELECT ok FROM outbox.health WHERE name = 'maintenance_running'}, 't', db => $db),
		$name);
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

is_maintained($node, 'postgres', 'a worker follows CREATE EXTENSION');
ok( poll_sql(
		$node, q{SELECT n_tup_ins = 1 FROM pg_stat_all_tables WHERE relid = 'outbox.maintenance_heartbeat'::regclass}),
	'and reports what it wrote while it is still running');

sql($node, 'CREATE DATABASE shop');
sql($node, 'CREATE EXTENSION outbox', db => 'shop');
is_maintained($node, 'shop', 'a new database is found');

sql($node, 'DROP EXTENSION outbox', db => 'shop');
has_no_worker('shop', 'the worker leaves after DROP EXTENSION');
sql($node, 'CREATE EXTENSION outbox', db => 'shop');
is_maintained($node, 'shop', 'and comes back with the extension');
sql($node, 'BEGIN; DROP EXTENSION outbox; CREATE EXTENSION outbox; COMMIT', db => 'shop');
is_maintained($node, 'shop', 'also when it never saw the extension missing');

worker_pid('shop');
is(sqlstate($node, 'CREATE DATABASE copy TEMPLATE shop'), '00000', 'a database with a worker can be copied');
worker_pid('copy');
is(sqlstate($node, 'ALTER DATABASE copy RENAME TO renamed'), '00000', 'renamed');
worker_pid('renamed');
is(sqlstate($node, 'DROP DATABASE renamed'), '00000', 'and dropped');
unlike(slurp_file($node->logfile), qr/FATAL|WARNING|ERROR/, 'none of which troubles the log');

my $pid = worker_pid('shop');
sql($node, "SELECT pg_terminate_backend($pid)");
ok($pid = worker_pid('shop', $pid), 'a terminated worker is replaced');

sql($node, "SELECT pg_terminate_backend(pid) $launcher");
ok($pid = worker_pid('shop', $pid), 'so is a terminated launcher');
ok(poll_sql($node, 'SELECT count(*) ' . workers_in('shop'), '1'), 'which leaves no worker behind');

kill KILL => $pid;
ok(poll_sql($node, 'SELECT count(*) ' . workers_in('shop') . " AND pid <> $pid", '1'),
	'the workers come back after a crash');

sql($node, 'ALTER DATABASE shop SET outbox.maintenance_worker = off; SELECT pg_reload_conf()');
has_no_worker('shop', 'a database can be left out');

# A step that takes long, here the heartbeat, is cut short for DROP DATABASE.
sql($node, <<'SQL', db => 'shop');
CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(1000); RETURN NEW; END $$;
UPDATE outbox.maintenance_heartbeat SET at = at - interval '1 hour';
CREATE TRIGGER linger BEFORE INSERT ON outbox.maintenance_heartbeat FOR EACH ROW EXECUTE FUNCTION linger();
ALTER DATABASE shop RESET outbox.maintenance_worker;
SELECT pg_reload_conf();
SQL
poll_sql($node, 'SELECT wait_event ' . workers_in('shop'), 'PgSleep');
is(sqlstate($node, 'DROP DATABASE shop'), '00000', 'a busy worker does not block DROP DATABASE');

my $standby = start_standby($node, 'standby');
is(sql($standby, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'outbox%'}),
	'0', 'a standby has no worker');
is(sqlstate($standby, 'SELECT * FROM outbox.health'), '00000', 'but shows its health');
fails_with($standby, 'CALL outbox.maintain()', '25006', 'and refuses maintain');
$standby->promote;
ok(poll_sql($standby, 'SELECT count(*) ' . workers_in('postgres'), '1'), 'a promoted standby starts one');
$standby->stop;

# With the launcher, max_worker_processes leaves room for one worker; outbox.max_workers would allow more.
my @tenants = map { "tenant$_" } 1 .. 3;
sql($node, "CREATE DATABASE $_") for @tenants;
$node->append_conf('postgresql.conf', "max_worker_processes = 2\nmax_logical_replication_workers = 0");
$node->restart;
sql($node, 'CREATE EXTENSION outbox', db => $_) for @tenants;
is_maintained($node, $_, "$_ gets a turn when processes run short") for @tenants;

$node->append_conf('postgresql.conf', "max_worker_processes = 8\noutbox.max_workers = 2");
$node->restart;
sql($node, q{UPDATE outbox.maintenance_heartbeat SET at = at - interval '1 hour'}, db => $_) for @tenants;
is_maintained($node, $_, "$_ gets a turn within outbox.max_workers") for @tenants;
cmp_ok(sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'outbox worker'}),
	'<=', 2, 'which is kept to');

done_testing();
