# The NATS sink, against nats-server.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Relay  qw(:all);
use OutboxTest::Sink::Nats;
use OutboxTest::SinkSuite qw(run_sink_suite);
use PostgreSQL::Test::Utils;
use Test::More;

my $nats = OutboxTest::Sink::Nats->new;
my $node = run_sink_suite($nats);
my $url  = $nats->url;

sub ids_in
{
	my ($server) = @_;

	return [ map { $_->{id} } $server->received ];
}

subtest 'the mapping' => sub {
	my $id       = relay_sample($node, "$url?subject=outbox.event.{topic}");
	my $message  = ($nats->received)[-1];
	my %expected = sample_attributes($node, $id, 'ce-');

	like(delete $message->{headers}{'Nats-Msg-Id'}, qr/^$id/, 'the deduplication id begins with the id');
	s/([ "])/sprintf '%%%02X', ord $1/ge for values %expected;
	is_deeply([ @$message{qw(subject body)} ], [ 'outbox.event.orders', '{"n": 1}' ], 'the URL names the subject');
	is_deeply(
		$message->{headers},
		{
			%expected,
			'ce-datacontenttype' => 'application/json',
			tenant               => 'acme',
			traceparent          => '00-1-2-01'
		},
		q{the headers are the attributes and the event's own});

	($id) = relay_events($node, $url,
		[q{'orders', '1', 'Nats-Msg-Id', headers => '{"Nats-Expected-Stream": "x", "ce-id": "x", "a:b": "x", "two": "a\r\nb: c"}'}],
		'headers that the server would act on or misread');
	$message = ($nats->received)[-1];
	is_deeply([ @$message{qw(id key)}, grep { !/^ce-/ } keys %{ $message->{headers} } ], [ $id, 'Nats-Msg-Id', 'Nats-Msg-Id' ],
		'are left out');
};

subtest 'the window for repeats' => sub {
	subscribe($node, $_, 'max_attempts => 1', topic => 'orders') for qw(first second);
	my ($since, $id) = split /\n/, sql($node, q{SELECT now(); SELECT outbox.publish('orders', '1')});
	my $copies = sub { scalar grep { $_ eq $id } @{ ids_in($nats) } };

	# A copy of the database has not seen the ack, as after a crash of the relay.
	sql($node, 'CREATE DATABASE unacked TEMPLATE postgres', db => 'template1');
	drain($node, 'first', $url, db => $_) for qw(postgres unacked);
	is($copies->(), 1, 'drops an event that is sent again');
	drain($node, 'second', $url);
	is($copies->(), 2, 'but not that of a second subscription');
	sql($node, "SELECT outbox.seek('first', '$since')");
	drain($node, 'first', $url);
	is($copies->(), 3, 'nor a replay');
};

# nats-server 2.10 remembers the id of a message that a full replicated stream did not store.
subtest 'a duplicate of a message that was never stored' => sub {
	my $relay;

	subscribe($node, 'replicated', 'max_attempts => 1');
	publish_series($node, 'replicated', 1);
	my @ids = $nats->answer_as_stream(
		'replicated',
		sub { $relay = start_relay($node, 'replicated', "$url?subject=replicated", flags => ['--drain']) },
		'{"stream": "s", "seq": 0, "duplicate": true}',
		'{"stream": "s", "seq": 0, "error": {"code": 503, "err_code": 10077, "description": "maximum messages exceeded"}}',
		'{"stream": "s", "seq": 0, "error": {"code": 409, "err_code": 10158, "description": "id is in process"}}',
		'{"stream": "s", "seq": 1}');

	is($relay->finish . '|' . failures($node, 'replicated'), '0|0', 'is sent until it has a sequence number');
	is_deeply([ map { defined $_ ? 'id' : 'none' } @ids ], [qw(id none id none)], 'and without the id that is in the way');
};

subtest 'events that are refused' => sub {
	$nats->add_stream(small => subjects => ['small'], max_msg_size => 1000);
	my @cases = (
		[ q{'orders', to_jsonb(repeat('x', 1100000))}, 'max_payload' ],
		[ q{'small', to_jsonb(repeat('x', 1000))},     'exceeds maximum' ],
		[ q{'a b', '1'},                               'holds a space' ],
		[ q{'orders.>', '1'},                          'a wildcard' ],
		[ q{'orders..a', '1'},                         'is empty' ],
		[ q{'$JS.API.STREAM.PURGE.orders', '{}'},      q{the server's own} ]);
	my @events = dead_letters_of($node, $url, [ (map { $_->[0] } @cases), q{'orders', '1'} ]);

	like($events[$_]{error}, qr/$cases[$_][1]/, $cases[$_][1]) for 0 .. $#cases;
	is(ids_in($nats)->[-1], $events[-1]{id}, 'hold back no other');

	$nats->add_stream(full => subjects => ['full'], max_bytes => 1, discard => 'new');
	is_turned_away($node, "$url?subject=full",      'maximum bytes exceeded', 'a full stream');
	is_turned_away($node, "$url?subject=no-stream", 'no stream takes',        'a subject in the URL that no stream takes');
};

subtest 'a silent server' => sub { outlasts_silence($node, $nats) };

subtest 'a user and password' => sub {
	my $server = OutboxTest::Sink::Nats->new(
		login => { user => 'test', pass => 'test' },
		conf  => 'authorization { users: [{user: test, password: test},'
		  . ' {user: relay, password: "hunter2/n", permissions: {publish: [orders, no-stream]}}] }');
	my $address = '127.0.0.1:' . $server->port;
	my $nowhere = '127.0.0.1:' . free_port();
	my @ids     = (
		relay_sample($node, "nats://relay:hunter2%2Fn\@$nowhere,$address"),
		relay_sample($node, "nats://relay\@$address", env => { OUTBOX_NATS_PASSWORD_FILE => file_with("hunter2/n\n") }));

	is_deeply(ids_in($server), \@ids, 'from the URL or a file, at any host that answers');

	subscribe($node, 'publisher', 'max_attempts => 1', topic => '*');
	my $lost   = sql($node, q{SELECT outbox.publish('no-stream', '1')});
	my $relay  = start_relay($node, 'publisher', "nats://relay:hunter2%2Fn\@$address", flags => [qw(--timeout 1h)]);
	my @others;
	poll_until(
		'a dead letter',
		sub {
			push @others, publish_series($node, 'orders', 1);
			return sql($node, q{SELECT dead FROM outbox.subscriptions WHERE name = 'publisher'});
		});
	wait_until_delivered($node, 'publisher');
	$relay->stop;
	like(sql($node, q{SELECT id, error FROM outbox.dead_letters WHERE subscription = 'publisher'}),
		qr/\A$lost\|.*no stream takes/, 'a user who may only publish finds the event that has no stream');
	is_complete_and_ordered([ $server->received ], \@others, 'and the others go on');

	is_turned_away($node, "nats://relay:hunter2-no\@$address", 'Authorization Violation', 'a wrong password');
	is_turned_away($node, "nats://relay:hunter2%2Fn\@$address?subject=outbox.a", 'Permissions Violation', 'a forbidden subject');
	is_turned_away($node, "nats://relay:hunter2\@$nowhere", "$nowhere: could not connect", 'a wrong address');
};

subtest 'a token' => sub {
	my $server = OutboxTest::Sink::Nats->new(login => { auth_token => 'hunter2-t' }, conf => 'authorization { token: "hunter2-t" }');
	my @ids    = (
		relay_sample($node, $server->url =~ s{//}{//hunter2-t\@}r),
		relay_sample($node, $server->url, env => { OUTBOX_NATS_TOKEN => 'hunter2-t' }));

	is_deeply(ids_in($server), \@ids, 'from the URL or the environment');
	is_turned_away($node, $server->url =~ s{//}{//hunter2-no\@}r, 'Authorization Violation', 'a wrong token');
};

subtest 'a credentials file' => sub {
	my $folder = PostgreSQL::Test::Utils::tempdir();

	system_or_bail('/usr/bin/python3', 'test/sinks/servers/nats_operator.py', $folder);
	my $server = OutboxTest::Sink::Nats->new(login => { jwt => slurp_file("$folder/bearer.jwt") }, conf => slurp_file("$folder/conf"));
	my $id     = relay_sample($node, $server->url . "?creds_file=$folder/user.creds");

	is_deeply(ids_in($server), [$id], 'is accepted');
	is_turned_away($node, $server->url . "?creds_file=$folder/stranger.creds", 'Authorization Violation', 'one of another account');
};

subtest 'TLS' => sub {
	my $tls    = certificates();
	my $server = OutboxTest::Sink::Nats->new(
		conf => qq(tls { cert_file: "$tls/server.crt", key_file: "$tls/server.key", ca_file: "$tls/ca.crt", verify: true, timeout: 60 }),
		tls  => { SSL_ca_file => "$tls/ca.crt", SSL_cert_file => "$tls/client.crt", SSL_key_file => "$tls/client.key" });
	my $port   = $server->port;
	my $client = "tls=true&cert_file=$tls/client.crt&key_file=$tls/client.key";
	my @ids    = (
		relay_sample($node, "nats://localhost:$port?$client&ca_file=$tls/ca.crt"),
		relay_sample($node, "nats://localhost:$port?$client", env => { SSL_CERT_FILE => "$tls/ca.crt" }));

	is_deeply(ids_in($server), \@ids, q{with a client certificate, and a given CA or the system's});
	is_turned_away($node, "nats://localhost:$port?$client&ca_file=$tls/other-ca.crt", 'certificate', 'an untrusted certificate');
	is_turned_away($node, "nats://127.0.0.1:$port?$client&ca_file=$tls/ca.crt",       'mismatch',    'a wrong host name');
	is_turned_away($node, "$url?tls=true", '(?i)secure connection not available', 'a server without TLS');
	is_bad_usage($node, "$url?tls=true&ca_file=$tls/ca.key", 'could not use ca_file');
};

subtest 'bad input' => sub {
	is_bad_usage($node, "$url/orders",                'has no path');
	is_bad_usage($node, "$url?subject=a.*",           'cannot be a subject');
	is_bad_usage($node, "$url?tls=maybe",             'must be true or false');
	is_bad_usage($node, "$url?token=hunter2",         'no parameter "token"');
	is_bad_usage($node, "$url?creds_file=/nonexistent", 'could not read creds_file');
	is_bad_usage($node, $url, 'needs a user', OUTBOX_NATS_PASSWORD => 'hunter2');
	is_bad_usage($node, $url =~ s{//}{//a:hunter2\@}r, 'give one of', OUTBOX_NATS_TOKEN => 'hunter2');
};

done_testing();
