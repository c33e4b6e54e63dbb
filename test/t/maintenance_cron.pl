# The manual's recipe for pg_cron, on a server that does not preload outbox.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
plan skip_all => 'this server has no pg_cron'
  unless sql($node, q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'});

my ($recipe) = slurp_file('docs/operations.md') =~ /^```sql no-run\n(CREATE EXTENSION pg_cron;.*?)^```/ms
  or die "the manual has no recipe for pg_cron\n";

$node->append_conf('postgresql.conf', "shared_preload_libraries = pg_cron\ncron.host = '" . $node->host . "'");
$node->restart;
sql($node, $recipe);
is(sql($node, 'SELECT schedule, username FROM cron.job'), '* * * * *|maintainer', 'the job is set for every minute');

# To spare the wait for the next minute, the job is run at each start of the server instead.
sql($node, q{UPDATE cron.job SET schedule = '@reboot'; SELECT outbox.set_retention('brief', '1ms')});
for my $in_workers (qw(off on))
{
	my $job = q{FROM pg_stat_activity WHERE usename = 'maintainer' AND query LIKE 'CALL outbox.maintain%'};

	sql($node, q{SELECT outbox.receive('brief', 'k', '{}'); DELETE FROM outbox.maintenance_heartbeat});
	$node->append_conf('postgresql.conf', "cron.use_background_workers = $in_workers");
	$node->restart;

	ok(poll_sql($node, q{SELECT count(*) FROM outbox.lookup('brief', 'k')}, '0'),
		"with cron.use_background_workers $in_workers, the job purges");
	ok(poll_sql($node, q{SELECT bool_and(ok) FROM outbox.health WHERE name LIKE 'maintenance%'}), 'health is content');
	is(sql($node, "SELECT state $job"), 'active', 'and the job stays to act as work falls due');
}

done_testing();
