# erase_events and amend, against an open transaction that has made a finished event owed again and has read it.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
my ($operator, $worker) = map { session($node) } 1 .. 2;

# What leaves the subscription s not owed the event, and what then changes that.
my %case = (
	'a seek'             => [ q{SELECT outbox.subscribe('s', '{t}', 'now')}, q{SELECT outbox.seek('s', '-infinity')} ],
	'a new subscription' => [ 'SELECT',                                      q{SELECT outbox.subscribe('s', '{t}', 'earliest')} ],
	'a new topic' => [ q{SELECT outbox.subscribe('s', '{u}', 'earliest')}, q{SELECT outbox.alter_subscription('s', topics => '{t}')} ]);

# Leaves the worker's transaction open with the event leased, and returns the ids of both.
sub lease_again
{
	my ($before, $rewind) = @_;

	$operator->query(q{SELECT outbox.unsubscribe('s'), outbox.erase_events('t', 'a', 'to start afresh')});
	$operator->query(q{SELECT outbox.publish('t', '1', 'a')});
	$operator->query($before);
	$worker->query("BEGIN; $rewind");
	return split /\|/, $worker->query(q{SELECT delivery_id, id FROM outbox.lease('s', 1, '1 hour')});
}

# Commits the worker's transaction once the call waits or has ended, and returns the call's SQLSTATE.
sub call_before_commit
{
	my ($call) = @_;

	$operator->start($call);
	poll_sql($node, "SELECT state = 'idle' OR wait_event_type = 'Lock' FROM pg_stat_activity WHERE starts_with(query, \$\$$call\$\$)");
	$worker->query('COMMIT');
	return $operator->finish_sqlstate;
}

for my $name (sort keys %case)
{
	subtest $name => sub {
		my ($delivery, $id) = lease_again(@{ $case{$name} });
		is($worker->query("SELECT outbox.nack('$delivery', '{$id}', 'about a')"), "{$id}", 'the event fails');
		is(call_before_commit(q{SELECT outbox.erase_events('t', 'a', 'why')}),    '00000', 'and is erased');
		is($operator->query('SELECT count(*) FROM outbox.parked'),                0,       'with its key and its error');

		(undef, $id) = lease_again(@{ $case{$name} });
		is(call_before_commit("SELECT outbox.amend('$id', '2', 'why')"), 'OB006', 'amend finds the event leased');
	};
}

$_->quit for $operator, $worker;
done_testing();
