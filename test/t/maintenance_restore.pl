# The background worker leaves a database alone while a dump is being restored into it.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', extension => 0, conf => "shared_preload_libraries = outbox\nlog_min_messages = debug1");

sub visits { return scalar(() = slurp_file($node->logfile) =~ /unregistering background worker "outbox worker"/g) }

# Whether maintenance ran in a new database while the connection that gave it the extension was still open.
sub ran_during
{
	my ($db, $disabled, $setup) = @_;
	my $has_run = q{SELECT ok FROM outbox.health WHERE name = 'maintenance_running'};

	sql($node, "CREATE DATABASE $db; ALTER DATABASE $db SET outbox.test_disable = '$disabled'");
	my $restore = session($node, db => $db);
	$restore->query("$setup; CREATE EXTENSION outbox");

	# Two of the visits may be to the database "postgres", and one may have begun too early.
	my $enough = visits() + 4;
	poll_until('the worker', sub { visits() >= $enough || $restore->query($has_run) eq 't' });
	my $ran = $restore->query($has_run);
	$restore->quit;
	ok(poll_sql($node, $has_run, 't', db => $db), "$db is maintained afterwards");
	return $ran;
}

is(ran_during('script',    '',              'SET row_security = off'),            'f', 'it waits for a script of pg_dump');
is(ran_during('archive',   '',              'SET application_name = pg_restore'), 'f', 'and for any connection of pg_restore');
is(ran_during('unguarded', 'restore_guard', 'SET row_security = off'),            't', 'but not with the guard taken out');

done_testing();
