# Unfinished work carries on after pg_upgrade to the server that NEW_PG_CONFIG names.

use strict;
use warnings;

use OutboxTest           qw(:all);
use OutboxTest::Scenario qw(create_roles leave_work_unfinished work_carries_on);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my ($new_bindir) = run_command([ $ENV{NEW_PG_CONFIG}, '--bindir' ]);
my @initdb = qw(--data-checksums --encoding=UTF8 --no-locale);
my $preload = "shared_preload_libraries = 'outbox'";

my $old = start_node('old', conf => $preload, extra => \@initdb);
create_roles($old);
leave_work_unfinished($old);

# Positions that were rolled back, and one that commits after the cursor has passed it.
sql($old, q{SELECT outbox.subscribe('late', '{late}')});
my ($late, $lost) = (session($old), session($old));
$late->query(q{BEGIN; SELECT outbox.publish('late', '"late"')});
$lost->query(q{BEGIN; SELECT outbox.publish('late', '"rolled back"')});
sql($old, q{SELECT outbox.publish('late', '"early"')});
is(sql($old, q{BEGIN; SELECT payload FROM outbox.consume('late'); COMMIT}), '"early"', 'the cursor passes two open transactions');
$late->query('COMMIT');
$_->quit for $late, $lost;

my $old_bindir = $old->config_data('--bindir');
$old->stop;

my $new = PostgreSQL::Test::Cluster->new('new', install_path => "$ENV{OUTBOX_ROOT}$new_bindir/..");
$new->init(extra => \@initdb);
$new->append_conf('postgresql.conf', slurp_file('test/postgresql.conf') . $preload);

chdir PostgreSQL::Test::Utils::tempdir() or BAIL_OUT("cannot change folder: $!");
command_ok(
	[
		$new->installed_command('pg_upgrade'), '--no-sync', '--socketdir', $new->host,
		'--old-bindir', $old_bindir, '--old-datadir', $old->data_dir, '--old-port', $old->port,
		'--new-bindir', "$ENV{OUTBOX_ROOT}$new_bindir", '--new-datadir', $new->data_dir, '--new-port', $new->port
	],
	'pg_upgrade');
diag(slurp_file($_) =~ /^(.*error.*)$/mgi) for glob $new->data_dir . '/pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log';
chdir '/' or BAIL_OUT("cannot change folder: $!");
$new->start;

cmp_ok(sql($new, q{SELECT current_setting('server_version_num')::int / 10000}),
	'>', $old->pg_version->major, 'the server is of a later version');
is(sql($new, q{BEGIN; SELECT payload FROM outbox.consume('late'); COMMIT}), '"late"', 'the late event comes, and no other');
fails_with($new, q{SELECT outbox.decide(global_id, 'commit') FROM booking},
	'OB006', 'the coordinator decides nothing until it is adopted');
work_carries_on($new, 'after pg_upgrade');

done_testing();
