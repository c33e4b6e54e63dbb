# Keys through PREPARE TRANSACTION, a crash, a standby, a promotion, and a dump and restore.

use strict;
use warnings;

use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node    = start_node('main', allows_streaming => 1);
my $standby = start_standby($node, 'standby', conf => 'wal_retrieve_retry_interval = 100ms');

sub claim
{
	my ($key, $more) = @_;

	return "SELECT is_new, result FROM outbox.claim('pay', '$key', '30'" . ($more ? ", $more)" : ')');
}

sub pay
{
	my ($key) = @_;

	return claim($key) . "; SELECT outbox.complete('pay', '$key', '70')";
}

sql($node, <<'SQL');
CREATE TABLE payment (request text, amount int, at timestamptz);
SELECT outbox.deduplicate('payment', 'request', '{amount,at}');
INSERT INTO payment VALUES ('row', 30, '2024-01-01 00:00+00');
SELECT outbox.receive_version('view', 's', 1);
SELECT outbox.set_retention('brief', '1 microsecond'), outbox.receive('brief', 'old', '{}', '2024-01-01');
CALL outbox.maintain();
SQL
sql($node, claim('leased', "lease => '1 hour'"));
sql($node, 'BEGIN; ' . pay($_) . "; PREPARE TRANSACTION '$_'") for qw(kept undone);

my $open = session($node);
$open->query('BEGIN; ' . pay('lost'));
sql($node, 'BEGIN; ' . pay('done') . '; COMMIT');
fails_with($node, claim('kept', 'wait => false'), 'OB002', 'a prepared transaction holds its key');

crash_and_restart($node);
$open->quit;
is(sql($node, claim('done')),                  'f|70',  'a committed key survives a crash');
is(sql($node, 'BEGIN; ' . claim('lost')),      't|',    'an uncommitted one is new again');
is(sqlstate($node, claim('leased')),           'OB002', 'a lease goes on');
is(sqlstate($node, claim('kept', 'false')),    'OB002', 'and so does a prepared transaction');

for my $case ([ 'kept', 'COMMIT', 'f|70' ], [ 'undone', 'ROLLBACK', 't|' ])
{
	my ($key, $verb, $answer) = @$case;
	my $repeat = session($node);

	$repeat->start('BEGIN; ' . claim($key));
	$repeat->wait_until_blocked($node);
	sql($node, "$verb PREPARED '$key'");
	is($repeat->finish, $answer, "a repeat waits for $verb PREPARED");
	$repeat->query('ROLLBACK');
	$repeat->quit;
}

$node->wait_for_catchup($standby);
is(sql($standby, q{SELECT state, result FROM outbox.lookup('pay', 'kept')}), 'completed|70', 'a standby looks keys up');
is(sql($standby, 'SELECT key FROM outbox.open_claims'), 'leased', 'and shows open claims');
fails_with($standby, claim($_), '25006', "it refuses to claim the key \"$_\"") for qw(kept unknown);

sub remembers_everything
{
	my ($what, $server, %where) = @_;

	is(sql($server, claim('kept'), %where), 'f|70', "$what replays a result");
	fails_with($server, claim('leased'), 'OB002', 'keeps a lease', %where);
	fails_with($server, q{SELECT outbox.receive('brief', 'old', '{}', '2024-01-01')}, 'OB003', 'a horizon', %where);
	is(sql($server, q{SELECT keep FROM outbox.retentions WHERE scope = 'brief'}, %where), '00:00:00.000001', 'a retention');
	is(sql($server, q{SELECT outbox.receive_version('view', 's', 2)}, %where), 'apply', 'a stream');
	is( sql(
			$server, q{INSERT INTO payment SELECT unnest('{row,new,new}'::text[]), 30, '2024-01-01 09:00+09';
					   SELECT string_agg(request, ' ' ORDER BY request) FROM payment}, %where),
		'new row',
		'and a deduplicated table');
	return;
}

$standby->promote;
remembers_everything('a promoted standby', $standby);

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
sql($node, 'CREATE DATABASE restored');
command_ok([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres') ], 'pg_dump');
command_ok([ 'pg_restore', '--exit-on-error', '-j2', '-d', $node->connstr('restored'), $dump ], 'pg_restore');
remembers_everything('a restored dump', $node, db => 'restored');

done_testing();
