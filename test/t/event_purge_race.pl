# Purging stands back from a subscription that has yet to commit.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
sql($node, q{SELECT outbox.set_event_retention('1 microsecond')});

# What a new subscription is owed, when a purge ran while it was being made.
sub backlog_after_race
{
	my ($topic, $disable) = @_;
	my $admin = session($node);

	$admin->query("SELECT outbox.subscribe('old $topic', '{$topic}'), outbox.publish('$topic', '1')");
	$admin->query("BEGIN; SET LOCAL outbox.test_disable = '$disable'; SELECT outbox.subscribe('new $topic', '{$topic}')");
	sql($node, "BEGIN; SELECT outbox.consume('old $topic'); COMMIT; CALL outbox.maintain()");
	$admin->query('COMMIT');
	$admin->quit;
	return sql($node, "SELECT backlog FROM outbox.subscriptions WHERE name = 'new $topic'");
}

is(backlog_after_race('locked',   ''),               1, 'the event is kept for the new subscription');
is(backlog_after_race('unlocked', 'retention_lock'), 0, 'and is lost without the retention lock');

done_testing();
