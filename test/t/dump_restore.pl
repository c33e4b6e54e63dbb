# A dump carries everything, and work goes on where it stopped.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Process;
use OutboxTest::Scenario qw(create_roles leave_work_unfinished work_carries_on);
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $source  = start_node('source');

# Its roles get other OIDs, and its worker must leave a half-restored database alone.
my $target = start_node('target', extension => 0, conf => 'shared_preload_libraries = outbox');
sql($target, 'CREATE ROLE another');
create_roles($_) for $source, $target;
sql($source, q{CREATE ROLE dropped; SELECT outbox.grant_access('dropped', 'monitor')});
leave_work_unfinished($source);
sql($source, 'DROP ROLE dropped');

sub run_or_die
{
	my (@command) = @_;

	run_log(\@command) or die "@command failed\n";
	return;
}

# Each copies a database of the source into a new one of the target.
my %copy = (
	plain => sub {
		my ($from, $to, $dump) = @_;

		run_or_die('pg_dump', '-f', $dump, $from);
		run_or_die(qw(psql -Xq -v ON_ERROR_STOP=1 -f), $dump, $to);
	},
	parallel => sub {
		my ($from, $to, $dump) = @_;

		run_or_die(qw(pg_dump -Fd -j3 -f),                $dump, $from);
		run_or_die(qw(pg_restore --exit-on-error -j3 -d), $to,   $dump);
	},
	data_only => sub {
		my ($from, $to, $dump) = @_;

		run_or_die(qw(pg_dump -Fc -f), $dump, $from);
		run_or_die(qw(pg_restore --exit-on-error -d), $to, @$_, $dump) for ['--schema-only'], [qw(--data-only --disable-triggers)];
	});

sub copy_database
{
	my ($way, $from, $to, $maintained) = @_;

	sql($target, "CREATE DATABASE $to; ALTER DATABASE $to SET outbox.maintenance_worker = " . ($maintained ? 'on' : 'off'));
	$copy{$way}->($source->connstr($from), $target->connstr($to), "$scratch/$to");
	return;
}

is(sql($source, <<'SQL'), '', 'every table and sequence is marked for dumping');
SELECT relname FROM pg_class c, pg_extension
WHERE extname = 'outbox' AND relnamespace = extnamespace AND relkind IN ('r', 'p', 'S') AND c.oid <> ALL (extconfig)
SQL

# What a dump is meant to take of each table and sequence.
my $contents = sql($source, <<'SQL');
SELECT format('SELECT %L, %s FROM %s t %s;', relation,
	CASE relkind WHEN 'S' THEN 'last_value' ELSE 'array_agg(t::text ORDER BY t::text)' END, relation::regclass, condition)
FROM pg_extension, unnest(extconfig::regclass[], extcondition) AS marked (relation, condition), pg_class c
WHERE extname = 'outbox' AND c.oid = relation
SQL

for my $way (sort keys %copy)
{
	copy_database($way, 'postgres', $way);
	is(sql($target, $contents, db => $way), sql($source, $contents), "$way: the rows and sequences are the same");
	work_carries_on($target, "$way: work carries on", db => $way);
}

sql($target, 'CREATE DATABASE careless');
run_or_die('pg_restore', '-d', $target->connstr('careless'), '--schema-only', "$scratch/data_only");
command_fails_like(
	[ 'pg_restore', '-d', $target->connstr('careless'), '--data-only', "$scratch/data_only" ],
	qr/deduplicated table "payment".*--disable-triggers/s,
	'a restore into a deduplicated table is refused, not skipped');

# Dumps of a busy database, in which the cursors have passed an event that commits only afterwards.
sql($source, 'CREATE DATABASE busy');
sql($source, <<'SQL', db => 'busy');
CREATE EXTENSION outbox;
CREATE TABLE sent (id uuid);
CREATE TABLE handled (id uuid);
SELECT outbox.subscribe('busy', '{busy}', lanes => 3), outbox.set_event_retention('1ms');
SQL
my $publish = q{INSERT INTO sent SELECT outbox.publish('busy', '{}', random()::text) FROM generate_series(1, 5);};
my $consume = q{INSERT INTO handled SELECT id FROM outbox.consume('busy', %d);};
my $late    = session($source, db => 'busy');
$late->query("BEGIN; $publish");

append_to_file("$scratch/load.sql", join "\n", $publish, sprintf($consume, 3), '');
my $load = OutboxTest::Process->start(
	[ qw(pgbench --no-vacuum --client=3 --rate=300 --time=600 --random-seed=1), "--file=$scratch/load.sql", $source->connstr('busy') ]);
poll_sql($source, 'SELECT count(*) > 100 FROM handled', 't', db => 'busy');

for my $way (qw(plain parallel))
{
	my $db = "busy_$way";

	copy_database($way, 'busy', $db, 'maintained');
	is(sql($target, 'SELECT count(*) < (SELECT count(*) FROM sent) FROM handled', db => $db), 't', "$way: there is a backlog");
	sql($target, $publish, db => $db);
	poll_sql($target, sprintf($consume, 10_000) . 'SELECT backlog FROM outbox.subscriptions', '0', db => $db);
	is(sql($target, '(TABLE sent EXCEPT ALL TABLE handled) UNION ALL (TABLE handled EXCEPT ALL TABLE sent)', db => $db),
		'', "$way: each event that was sent is handled once");
}
ok($load->is_running, 'the load ran all the while') or diag($load->messages);
$late->quit;

done_testing();
