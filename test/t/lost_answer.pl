# A worker's ack rests on its earlier nacks and replies, which a crash or a failover could take back.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use Test::More;

# Left alone, an asynchronous commit stays in memory.
my $node = start_node(
	'primary',
	allows_streaming => 1,
	conf             => "wal_writer_delay = 10s\nwal_writer_flush_after = 1GB\nautovacuum = off\nbgwriter_lru_maxpages = 0");

# Returns the delivery, and the first of its two events as an array.
sub lease_two
{
	my ($name) = @_;

	subscribe($node, $name);
	my ($first) = publish_series($node, $name, 2);
	my ($delivery) = split /\n/, sql($node, "SELECT delivery_id FROM outbox.lease('$name', 2, '1h')");
	return ($delivery, "{$first->{id}}");
}

sub crash_after
{
	my ($call) = @_;

	sql($node, 'CHECKPOINT');
	freeze_wal_writer($node);
	sql($node, "SET synchronous_commit = off; SELECT outbox.$call");
	crash_and_restart($node);
	return;
}

for my $verb (qw(nack release))
{
	my ($delivery, $ids) = lease_two($verb);

	crash_after("$verb('$delivery', '$ids')");
	is(sql($node, "SELECT outbox.ack('$delivery')"), 1, "a $verb outlives a crash, with synchronous_commit off");
}

if (!is_portable())
{
	crash_after(q{reply('{"command_id": "c", "reply_to": "outbox.replies.elsewhere"}')});
	is(sql($node, q{SELECT count(*) FROM outbox.events WHERE topic = 'outbox.replies.elsewhere'}), 1, 'and so does a reply');
}

my $standby = start_standby($node, 'standby');

subtest 'a synchronous standby' => sub {
	my ($delivery, $ids) = lease_two('local');
	my $worker = session($node);

	sql($node, q{ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()});
	poll_sql($node, q{SELECT sync_state = 'sync' FROM pg_stat_replication});
	$standby->stop;
	$worker->query('SET synchronous_commit = local');
	$worker->start("SELECT outbox.nack('$delivery', '$ids')");
	poll_sql($node, q{SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = } . $worker->pid);
	$standby->start;
	is($worker->finish,                           $ids,    'a nack waits for it, with synchronous_commit local');
	is($worker->query('SHOW synchronous_commit'), 'local', 'and leaves the setting as it was');
	$worker->quit;
	sql($node, q{ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()});
	poll_sql($node, q{SELECT sync_state = 'async' FROM pg_stat_replication});
};

subtest 'the relay, when the promoted standby has its lease but not its nack' => sub {
	my $hook  = OutboxTest::Sink::Http->new;
	my $state = q{SELECT backlog, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'hook'};
	my $both  = sprintf 'host=%s,%s port=%d,%d dbname=postgres target_session_attrs=read-write',
	  $node->host, $standby->host, $node->port, $standby->port;

	# Each change of the receiver's answer lets both keys move on by one event.
	subscribe($node, 'hook', q{backoff => '1h', max_backoff => '1h'});
	sql(
		$node, q{
		SELECT outbox.publish('hook', jsonb_build_object('answer', answer), key)
		FROM (VALUES ('a', 'hold'), ('a', '422'), ('b', 'hold'), ('b', 'hold')) event (key, answer)});
	my $relay = start_relay($node, 'hook', $hook->url, database => $both, flags => [qw(--lease 1h)]);

	poll_until('the first of each key', sub { $hook->requests == 2 });
	$node->wait_for_catchup($standby);
	$standby->stop;
	$hook->answer_with(201);
	poll_until('the second of each key', sub { $hook->requests == 4 });
	poll_until('the nack',               sub { failures($node, 'hook') });

	crash($node);
	$standby->start;
	$standby->promote;
	is(sql($standby, $state), '4|1', 'the whole lease is open again');
	$hook->answer_with(202);
	poll_sql($standby, $state, '0|0');
	is(failures($standby, 'hook'),                           1, 'the refused event is still owed');
	is(scalar(grep { $_->{answer} eq '422' } $hook->requests), 2, 'and was tried again before the lease would have expired');
	is($relay->stop,                                         0, 'the relay stops cleanly');
};

done_testing();
