# examples/worker/worker.py: it loses nothing and keeps order, whatever happens to it.

use strict;
use warnings;

use List::Util qw(uniq);
use OutboxTest qw(:all);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my $node    = start_node();
my $scratch = PostgreSQL::Test::Utils::tempdir();
sql($node, q{CREATE ROLE worker LOGIN; SELECT outbox.grant_access('worker', 'consume')});

sub start_program
{
	my ($program, $name, @flags) = @_;

	return OutboxTest::Process->start(
		[ '/usr/bin/python3', '-B', $program, $name, '--database', $node->connstr('postgres') . ' user=worker', @flags ],
		env    => { PYTHONPATH => 'examples/worker' },
		stdout => "$scratch/$name");
}

sub start_worker
{
	my (@arguments) = @_;

	return start_program('test/lib/scripted_worker.py', @arguments);
}

# Subscribes to the topic of the same name, and publishes [KEY, EXTRA-JSON] events numbered from 1.
sub prepare
{
	my ($name, $settings, @events) = @_;
	my $n = 0;

	sql($node,
		"SELECT outbox.subscribe('$name', '{$name}', backoff => '10ms', max_backoff => '20ms' $settings);" . join '',
		map { sprintf q{SELECT outbox.publish('%s', '{"n": %d %s}', '%s');}, $name, ++$n, $_->[1] ? ", $_->[1]" : '', $_->[0] }
		  @events);
	return;
}

sub handled
{
	my ($name) = @_;

	return split ' ', slurp_file("$scratch/$name");
}

sub drain
{
	my ($name) = @_;

	return poll_sql($node, "SELECT backlog = 0 AND retrying = 0 FROM outbox.subscriptions WHERE name = '$name'");
}

prepare('plain', '');
my $worker = start_program('examples/worker/worker.py', 'plain');
poll_sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'worker' AND query LIKE '%outbox.wait%'}, '1');
my $id = sql($node, q{SELECT outbox.publish('plain', '[1]', 'k')});
poll_until('the event', sub { $worker->output });
is($worker->output, qq({"id": "$id", "topic": "plain", "key": "k", "payload": [1]}\n), 'a waiting worker gets an event');
drain('plain');
$node->restart;
sql($node, q{SELECT outbox.publish('plain', '"later"')});
ok(poll_until('the next event', sub { $worker->output =~ /later/ }), 'and outlives a restart of the server');
is($worker->stop, 0, 'it stops on SIGTERM');

$worker = start_worker('unknown');
is($worker->finish, 1, 'an unknown subscription ends it');
like($worker->messages, qr/\Aworker: subscription "unknown" does not exist/, 'with the reason');

prepare('failing', ', max_attempts => 3', [ a => '"fail": 2' ], ['a'], ['b'], [ c => '"fail": 9' ]);
$worker = start_worker('failing');
poll_until('three events', sub { handled('failing') == 3 });
is(join(' ', handled('failing')), '3 1 2', 'a failed event is retried, and holds back only its own key');
ok(poll_sql($node, q{SELECT key, attempts, error FROM outbox.dead_letters}, q{c|3|ValueError('told to fail')}),
	'one that keeps failing is a dead letter, with its error');
$worker->stop;

prepare('stopped', '', ['a'], [ a => qq{"hold": "$scratch/go-on"} ], ['a']);
$worker = start_worker('stopped', '--lease', 1000);
$worker->wait_for_log(qr/holding 2/);
$worker->signal('TERM');
append_to_file("$scratch/go-on", '');
$worker->finish;
is(sql($node, q{SELECT payload->>'n', attempt FROM outbox.lease('stopped')}),
	'3|1', 'a stopped worker acks what it did and releases the rest');

# The second event outlasts a third of the lease, so the lease is renewed before the third.
prepare('slow', '', ['a'], [ a => '"seconds": 0.7' ], [ a => qq{"hold": "$scratch/end"} ]);
$worker = start_worker('slow', '--lease', 2);
$worker->wait_for_log(qr/holding 3/);
is(sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'worker' AND query LIKE '%outbox.extend%'}),
	'1', 'a slow batch has its lease extended');
poll_sql($node, q{SELECT count(*) > 0 FROM outbox.lease('slow', duration => '1h')});
append_to_file("$scratch/end", '');
$worker->wait_for_log(qr/the lease ran out/);
is($worker->stop, 0, 'a worker that lost its lease carries on');

# Events 20, 40 ... each hold a worker, which is then killed in the middle of its batch.
my ($events, $keys) = (80, 7);
prepare('killed', ', lanes => 2', map { [ 'k' . $_ % $keys, $_ % 20 ? '' : qq{"hold": "$scratch/hold-$_"} ] } 1 .. $events);
my @workers = map { start_worker('killed', '--lease', 0.5, '--batch', 10) } 1 .. 2;
my %kills;
poll_until(
	'every event',
	sub {
		for my $victim (@workers)
		{
			my ($held) = grep { !$kills{$_} } $victim->messages =~ /holding (\d+)/g or next;

			$victim->stop('KILL');
			$kills{$held} = 1;
			append_to_file("$scratch/hold-$held", '');
			$victim = start_worker('killed', '--lease', 0.5, '--batch', 10);
		}
		return uniq(handled('killed')) == $events;
	});
drain('killed');
my @first_seen = uniq(handled('killed'));
is(keys %kills, 4, 'four workers were killed mid-batch');
cmp_ok(scalar(my @all = handled('killed')), '>', $events, 'what they had not acked came again');
for my $key (0 .. $keys - 1)
{
	is_deeply([ grep { $_ % $keys == $key } @first_seen ], [ grep { $_ % $keys == $key } 1 .. $events ],
		"key k$key is whole and in order");
}

done_testing();
