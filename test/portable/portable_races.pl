# Operator commands and withdrawals that race with reads, retries with a backlog, and a crash.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node('main', conf => 'max_prepared_transactions = 2');
my ($worker, $operator, $other) = map { session($node) } 1 .. 3;

# Leases a batch and returns its payloads.  Waiting for a lock is an error.
sub lease
{
	my ($name) = @_;

	return sql($node, "SET lock_timeout = '2s'; SELECT string_agg(payload::text, ' ') FROM outbox.lease('$name', 100, '1h')");
}

sub publish
{
	my ($topic, $payload, $key, $delay) = @_;

	return sql($node, "SELECT outbox.publish('$topic', '$payload', '$key'"
		  . ($delay ? ", deliver_at => clock_timestamp() + '$delay')" : ')'));
}

sql($node, q{SELECT outbox.subscribe(name, ARRAY[name]) FROM unnest('{amend,discard,cancel,seek,crash}'::text[]) name});

my $id = publish('amend', 1, 'a');
$operator->query("BEGIN; SELECT outbox.amend('$id', '2', 'why')");
is(lease('amend'), '', 'an event that is being amended is not handed out');
$operator->query('COMMIT');
$worker->query('BEGIN');
is($worker->query(q{SELECT payload FROM outbox.lease('amend', 1, '1h')}), 2, 'until it has its new payload');
$operator->start("SELECT outbox.amend('$id', '3', 'why')");
$operator->wait_until_blocked($node);
$worker->query('COMMIT');
is($operator->finish_sqlstate, 'OB006', 'amend waits for a read, and then finds the event leased');

$id = publish('discard', 1, 'a');
publish('discard', 2, 'a');
$worker->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$operator->query("BEGIN; SELECT outbox.discard('discard', '{$id}')");
is(lease('discard'), '', 'an event that is being discarded is not handed out');
$operator->query('COMMIT');
is($worker->sqlstate(q{SELECT outbox.lease('discard')}), '40001', 'nor to a snapshot from before the discard');
$worker->query('ROLLBACK');
is(lease('discard'), 2, 'and its key goes on');

# A read parks the delayed event, and it falls due while it is being withdrawn.
for my $case ([ ROLLBACK => 1 ], [ COMMIT => '' ])
{
	my ($ending, $expected) = @$case;

	$id = publish('cancel', 1, "delayed $ending", '1h');
	lease('cancel');
	sql($node, q{UPDATE outbox.parked SET not_before = now(), due_at = now()});
	is($operator->query("BEGIN; SELECT outbox.cancel_delayed('$id')"), 't', 'a parked event is withdrawn');
	is(sql($node, q{SELECT outbox.wait('cancel', '0')}), 'f', 'and is no work for a waiting worker');
	publish('cancel', 2, "other $ending");
	is(eval { lease('cancel') }, 2, 'which holds up no other event when it falls due');
	$operator->query($ending);
	is(lease('cancel'), $expected, "and $ending decides whether it comes");
}

for my $command (q{seek('seek', '-infinity')}, q{alter_subscription('seek', topics => '{seek,more}')})
{
	publish('seek', 1, 'erased');
	$worker->query(q{BEGIN; SELECT outbox.lease('seek')});
	$operator->start("SELECT outbox.$command");
	$operator->wait_until_blocked($node);
	$other->start(q{SELECT outbox.erase_events('seek', 'erased', 'why')});
	$other->wait_until_blocked($node);
	$worker->query('ROLLBACK');
	is($operator->finish_sqlstate . ' ' . $other->finish_sqlstate, '00000 00000', "erase_events and $command do not deadlock");
}

# Eight keys have failed and are due again, with a backlog behind them.  Reads must not go through it again and again.
for my $size (1, 4)
{
	my $name = "retries_$size";
	my $read = "SELECT count(*) FROM outbox.lease('$name', $size, '1h');";

	sql($node, <<~"SQL");
		SELECT outbox.subscribe('$name', '{$name}');
		SELECT outbox.publish('$name', '1', n::text) FROM generate_series(0, 7) n;
		SELECT outbox.nack(delivery_id, array_agg(id), 'no', '0') FROM outbox.lease('$name') GROUP BY delivery_id;
		SELECT outbox.publish('$name', '2', (n % 8)::text) FROM generate_series(1, 400) n;
		SQL
	unlike(sql($node, $read x 2), qr/^0$/m, "reads of $size return retries");
	is(sql($node, <<~"SQL"), 0, 'and keep their place in the backlog');
		SELECT count(*) FROM outbox._owed JOIN outbox.subscription s ON s.id = subscription
		WHERE s.name = '$name' AND place = 'unread'
		SQL
}

# At the crash 1 is prepared, 2 is not committed, 3 is leased, and the key of 4 waits for that lease.
sql($node, q{BEGIN; SELECT outbox.publish('crash', '1', 'a'); PREPARE TRANSACTION 'late'});
$other->query(q{BEGIN; SELECT outbox.publish('crash', '2', 'b')});
publish('crash', 3, 'c');
my $delivery = sql($node, q{SET synchronous_commit = off; SELECT delivery_id FROM outbox.lease('crash', 9, '1h')});
publish('crash', 4, 'c');
crash_and_restart($node);
$_->quit for $worker, $operator, $other;

publish('crash', 5, 'b');
is(lease('crash'), 5, 'a lease outlasts a crash, and still holds its key');
sql($node, "COMMIT PREPARED 'late'; SELECT outbox.ack('$delivery')");
is(lease('crash'), '1 4', 'and an event that was prepared before it is not passed over');

done_testing();
