# The relay's core: lanes, slow sinks, signals, lost leases, and ids that were published twice.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use Test::More;

my $node = start_node();
my $hook = OutboxTest::Sink::Http->new;

# The receiver keeps each request waiting until its answer is changed.
sub start_holding
{
	my ($name, $settings) = @_;

	subscribe($node, $name, $settings);
	$hook->forget_requests;
	$hook->answer_with('hold');
	return;
}

sub wait_for_requests
{
	my ($count) = @_;

	return poll_until("$count requests", sub { $hook->requests >= $count });
}

sub state_of
{
	my ($name) = @_;

	return "SELECT backlog, retrying + dead, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = '$name'";
}

subtest 'a slow sink' => sub {
	start_holding('slow', 'lanes => 4, max_attempts => 1');
	my @published = publish_series($node, 'slow', 90, keys => 30);
	my $relay     = start_relay($node, 'slow', $hook->url, flags => [qw(--drain --lease 3s)]);

	wait_for_requests(30);
	is(sql($node, q{SELECT outbox.open_leases('slow')}), 4, 'every lane is leased at once');
	is(sql($node, q{SELECT outbox.wait('slow', '3.5s')}), 'f', 'and stays so for longer than a lease lasts');
	is_deeply([ sort map { $_->{id} } $hook->requests ], [ sort map { $_->{id} } @published[ 0 .. 29 ] ],
		'each key has its first event in flight, and no other');

	$hook->answer_with(200);
	is($relay->finish . $relay->messages, '0', 'the drain ends');
	is(scalar $hook->requests,            90,  'with nothing sent twice');
	is_complete_and_ordered([ $hook->received ], \@published, 'and all in order');
};

subtest 'one slow request' => sub {
	subscribe($node, 'one');
	$hook->forget_requests;
	$hook->answer_with(200);
	sql($node, q{SELECT outbox.publish('one', payload, 'slow') FROM unnest('{"{\"answer\": \"hold\"}", 2}'::jsonb[]) payload});
	my @published = publish_series($node, 'one', 3, keys => 3);
	my $relay     = start_relay($node, 'one', $hook->url);

	wait_for_requests(4);
	push @published, publish_series($node, 'one', 30, keys => 3);
	poll_sql($node, state_of('one'), '2|0|1');
	is_complete_and_ordered([ $hook->received ], \@published, 'delays no other key, not even one of its own batch');
	is(scalar(grep { $_->{key} eq 'slow' } $hook->requests), 1, 'but its own');
	$hook->answer_with(204);
	wait_until_delivered($node, 'one');
	is($relay->stop, 0, 'the relay stops cleanly');
};

subtest 'SIGTERM' => sub {
	start_holding('term', 'max_attempts => 1');
	publish_series($node, 'term', 9, keys => 3);
	my $relay = start_relay($node, 'term', $hook->url);

	wait_for_requests(3);
	$relay->signal('TERM');
	$hook->answer_with(200);
	is($relay->finish,               0,       'is a clean end');
	is(sql($node, state_of('term')), '6|0|0', 'what was in flight is finished, and the rest released');

	$hook->answer_with('hang');
	$relay = start_relay($node, 'term', $hook->url);
	wait_for_requests(6);
	$relay->signal('INT');
	is($relay->stop,                 0,       'a second signal does not wait for the sink');
	is(sql($node, state_of('term')), '6|0|0', 'and still releases everything');
};

subtest 'one id, published twice' => sub {
	my $twin = '0190a000-0000-7000-8000-000000000001';

	subscribe($node, 'twins', '', topic => 'twins*');
	$hook->forget_requests;
	$hook->answer_with('hang');
	sql(
		$node, qq{
		SELECT outbox.publish('twins', '{"answer": "200"}', 'a', id => '$twin');
		SELECT outbox.publish('twins', '{"answer": "201"}', 'a');
		SELECT outbox.publish('twins2', '"the other copy"', 'b', id => '$twin');
		SELECT outbox.publish('twins', '{"answer": "202"}', 'c')});
	my $relay = start_relay($node, 'twins', $hook->url);

	wait_for_requests(4);
	poll_sql($node, q{SELECT backlog < 4 FROM outbox.subscriptions WHERE name = 'twins'});
	pass('a confirmed event is acked while its batch is still open');
	$relay->signal('INT');
	is($relay->stop . $relay->messages, '0', 'no ack was out of order');

	$hook->forget_requests;
	$hook->answer_with(200);
	drain($node, 'twins', $hook->url);
	is_deeply([ sort map { $_->{body} } $hook->requests ], [ '"the other copy"', '{"answer": "200"}', '{"answer": "201"}' ],
		'the copy that was not confirmed was not acked');
};

subtest 'a lease that is lost' => sub {
	start_holding('lost');
	my @published = publish_series($node, 'lost', 4, keys => 2);
	my $relay     = start_relay($node, 'lost', $hook->url, flags => [qw(--drain --lease 1s)]);

	wait_for_requests(2);
	sql($node, q{SELECT outbox.seek('lost', '-infinity')});
	$relay->wait_for_log(qr/lost the lease/);
	$hook->answer_with(200);
	is($relay->finish, 0, 'the relay goes on');
	is_complete_and_ordered([ $hook->received ], \@published, 'and delivers everything');
};

subtest 'a drain and another worker' => sub {
	subscribe($node, 'other');
	publish_series($node, 'other', 3);
	my $delivery = sql($node, q{SELECT DISTINCT delivery_id FROM outbox.lease('other', 10, '10min')});
	my $relay    = start_relay($node, 'other', 'stdout', flags => ['--drain'], env => { PGAPPNAME => 'drainer' });

	poll_sql($node, q{SELECT count(*) FILTER (WHERE query ~ 'failed_events') > 0 FROM pg_stat_activity WHERE application_name = 'drainer'});
	sql($node, "SELECT outbox.release('$delivery')");
	is($relay->finish,            0, 'the drain waits for the lease to end');
	is($relay->output =~ tr/\n//, 3, 'and delivers what comes back');
};

subtest 'several relays on one subscription' => sub {
	$hook->forget_requests;
	subscribe($node, 'shared', 'lanes => 8');
	my @relays    = map { start_relay($node, 'shared', $hook->url, flags => [qw(--batch-size 10)]) } 1 .. 3;
	my @published = map { publish_series($node, 'shared', 200, keys => 40) } 1 .. 3;

	wait_until_delivered($node, 'shared');
	is(scalar $hook->requests, 600, 'each event is sent once');
	is_complete_and_ordered([ $hook->received ], \@published, 'in order');

	sql($node, q{SELECT outbox.unsubscribe('shared')});
	ends_with_one_line($_, 3, '"shared".*42704', 'removing the subscription ends a relay') for @relays;
};

done_testing();
