# The Kafka sink, against librdkafka's mock cluster.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Relay  qw(:all);
use OutboxTest::Sink::Kafka;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

# Kafka's error codes.
use constant {
	UNKNOWN_TOPIC         => 3,
	NOT_LEADER            => 6,
	REQUEST_TIMED_OUT     => 7,
	MESSAGE_TOO_LARGE     => 10,
	NOT_ENOUGH_REPLICAS   => 19,
	TOPIC_FORBIDDEN       => 29,
	CLUSTER_FORBIDDEN     => 31,
	OUT_OF_ORDER_SEQUENCE => 45,
	INVALID_TIMESTAMP     => 32,
	INVALID_RECORD        => 87,
	HANG_UP               => -195
};

my $kafka = OutboxTest::Sink::Kafka->new;
my $node  = run_sink_suite($kafka);
my $url   = $kafka->url;

subtest 'the mapping' => sub {
	my $id = relay_sample($node, "$url?topic=outbox.event.{topic}&compression.type=gzip");
	my ($record) = $kafka->records('outbox.event.orders');

	is_deeply([ @$record{qw(key body)} ], [ 'key 1', '{"n": 1}' ], 'the URL names the topic');
	is( $record->{timestamp},
		sql($node, "SELECT floor(extract(epoch FROM published_at) * 1000) FROM outbox.events WHERE id = '$id'"),
		q{the timestamp is the event's});
	is_deeply(
		$record->{headers},
		{
			sample_attributes($node, $id, 'ce_'),
			'content-type' => 'application/json',
			tenant         => 'acme',
			traceparent    => '00-1-2-01'
		},
		q{the headers are the attributes and the event's own});

	($id) = relay_events($node, $url, [q{'forged', '1', headers => '{"ce_id": "x", "content-type": "x"}'}], 'reserved names');
	is_deeply([ @{ ($kafka->records('forged'))[0]{headers} }{qw(ce_id content-type)} ],
		[ $id, 'application/json' ], 'do not replace an attribute');

	# Java's murmur2 of these keys is -973932308, -790332482 and 479470107.
	$kafka->server->call(create_topic => 'spread', 7);
	relay_events($node, $url, [ map { "'spread', '1', '$_'" } qw(21 foobar abc) ], 'three keys');
	is_deeply(
		{ map { $_->{key} => $_->{partition} } $kafka->records('spread') },
		{ 21 => (2**31 - 973932308) % 7, foobar => (2**31 - 790332482) % 7, abc => 479470107 % 7 },
		q{go to the partitions that Java's producer would choose});
};

subtest 'a silent cluster' => sub { outlasts_silence($node, $kafka) };

subtest 'a cluster that goes away while nothing is in flight' => sub {
	subscribe($node, 'idle', 'max_attempts => 1', topic => 'orders');
	my $relay     = start_relay($node, 'idle', $url, flags => [qw(--timeout 1h)]);
	my @published = publish_series($node, 'orders', 10);

	wait_until_delivered($node, 'idle');
	$kafka->stop;
	push @published, publish_series($node, 'orders', 10);
	$relay->wait_for_log(qr/\] sink: /);
	pass('is logged before any message times out');
	$kafka->start;
	wait_until_delivered($node, 'idle');
	is($relay->stop . '|' . failures($node, 'idle'), '0|0', 'and costs no attempt');
	is_complete_and_ordered([ $kafka->received ], \@published, 'nothing is lost or reordered');
};

my $single = OutboxTest::Sink::Kafka->new(brokers => 1, partitions => 1);

subtest 'errors that are the fault of no event' => sub {
	for my $errors ([ NOT_LEADER, REQUEST_TIMED_OUT, NOT_ENOUGH_REPLICAS, HANG_UP ], [CLUSTER_FORBIDDEN], [OUT_OF_ORDER_SEQUENCE])
	{
		my $name = "errors$errors->[0]";

		subscribe($node, $name, 'max_attempts => 1', topic => 'orders');
		my @published = publish_series($node, 'orders', 30);
		$single->server->call(fail_next_requests => @$errors);
		drain($node, $name, $single->url);
		is(failures($node, $name), 0, "@$errors cost no attempt");
		is_complete_and_ordered([ $single->received ], \@published, 'and nothing is lost or reordered');
	}
};

subtest 'the broker refuses a batch for one record' => sub {
	for my $case ([ MESSAGE_TOO_LARGE, qr/too large/ ], [ INVALID_RECORD, qr/validate record/ ],
		[ INVALID_TIMESTAMP, qr/timestamp/ ])
	{
		my ($code, $pattern) = @$case;
		my $before = () = $single->received;

		# The whole batch fails, then its first record passes alone, and its second fails.
		$single->server->call(fail_next_requests => $code, 0, $code);
		my @events = dead_letters_of($node, $single->url . '?linger.ms=200', [ map { "'orders', '1', '$_'" } qw(a b c) ]);
		my @received = map { $_->{id} } $single->received;

		like($events[1]{error}, $pattern, 'the record is found');
		is_deeply([ @received[ $before .. $#received ] ], [ map { $_->{id} } @events[ 0, 2 ] ], 'and the others arrive');
	}
};

subtest 'topics that cannot be used' => sub {
	# A real broker lists no partitions beside an error.
	$single->server->call(create_topic    => forbidden => 0);
	$single->server->call(set_topic_error => missing   => UNKNOWN_TOPIC);
	$single->server->call(set_topic_error => forbidden => TOPIC_FORBIDDEN);

	my @events = dead_letters_of($node, $single->url, [ q{'a b', '1'}, q{repeat('t', 250), '1'}, q{'missing', '1'}, q{'orders', '1'} ],
		flags => [ '--timeout', '8s' ]);
	like($_->{error},       qr/a name has up to 249/,     'an illegal name') for @events[ 0, 1 ];
	like($events[2]{error}, qr/"missing": .*nknown topic/, 'a missing topic');
	is($events[3]{error}, undef, 'hold back no other');

	is_turned_away($node, $single->url . '?topic=missing', '"missing": .*nknown topic', 'a missing topic in the URL',
		flags => [ '--timeout', '8s' ]);
	is_turned_away($node, $single->url . '?topic=forbidden', 'authorization failed', 'a forbidden one');
};

subtest 'TLS and SASL' => sub {
	my $tls     = certificates();
	my $port    = $single->server->call(add_front => $tls, 'relay', 'hunter2-kafka');
	my $client  = "security.protocol=sasl_ssl&ssl.certificate.location=$tls/client.crt&ssl.key.location=$tls/client.key";
	my $trusted = "$client&ssl.ca.location=$tls/ca.crt";
	my $file    = file_with("\xef\xbb\xbf# Production\r\n\r\n sasl.username = relay \r\nsasl.password=hunter2-kafka\r\n"
		  . "sasl.mechanism=PLAIN\r\n" . $trusted =~ s/&/\r\n/gr);
	my @ids = (
		relay_sample($node, "kafka://relay:hunter2-kafka\@localhost:$port?$trusted"),
		relay_sample($node, "kafka://relay\@localhost:$port?$trusted", env => { OUTBOX_KAFKA_PASSWORD => 'hunter2-kafka' }),
		relay_sample($node, "kafka://localhost:$port", env => { OUTBOX_KAFKA_PROPERTIES_FILE => $file }));
	is_deeply([ map { $_->{id} } ($single->received)[ -3 .. -1 ] ], \@ids, 'the password comes from each source');

	is($single->server->call('was_asked_to_create_topics'), 0, 'the broker may not create a mistyped topic');
	relay_sample($node, "kafka://relay:hunter2-kafka\@localhost:$port?$trusted&allow.auto.create.topics=true");
	is($single->server->call('was_asked_to_create_topics'), 1, 'unless the URL allows it');

	my $v4 = 'broker.address.family=v4';
	is_turned_away($node, "kafka://relay:hunter2-no\@localhost:$port?$trusted&$v4", 'wrong user or password', 'a wrong password');
	is_turned_away(
		$node, "kafka://relay:hunter2-kafka\@localhost:$port?$trusted&$v4&sasl.mechanism=SCRAM-SHA-512",
		$single->server->call('library_version') < 0x0206_0100 ? 'Kafka 4 .*librdkafka 2.6.1' : 'wrong user',
		'a failed SCRAM login');
	is_turned_away($node, "kafka://relay:hunter2-kafka\@localhost:$port?$client&ssl.ca.location=$tls/other-ca.crt&$v4",
		'certificate verify failed', 'an untrusted certificate');
	is_turned_away($node, "kafka://relay:hunter2-kafka\@127.0.0.1:$port?$trusted", 'certificate verify failed', 'a wrong host name');
};

subtest 'bad input' => sub {
	is_bad_usage($node, "$url/orders",                  'has no path');
	is_bad_usage($node, "$url?topic=a:{topic}",         '"topic" can hold only');
	is_bad_usage($node, "$url?sasl.pasword=hunter2",    'property "sasl.pasword"');
	is_bad_usage($node, "$url?linger.ms=soon",          'property "linger.ms"');
	is_bad_usage($node, "$url?acks=0",                  '"acks" cannot be 0');
	is_bad_usage($node, "$url?acks=1",                  'acks.*enable.idempotence');
	is_bad_usage($node, "$url?transactional.id=a",      '"transactional.id" cannot be used');
	is_bad_usage($node, "$url?sasl.password=hunter2",   'needs "security.protocol"');
	is_bad_usage($node, "$url?delivery.report.only.error=true", 'no event would be confirmed');
	is_bad_usage($node, "$url?security.protocol=ssl&ssl.ca.location=/nonexistent", 'ssl.ca.location');
	is_bad_usage($node, $url, 'line 2 of OUTBOX_KAFKA_PROPERTIES', OUTBOX_KAFKA_PROPERTIES => "acks=all\nhunter2");

	my $nowhere = '127.0.0.1:' . free_port();
	is_turned_away($node, "kafka://$nowhere", "$nowhere.*Connection refused", 'a wrong address');
};

done_testing();
