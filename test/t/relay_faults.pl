# Under load: the relay is killed again and again, its database restarts, and a pooler stands in between.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Pooler;
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use OutboxTest::Sink::Postgresql;
use PostgreSQL::Test::Utils;
use Test::More;

my $node     = start_node();
my $hook     = OutboxTest::Sink::Http->new;
my $settings = q{lanes => 16, backoff => '1ms', max_backoff => '1ms'};
my @flags    = qw(--lease 500ms --batch-size 10);

srand 6;

sub wait_for_more_requests
{
	my ($count) = @_;
	my $goal = $count + $hook->requests;

	return poll_until("$goal requests", sub { $hook->requests >= $goal });
}

sub wait_until_nothing_is_left
{
	my ($name) = @_;

	return poll_sql($node,
		"SELECT backlog + retrying + dead + outbox.open_leases(name) FROM outbox.subscriptions WHERE name = '$name'", '0');
}

subtest 'kill -9 in a loop' => sub {
	my @published;

	subscribe($node, 'kills', $settings);
	for (1 .. 8)
	{
		push @published, publish_series($node, 'kills', 300, keys => 50);
		my $relay = start_relay($node, 'kills', $hook->url, flags => \@flags);

		wait_for_more_requests(1 + int rand 100);
		$relay->stop('KILL');
	}
	my $relay = start_relay($node, 'kills', $hook->url, flags => \@flags);
	wait_until_nothing_is_left('kills');
	is($relay->stop, 0, 'the last relay finishes the work');
	is_complete_and_ordered([ $hook->received ], \@published, 'nothing is lost, and first arrivals keep their order');
	cmp_ok(scalar $hook->received, '>', scalar @published, 'some kill fell between a send and its ack');
};

subtest 'the database goes away' => sub {
	my @published;
	my %faults = (
		'a restart' => sub { $node->restart },
		'a crash'   => sub { crash_and_restart($node) },
		'a cancel'  => sub { sql($node, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'outbox-relay'}) },
		'a terminated backend' =>
		  sub { sql($node, q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'outbox-relay'}) });

	$hook->forget_requests;
	subscribe($node, 'restarts', $settings);
	my $relay = start_relay($node, 'restarts', $hook->url, flags => [ @flags, '--maintain' ]);
	for my $fault (sort keys %faults)
	{
		my $before = $hook->requests;

		push @published, publish_series($node, 'restarts', 400, keys => 50);
		poll_until('the relay to be at work', sub { $hook->requests > $before });
		$faults{$fault}->();
		push @published, publish_series($node, 'restarts', 10);
		wait_until_nothing_is_left('restarts');
		ok($relay->is_running, "the relay outlives $fault");
	}
	is_complete_and_ordered([ $hook->received ], \@published, 'nothing is lost, and first arrivals keep their order');
	like($relay->messages, qr/warning: database: .*the database is working again/s, 'the outages are logged');

	$node->stop;
	is($relay->stop, 0, 'it can be stopped while the database is down');
	$node->start;
};

subtest 'PgBouncer in transaction mode, on both sides' => sub {
	my $target = OutboxTest::Sink::Postgresql->new;
	my $user   = sql($node, 'SELECT current_user');
	my $pooler = OutboxTest::Pooler->start(
		source => $node->connstr('postgres') . " user=$user",
		target => $target->node->connstr('postgres') . " user=$user");

	my @published = publish_series($node, 'pooled', 1500);
	my ($source_url, $target_url) = map { $pooler->url($_) } qw(source target);
	my @relays = map {
		start_relay($node, 'pooled', $target_url,
			database => $source_url,
			flags    => [qw(--topics pooled --lanes 4 --batch-size 300 --drain --maintain)])
	} 1 .. 2;

	is($_->finish . $_->messages, '0', 'a relay drains without a complaint') for @relays;
	is_complete_and_ordered([ $target->received ], \@published, 'everything arrives in order');
};

done_testing();
