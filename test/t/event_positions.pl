# Positions after a crash and on a standby, and a reader among many open transactions.
use strict;
use warnings;
use OutboxTest qw(:all);
use Test::More;

my $node = start_node('main', conf => 'max_prepared_transactions = 20');

sub publish_some
{
	my ($count) = @_;
	return sqlstate($node, "SELECT outbox.publish('t', '1') FROM generate_series(1, $count)");
}

# One WAL record covers 33 positions, but none that is taken after the next checkpoint.
for my $case ([ 1, '' ], [ 33, '' ], [ 40, '' ], [ 3, 'CHECKPOINT' ])
{
	my ($count, $between) = @$case;

	publish_some(1);
	sql($node, $between) if $between;
	publish_some($count);
	crash_and_restart($node);
	is(sql($node, 'SELECT last_value >= (SELECT max(position) FROM outbox.event) FROM outbox.event_position'),
		't', "no position is given twice after $count events and a crash" . ($between && ', with a checkpoint'));
}

# A busy publisher does not check the log in every transaction.  Here the position that would come next is unused.
my $busy = session($node);
$busy->query(q{BEGIN; SELECT outbox.publish('t', '1')});
my $unused = sql($node, q{SELECT nextval('outbox.event_position')});
publish_some(1);
sql($node, "SELECT setval('outbox.event_position', $unused - 1)");
$busy->start(q{SELECT outbox.publish('t', '1')});
is($busy->finish_sqlstate, '55000', 'a sequence that is set back is refused at once');
$busy->quit;
is(publish_some(1) . ' ' . publish_some(1) . ' ' . publish_some(1), '55000 55000 55000', 'and does not catch up by itself');
sql($node, "SELECT setval('outbox.event_position', $unused + 1)");

# Each of 8 transactions has 20 events, with a wide hole after each.
sql($node, q{SELECT outbox.subscribe('s', '{open}')});
my @publishers = map { session($node) } 0 .. 7;
$_->query('BEGIN') for @publishers;
for my $round (1 .. 20)
{
	$publishers[$_]->query("SELECT outbox.publish('open', '$round', '$_')") for 0 .. $#publishers;
	$publishers[0]->query("SELECT count(outbox.publish('other', '0')) FROM generate_series(1, 100 + $round)");
}

sub consume
{
	my ($count) = @_;
	return sql($node, "BEGIN; SELECT key || ':' || payload FROM outbox.consume('s', $count); COMMIT") =~ tr/\n/ /r;
}

sub events_of
{
	my @keys = @_;
	my @events;

	for my $round (1 .. 20) { push @events, "$_:$round" for @keys }
	return "@events";
}

# A read that returns nothing need not store its cursor.
sql($node, q{SELECT outbox.publish('open', '0', 'done')});
is(consume(100), 'done:0', 'nothing else has committed');
is(sql($node, 'SELECT max(cardinality(pending)) / 3 BETWEEN 8 AND 8 + 64 FROM outbox.lane'),
	't', 'the cursor has a run for each transaction, and 64 more');
$publishers[$_]->query('COMMIT') for 2, 5;
$publishers[3]->query('ROLLBACK');
is(consume(7) . ' ' . consume(100), events_of(2, 5), 'joined runs give their own events, once');
$publishers[$_]->query('COMMIT') for 0, 1, 4, 6, 7;
is(consume(13) . ' ' . consume(100), events_of(0, 1, 4, 6, 7), 'and so do the rest');
is(sql($node, 'SELECT coalesce(max(cardinality(pending)), 0) FROM outbox.lane'), 0, 'then nothing is pending');
$_->quit for @publishers;

done_testing();
