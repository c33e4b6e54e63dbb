# Whose fault is it?  Bad events stop no others, and an outage makes no dead letter.  Also --reply.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use Test::More;

my $node = start_node();
my $hook = OutboxTest::Sink::Http->new;

# Any attempt that is counted leaves a dead letter.
sub start_afresh
{
	my ($name, $answer) = @_;

	subscribe($node, $name, 'max_attempts => 1');
	$hook->forget_requests;
	$hook->answer_with($answer // 200);
	return;
}

sub state_of
{
	my ($name) = @_;

	return "SELECT backlog, retrying, dead FROM outbox.subscriptions WHERE name = '$name'";
}

for my $answer (qw(500 404 reset))
{
	subtest "many events that get $answer, ahead of good ones" => sub {
		start_afresh("bad-$answer");
		sql($node, qq{SELECT outbox.publish('bad-$answer', '{"answer": "$answer"}', 'bad-' || n) FROM generate_series(1, 150) n});
		my @good  = publish_series($node, "bad-$answer", 100);
		my $relay = start_relay($node, "bad-$answer", $hook->url, flags => [qw(--batch-size 20)]);

		poll_until('the good events', sub { $hook->received >= 100 });
		is_complete_and_ordered([ $hook->received ], \@good, 'the good ones arrive');
		poll_until(
			'the blame to fall',
			sub {
				publish_series($node, "bad-$answer", 1);
				return sql($node, state_of("bad-$answer")) =~ /\|150$/;
			});
		is($relay->stop, 0, 'and the bad ones become dead letters');
	};
}

for my $answer (qw(500 503))
{
	subtest "an outage with $answer" => sub {
		start_afresh("out-$answer", $answer);
		my @published = publish_series($node, "out-$answer", 200, keys => 100);
		my $relay     = start_relay($node, "out-$answer", $hook->url);

		# What is sent after the first round is probes: they take a second, where full rate would take no time.
		poll_sql($node, "SELECT last_error ~ '^HTTP $answer' FROM outbox.subscriptions WHERE name = 'out-$answer'");
		poll_until('probes', sub { my @all = $hook->requests; $all[-1]{time} - $all[0]{time} > 1.5 });
		cmp_ok(scalar $hook->requests, '<', $answer == 500 ? 100 + 15 : 32 + 25, 'slows the route to probes');

		# What is known of each event is in the database, and a new relay blames none either.
		is($relay->stop, 0, 'the relay is restarted');
		my $before = $hook->requests;
		$relay = start_relay($node, "out-$answer", $hook->url);
		poll_until('another try', sub { $hook->requests > $before });
		$hook->answer_with(200);
		poll_sql($node, state_of("out-$answer"), '0|0|0');
		is_complete_and_ordered([ $hook->received ], \@published, 'everything follows its end, at no attempt');
		is($relay->stop, 0, 'the relay stops cleanly');
	};
}

subtest 'a 503 now and then' => sub {
	start_afresh('flaky', 'flaky');
	my @published = publish_series($node, 'flaky', 400, keys => 20);

	drain($node, 'flaky', $hook->url);
	is_complete_and_ordered([ $hook->received ], \@published, 'everything arrives in order');
	cmp_ok(scalar $hook->requests, '>', 415, 'though some requests failed');
};

subtest '--drain' => sub {
	start_afresh('drain', 500);
	publish_series($node, 'drain', 3);
	my $relay = start_relay($node, 'drain', $hook->url, flags => ['--drain']);

	is($relay->finish, 6, 'gives up on events that keep failing');
	like($relay->messages, qr/leaves 3 failed events/, 'and says so');
	$hook->answer_with(200);
	poll_sql($node, q{SELECT count(*) FROM outbox.failures WHERE subscription = 'drain' AND next_attempt_at > now()}, '0');
	drain($node, 'drain', $hook->url);
	is(scalar $hook->received, 3, 'a later one delivers them');
};

subtest '--drain and dead letters' => sub {
	my $run = sub { start_relay($node, 'dead', $hook->url, flags => ['--drain'])->finish };

	start_afresh('dead');
	sql($node, q{SELECT outbox.publish('dead', '{"answer": "422"}', 'bad')});
	is($run->(), 6, 'a drain fails if it makes one');
	publish_series($node, 'dead', 3);
	is($run->(), 6, 'and so does the next, though it holds nothing back');
	sql($node, q{SELECT outbox.discard('dead')});
	is($run->(), 0, 'until it is discarded');
};

subtest '--reply to TCC commands' => sub {
	plan skip_all => 'the portable edition has no sagas or TCC' if is_portable();
	my %global;

	start_afresh('tcc');
	for my $case (qw(commit-200 abort-json commit-409))
	{
		my ($decision, $answer) = split /-/, $case;
		my $id = $global{$case} = sql($node, q{SELECT outbox.begin_global('tcc')});

		sql($node, qq{SELECT outbox.vote(outbox.enlist('$id', 'branch', 'tcc', '{"answer": "$answer"}'), true)});
		sql($node, "SELECT outbox.decide('$id', '$decision')");
	}
	drain($node, 'tcc', $hook->url, flags => ['--reply']);
	sql($node, 'CALL outbox.maintain()');
	is( join(' ',
			map { sql($node, "SELECT finished_at IS NOT NULL, error IS NOT NULL FROM outbox.global_branches WHERE global_id = '$global{$_}'") }
			  qw(commit-200 abort-json commit-409)),
		't|f t|f f|t',
		'2xx finishes a Confirm or a Cancel, and 409 leaves it open with an error');
};

subtest '--reply' => sub {
	plan skip_all => 'the portable edition has no sagas or TCC' if is_portable();
	my %expected = (
		json        => 'completed|{"call": {"room": 12}}',
		200         => 'completed|{"call": null}',
		text        => 'completed|{"call": null}',
		409         => 'compensated|',
		422         => 'compensated|',
		500         => 'running|',
		'bad-json'  => 'running|',
		'endless-200' => 'completed|{"call": null}');

	start_afresh('reply');
	sql(
		$node, q{
		CREATE ROLE replier LOGIN;
		SELECT outbox.grant_access('replier', 'consume', 'reply');
		SELECT outbox.define_saga('call', '[{"name": "call", "action": {"topic": "reply"}, "timeout": "1h"}]')});
	my %saga = map { $_ => sql($node, qq{SELECT outbox.start_saga('call', '$_', '{"answer": "$_"}')}) } keys %expected;
	sql($node, qq{SELECT outbox.publish('reply', '{"answer": "$_"}', 'plain-$_')}) for 200, 422;
	my $relay = start_relay($node, 'reply', $hook->url, user => 'replier', flags => ['--reply']);

	poll_sql($node, q{SELECT backlog, retrying + dead, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'reply'}, '0|3|0');
	is($relay->stop, 0, 'the relay stops cleanly');
	sql($node, 'CALL outbox.maintain()');
	is(sql($node, "SELECT state, nullif(results, '{}') FROM outbox.saga_status('$saga{$_}')"), $expected{$_}, "the answer $_")
	  for sort keys %expected;
	like(
		sql($node, q{SELECT key, error FROM outbox.dead_letters WHERE subscription = 'reply' ORDER BY key}),
		qr/^plain-422\|HTTP 422.*^\|the response cannot be stored as a reply/ms,
		'an event that is no command is refused as ever, and so is broken JSON');
};

done_testing();
