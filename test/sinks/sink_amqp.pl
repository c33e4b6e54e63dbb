# The AMQP sink, against RabbitMQ: Debian's, or the one that RABBITMQ_PREFIX names.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Relay  qw(:all);
use OutboxTest::Sink::Amqp;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $rabbit  = OutboxTest::Sink::Amqp->new;
my $node    = run_sink_suite($rabbit);
my $url     = $rabbit->url;
my $address = $rabbit->address;
my $nowhere = '127.0.0.1:' . free_port();

sub last_ids
{
	my ($count) = @_;

	return [ map { $_->{id} } ($rabbit->received)[ -$count .. -1 ] ];
}

subtest 'the mapping' => sub {
	$rabbit->declare('bound', undef, 'amq.topic', 'outbox.event.*');
	my $id        = relay_sample($node, "$url/%2F?exchange=amq.topic&routing_key=outbox.event.{topic}");
	my ($message) = $rabbit->messages('bound');
	my $seconds   = sql($node, "SELECT floor(extract(epoch FROM published_at)) FROM outbox.events WHERE id = '$id'");

	is_deeply(
		[ @$message{qw(routing_key body message_id type content_type delivery_mode timestamp)} ],
		[ 'outbox.event.orders', '{"n": 1}', $id, 'placed', 'application/json', 2, $seconds ],
		'the URL names the exchange and routing key, and the message is persistent');
	is_deeply(
		$message->{headers},
		{ sample_attributes($node, $id, 'cloudEvents_'), tenant => 'acme', traceparent => '00-1-2-01' },
		q{the headers are the attributes and the event's own});

	($id) = relay_events($node, $url,
		[q{'orders', '1', headers => jsonb_build_object('CC', 'bound', 'cloudEvents_id', 'x', repeat('n', 300), 'x', 'empty', '')}],
		'headers that the broker would act on or refuse');
	my $headers = ($rabbit->received)[-1]{headers};
	is_deeply([ $headers->{cloudEvents_id}, grep { !/^cloudEvents_/ } keys %$headers ], [ $id, 'empty' ], 'are left out');
};

subtest 'a stream queue' => sub {
	my @names = map { "x-amqp-1.0-$_" } qw(properties app-properties message-annotations footer);

	$rabbit->declare('stream', { 'x-queue-type' => 'stream' });
	relay_events($node, $url,
		[ (map { qq{'stream', '1', headers => '{"$_": "text"}'} } @names), q{'stream', '"text"', type => 'amqp-1.0'} ],
		'takes events with headers, or a type, that RabbitMQ would decode as AMQP 1.0');
};

subtest 'one message closes the channel, or is returned' => sub {
	my @bad    = (q{'orders', to_jsonb(repeat('x', 200001))}, q{'unroutable', '1'}, q{repeat('t', 255), '1'});
	my @events = dead_letters_of($node, $url, [ map { (q{'orders', '1'}, $_) } @bad, q{'orders', '2'} ]);
	my %stored = map { $_->{id} => 1 } $rabbit->received;

	like($events[1]{error}, qr/406 .*larger than/,                     'too large');
	like($events[3]{error}, qr/no queue takes routing key "unroutable"/, 'unroutable');
	is(join('', map { $_->{error} ? 'x' : $stored{ $_->{id} } ? '.' : '?' } @events), '.x.x.x..', 'only those are refused');

	my ($long) = dead_letters_of($node, "$url?routing_key=a.{topic}", [ $bad[2] ]);
	like($long->{error}, qr/longer than 255 bytes/, 'a routing key that the protocol cannot carry');
};

subtest 'a full queue' => sub {
	my %full = ('x-max-length' => 0, 'x-overflow' => 'reject-publish');

	$rabbit->declare('full', \%full);
	is_turned_away($node, "$url?routing_key=full", 'a queue is full', 'a nack');

	# Each try leaves a copy in the queue that has room.
	$rabbit->declare($_, $_ eq 'full' ? \%full : undef, 'amq.direct', 'shared') for qw(full neighbour);
	subscribe($node, 'shared', 'max_attempts => 1');
	my @published = publish_series($node, 'shared', 100, keys => 100);
	my $relay     = start_relay($node, 'shared', "$url?exchange=amq.direct&routing_key=shared");
	poll_until('three repeats', sub { $rabbit->messages('neighbour') >= @published + 3 });
	$relay->stop;
	cmp_ok(scalar $rabbit->messages('neighbour'), '<', 120, 'its neighbour gets one repeat a try, not one of every event');
	is(sql($node, q{SELECT dead FROM outbox.subscriptions WHERE name = 'shared'}), 0, 'which cost no attempt');
};

subtest 'a memory alarm' => sub {
	my @flags = (flags => [qw(--timeout 2s)]);

	$rabbit->declare('alarm');
	subscribe($node, $_, 'max_attempts => 1') for qw(alarm large);
	my @published = publish_series($node, 'alarm', 100, keys => 100);

	# This one fills the socket's buffers, so the relay is still writing when the broker stops reading.
	sql($node, q{SET outbox.max_payload = '32MB'; SELECT outbox.publish('large', to_jsonb(repeat('x', 16000000)))});

	$rabbit->set_memory_alarm(1);
	my $connections = $rabbit->connections_so_far;
	my ($relay, $writer) = map { start_relay($node, $_, $url, @flags) } qw(alarm large);
	$relay->wait_for_log(qr/blocked .*low on memory/);
	$writer->wait_for_log(qr/stopped reading/);
	$rabbit->set_memory_alarm(0);

	wait_until_delivered($node, $_) for qw(alarm large);
	is_deeply([ sort map { $_->{id} } $rabbit->messages('alarm') ], [ sort map { $_->{id} } @published ],
		'each event arrives once');
	is($rabbit->connections_so_far - $connections, 2,     'each relay waited on its one connection');
	is($relay->stop . '|' . $writer->stop,         '0|0', 'and stops cleanly');
};

subtest 'a silent broker' => sub { outlasts_silence($node, $rabbit) };

subtest 'authentication' => sub {
	my @ids = (
		relay_sample($node, "amqp://relay:hunter2%2Fmq\@$nowhere,$address"),
		relay_sample($node, "amqp://relay\@$address", env => { OUTBOX_AMQP_PASSWORD_FILE => file_with("hunter2/mq\n") }));
	is_deeply(last_ids(2), \@ids, 'a password from the URL or a file, at the first host that answers');

	my $relay = "amqp://relay:hunter2%2Fmq\@$address";
	is_turned_away($node, "amqp://relay:hunter2-no\@$address", '403 ACCESS_REFUSED', 'a wrong password');
	is_turned_away($node, "$relay/closed",                     "vhost 'closed' refused", 'a forbidden virtual host');
	is_turned_away($node, "$relay?exchange=amq.topic&routing_key=other", "access to topic 'other'", 'a forbidden routing key');
};

subtest 'TLS' => sub {
	my $tls  = certificates();
	my $port = $rabbit->tls_port;
	my @ids  = (
		relay_sample($node, "amqps://localhost:$port?ca_file=$tls/ca.crt"),
		relay_sample($node, "amqps://localhost:$port", env => { SSL_CERT_FILE => "$tls/ca.crt" }),
		relay_sample($node, "amqps://localhost:$port?ca_file=$tls/ca.crt&cert_file=$tls/client.crt&key_file=$tls/client.key"));
	is_deeply(last_ids(3), \@ids, q{with a given CA, the system's, or a client certificate});

	is_turned_away($node, "amqps://localhost:$port?ca_file=$tls/ca.crt&cert_file=$tls/server.crt&key_file=$tls/server.key",
		'403 ACCESS_REFUSED', 'the certificate of no user');
	is_turned_away($node, "amqps://localhost:$port?ca_file=$tls/other-ca.crt", 'cert verification failed', 'an untrusted certificate');
	is_turned_away($node, "amqps://127.0.0.1:$port?ca_file=$tls/ca.crt", 'hostname verification failed', 'a wrong host name');
	is_bad_usage($node, "amqps://localhost:$port?ca_file=$tls/none",         'could not read ca_file');
	is_bad_usage($node, "amqps://localhost:$port?ca_file=$tls/ca.key",       'could not load ca_file');
	is_bad_usage($node, "amqps://localhost:$port?cert_file=$tls/client.crt", 'must be given together');
	is_bad_usage($node, "$url?ca_file=$tls/ca.crt",                          'does not ask for TLS');
};

subtest 'bad input' => sub {
	is_bad_usage($node, "$url?exchange={topic}",          'names one exchange');
	is_bad_usage($node, "$url?exchange=" . 'x' x 256,     'at most 255 bytes');
	is_bad_usage($node, "$url?queue=orders",              'no parameter "queue"');
	is_bad_usage($node, "amqp://relay:hunter2#\@$address", 'write "#" as %23');
	is_bad_usage($node, "amqp://$nowhere/hunter2\@$address", 'write "/" as %2F');
	is_bad_usage($node, "amqp://relay\@$address",         'a user and no password');
	is_turned_away($node, "amqp://relay:hunter2\@$nowhere", "$nowhere: could not connect",  'a wrong address');
	is_turned_away($node, "$url?exchange=missing",          "no exchange 'missing'",        'a missing exchange');
	is_turned_away($node, "$url?routing_key=missing",       'no queue takes routing key "missing"', 'an unroutable key in the URL');
};

done_testing();
