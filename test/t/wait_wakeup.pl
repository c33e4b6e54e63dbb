# The commit of an event wakes an idle waiter.  Polls are turned off here, so nothing else would before the timeout.
use strict;
use warnings;
use OutboxTest qw(:all);
use Test::More;

my %topic_for = ('exact.name' => 'exact.name', 'a.b.*' => 'a.b.c.d', 'x.y*z' => 'x.y.z', '*.end' => 'the.end');

sub sleeping_waiter
{
	my ($node) = @_;
	my $waiter = session($node);
	my $pid = $waiter->query(q{SET outbox.test_disable = 'polls'; SELECT pg_backend_pid()});

	$waiter->start(q{SELECT outbox.wait_any('{idle,s}', '1 min'), clock_timestamp() - now() < '1 min'});
	poll_sql(
		$node, qq{SELECT wait_event = 'Extension' AND clock_timestamp() - query_start > '50 ms'
				  FROM pg_stat_activity WHERE pid = $pid});
	return $waiter;
}

for my $preload ('', 'outbox')
{
	my $node = start_node("main$preload", conf => "shared_preload_libraries = '$preload'");

	sql($node, q{SELECT outbox.subscribe('idle', '{nothing}')});
	for my $pattern (sort keys %topic_for)
	{
		sql($node, "SELECT outbox.unsubscribe('s'); SELECT outbox.subscribe('s', '{$pattern}')");
		my @waiters = map { sleeping_waiter($node) } 1, 2;

		sql($node, "SELECT outbox.publish('$topic_for{$pattern}', '1')");
		is(join(' ', map { $_->finish } @waiters),
			'{s}|t {s}|t', "$topic_for{$pattern} wakes both waiters for $pattern" . ($preload && ', when preloaded'));
		$_->quit for @waiters;
	}
	$node->stop;
}

done_testing();
