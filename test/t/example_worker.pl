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
is(join(' ', grep { $_ != 3 } handled('failing')), '1 2', 'a failed event is retried, ahead of the next of its key');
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

# Events 1 and 2 each hold a thread.  Event 3 waits for its key, and event 4 for nothing.
prepare('pool', '', [ a => qq{"hold": "$scratch/free"} ], [ b => qq{"hold": "$scratch/free"} ], ['a'], ['c']);
$worker = start_worker('pool', '--threads', 3, '--batch', 10, '--lease', 1000);
$worker->wait_for_log(qr/holding $_/) for 1, 2;
ok(poll_sql($node, q{SELECT backlog, leased FROM outbox.subscriptions WHERE name = 'pool'}, '3|3'),
	'an event is acked while others of its batch are still running');
sql($node, q{SELECT outbox.publish('pool', '{"n": 5}', 'c')});
poll_until('the next event', sub { handled('pool') == 2 });
is(join(' ', handled('pool')), '4 5', 'a free thread takes a second lease, and a busy key waits');
append_to_file("$scratch/free", '');
drain('pool');
is(join(' ', grep { $_ == 1 || $_ == 3 } handled('pool')), '1 3', 'until its event is done');
$worker->stop;

prepare('slow', '', [ a => qq{"hold": "$scratch/end"} ], ['a']);
$worker = start_worker('slow', '--lease', 1, '--threads', 1, '--batch', 2);
ok(poll_sql($node, q{SELECT count(*) > 0 FROM pg_stat_activity WHERE usename = 'worker' AND query LIKE '%outbox.extend%'}),
	'a slow event has its lease extended');
$worker->signal('STOP');
poll_sql($node, q{SELECT count(*) > 0 FROM outbox.lease('slow', duration => '1h')});
$worker->signal('CONT');
$worker->wait_for_log(qr/the lease ran out/);
append_to_file("$scratch/end", '');
is($worker->stop, 0, 'a worker that lost its lease carries on');
is(join(' ', handled('slow')), '1', 'and starts no more of its events');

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
for my $key (0 .. $keys - 1)
{
	is_deeply([ grep { $_ % $keys == $key } @first_seen ], [ grep { $_ % $keys == $key } 1 .. $events ],
		"key k$key is whole and in order");
}

done_testing();
