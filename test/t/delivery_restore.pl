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
sql($node, q{SELECT outbox.ack(delivery_id, array_agg(id)) FROM outbox.lease('ahead') GROUP BY delivery_id}, db => 'source');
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

# Here no ids overlap, so the dump's lanes come in without an owner.
subscribe('shifted', qw(gone1 gone2 ahead behind));
sql($node, q{SELECT outbox.unsubscribe('gone1'), outbox.unsubscribe('gone2')}, db => 'shifted');
run_log([ qw(pg_restore --data-only -d), $node->connstr('shifted'), "$scratch/dump" ]);

my $shifted = session($node, db => 'shifted');
my $healthy = q{SELECT ok FROM outbox.health WHERE name = 'restored_cursors'};
is($shifted->sqlstate(q{SELECT FROM outbox.lease('ahead')}), '55000', 'a subscription whose cursor went astray does not start again');
is($shifted->query($healthy),                                'f',     'and health says so');
$shifted->query(q{SELECT outbox.seek('ahead', now()), outbox.seek('behind', '-infinity'), outbox.subscribe('new', '{t}')});
is(join(' ', map { $shifted->query("SELECT count(*) FROM outbox.lease('$_')") } qw(ahead behind new)),
	'0 3 3', 'a seek is the remedy, and a later subscription needs none');
is($shifted->query($healthy), 't', 'then health is good again');

done_testing();
