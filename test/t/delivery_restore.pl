# A dump's data is restored into a database whose migrations have subscribed the same names in another order.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node    = start_node();
my $scratch = PostgreSQL::Test::Utils::tempdir();

sub subscribe
{
	my ($db, @names) = @_;

	sql($node, "CREATE DATABASE $db");
	sql($node, join(' ', 'CREATE EXTENSION outbox;', map {"SELECT outbox.subscribe('$_', '{t}');"} @names), db => $db);
	return;
}

subscribe('source', qw(ahead behind));
sql($node, q{SELECT count(outbox.publish('t', to_jsonb(n))) FROM generate_series(1, 3) n}, db => 'source');
sql($node, q{SELECT outbox.ack(delivery_id) FROM outbox.lease('ahead') GROUP BY delivery_id}, db => 'source');
command_ok([ qw(pg_dump -Fc -f), "$scratch/dump", $node->connstr('source') ], 'the source is dumped');

subscribe('target', qw(behind ahead));
run_log([ qw(pg_restore --data-only -d), $node->connstr('target'), "$scratch/dump" ]);

my $target = session($node, db => 'target');
is($target->sqlstate("SELECT FROM outbox.lease('$_')"), '55000', "\"$_\" is not read from another's cursor, or from the start")
  for qw(ahead behind);
is($target->sqlstate(q{SELECT outbox.seek('ahead', now())}), '55000', 'nor moved');
is($target->query(q{SELECT ok FROM outbox.health WHERE name = 'restored_cursors'}), 'f', 'and health says so');

$target->query(q{SELECT outbox.unsubscribe('behind'); SELECT outbox.subscribe('behind', '{t}', 'earliest')});
is($target->query(q{SELECT count(*) FROM outbox.lease('behind')}), '3', 'subscribing anew is the remedy');

done_testing();
