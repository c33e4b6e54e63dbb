# The postgresql sink: the shared suite, what an import keeps, and databases that relay to each other.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Postgresql;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $sink   = OutboxTest::Sink::Postgresql->new;
my $source = run_sink_suite($sink);
my $target = $sink->node;
my $back   = postgresql_url($source);

subtest 'every column is kept' => sub {
	my $events = q{SELECT id, key, type, payload, payload_bytes, headers, version, published_at
		FROM outbox.events WHERE topic = 'columns' ORDER BY id};

	subscribe($source, 'columns');
	sql(
		$source, q{
		SELECT outbox.publish('columns', '{"n": 1.50}', 'a,"b"\\', 'NULL', '{"h": "{v}"}', -9223372036854775807);
		SELECT outbox.publish_bytes('columns', '')});
	drain($source, 'columns', $sink->url);
	is(sql($target, $events), sql($source, $events), 'the two logs agree');

	sql($source, q{SELECT outbox.seek('columns', '-infinity')});
	drain($source, 'columns', $sink->url);
	is(sql($target, $events), sql($source, $events), 'also after a replay');
};

subtest 'refused events in a large batch' => sub {
	subscribe($source, 'batch', 'max_attempts => 1');
	my @published = map { publish_series($source, 'batch', 200, keys => 50) } 1 .. 3;
	my @refused   = @published[ 260, 599 ];

	# The target knows these ids with other contents.
	sql($target, "SELECT outbox.import_event('$_->{id}', 'other', '0')") for @refused;
	is(start_relay($source, 'batch', $sink->url, flags => ['--drain'])->finish, 6, 'the drain leaves failed events');
	is( sql($source, q{SELECT id FROM outbox.dead_letters WHERE subscription = 'batch' AND error ~ 'OB001' ORDER BY 1}),
		join("\n", sort map { $_->{id} } @refused),
		'only they are dead letters, with the reason');

	my %missing = map { $_->{id} => 1 } @published;
	delete $missing{$_} for split /\n/, sql($target, q{SELECT id FROM outbox.events WHERE topic = 'batch'});
	is_deeply(
		[ sort keys %missing ],
		[ sort map { $_->{id} } @published[ 260, 310, 360, 410, 460, 510, 560, 599 ] ],
		'and only what follows them in their keys is held');
};

subtest 'a target that is read-only or does not answer' => sub {
	subscribe($source, 'stuck', 'max_attempts => 1');
	my @published = publish_series($source, 'stuck', 5);
	my $relay = start_relay($source, 'stuck', $sink->url . '&options=-cdefault_transaction_read_only%3Don', flags => ['--drain']);

	$relay->wait_for_log(qr/\] sink: .*25006/);
	is($relay->stop, 5, 'a drain that is cut short says so');

	my $blocker = session($target);
	$blocker->query("BEGIN; SELECT outbox.import_event('$published[0]{id}', 'stuck', '0')");
	$relay = start_relay($source, 'stuck', $sink->url, flags => [qw(--drain --timeout 300ms)]);
	$relay->wait_for_log(qr/did not answer within --timeout/);
	$blocker->query('ROLLBACK');
	$blocker->quit;
	is($relay->finish,              0, 'the drain outlasts it');
	is(failures($source, 'stuck'), 0, 'at no attempt');
	is_complete_and_ordered([ $sink->received ], \@published, 'and delivers everything');
};

subtest 'a commit is durable before it is acked' => sub {
	subscribe($source, 'durable');
	publish_series($source, 'durable', 1);
	$target->append_conf('postgresql.conf', "synchronous_commit = off\nwal_writer_delay = 10s");
	$target->restart;
	drain($source, 'durable', $sink->url);
	crash_and_restart($target);
	is(sql($target, q{SELECT count(*) FROM outbox.events WHERE topic = 'durable'}), 1, 'though the target commits lazily');
};

subtest 'a commit is on the synchronous standby before it is acked' => sub {
	my $primary = start_node('primary', allows_streaming => 1);
	my $standby = start_standby($primary);
	my $waiting = q{FROM pg_stat_activity WHERE wait_event = 'SyncRep'};

	$standby->stop;
	$primary->append_conf('postgresql.conf', "synchronous_standby_names = '*'");
	$primary->restart;
	subscribe($source, 'replicated');
	publish_series($source, 'replicated', 1);
	my $relay = start_relay($source, 'replicated', postgresql_url($primary), flags => ['--drain']);

	# A cancel lets the commit succeed.  The import that is repeated later writes nothing, and so does not wait by itself.
	my $interruptions = 0;
	poll_until(
		'the relay to wait again and again, or to be done',
		sub {
			$interruptions += sql($primary, "SELECT count(pg_cancel_backend(pid)) $waiting");
			return $interruptions >= 4 || !$relay->is_running;
		});
	is(sql($source, q{SELECT backlog FROM outbox.subscriptions WHERE name = 'replicated'}), 1, 'it is owed while the standby is away');
	$standby->start;
	is($relay->finish, 0, 'and acked once that is back');
	$_->stop for $primary, $standby;
};

subtest 'two databases that relay to each other' => sub {
	my $count = q{SELECT count(*) FROM outbox.events WHERE topic = 'echo'};

	subscribe($_, 'echo') for $source, $target;
	publish_series($source, 'echo', 10);
	for (1 .. 3)
	{
		drain($source, 'echo', $sink->url);
		drain($target, 'echo', $back);
	}
	is(sql($source, $count) . '|' . sql($target, $count), '10|10', 'each has every event once');
};

subtest 'a saga whose participant is elsewhere' => sub {
	plan skip_all => 'the portable edition has no sagas or TCC' if is_portable();
	subscribe($source, 'commands', '', topic => 'hotel');
	subscribe($target, 'hotel');
	subscribe($target, 'replies', '', topic => 'outbox.replies.*');
	my @relays = (start_relay($source, 'commands', $sink->url, flags => ['--maintain']), start_relay($target, 'replies', $back));
	sql($source, q{SELECT outbox.define_saga('trip', '[{"name": "room", "action": {"topic": "hotel"}}]')});
	my $saga = sql($source, q{SELECT outbox.start_saga('trip', 'trip-1', '{}')});

	poll_sql($target, q{SELECT count(outbox.reply(payload, true, '{"room": 12}')) > 0 FROM outbox.consume('hotel')});
	poll_sql($source, "SELECT state FROM outbox.saga_status('$saga')", 'completed');
	is(sql($source, "SELECT results FROM outbox.saga_status('$saga')"), '{"room": {"room": 12}}', '--maintain applies the reply');
	is($_->stop, 0, 'a relay stops cleanly') for @relays;

	$saga = sql($source, q{SELECT outbox.start_saga('trip', 'trip-2', '{}')});
	sql($source, q{SELECT outbox.reply(payload) FROM outbox.consume('commands')});
	is(OutboxTest::Process->start([ qw(outbox-relay --maintain --drain -d), $back ])->finish, 0, '--maintain runs alone');
	is(sql($source, "SELECT state FROM outbox.saga_status('$saga')"), 'completed', 'for one round with --drain');
};

done_testing();
