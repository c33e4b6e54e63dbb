# The Redis sink, against redis-server.

use strict;
use warnings;

use JSON::PP           qw(decode_json);
use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Relay  qw(:all);
use OutboxTest::Sink::Redis;
use OutboxTest::SinkSuite qw(run_sink_suite);
use Test::More;

my $redis   = OutboxTest::Sink::Redis->new;
my $node    = run_sink_suite($redis);
my $url     = $redis->url;
my $address = $redis->address;

subtest 'the mapping' => sub {
	my $id = relay_sample($node, "$url/3?stream=outbox.event.{topic}");

	is_deeply(
		[ map { decode_json($_) } $redis->entries('outbox.event.orders', 3) ],
		[ +{ sample_attributes($node, $id, ''), datacontenttype => 'application/json', data => { n => 1 } } ],
		'the URL chooses the database and the stream, and the entry is the CloudEvent');

	relay_events($node, $url, [q{E'a b\r\n%s', '1'}], 'a topic may hold anything');
	is(scalar $redis->entries("a b\r\n%s"), 1, 'and names the stream as it is');

	relay_events($node, "$url?stream=short&maxlen=10", [q{'orders', '1') FROM generate_series(1, 500}], 'maxlen');
	my $length = $redis->command(qw(XLEN short));
	ok($length >= 10 && $length <= 110, 'trims the stream, to within one node');
};

subtest 'a silent server' => sub { outlasts_silence($node, $redis) };

subtest 'a server that cannot store' => sub {
	is_turned_away($node, "$url?stream=not-a-stream", 'WRONGTYPE', 'a fixed name that is no stream');
	$redis->command(qw(CONFIG SET maxmemory 1));
	is_turned_away($node, $url, 'OOM', 'a full server');
	$redis->command(qw(CONFIG SET maxmemory 0));

	$redis->command(qw(CONFIG SET proto-max-bulk-len 1mb));
	subscribe($node, 'large', 'max_attempts => 1', topic => 'orders');
	my $large = sql($node, q{SELECT outbox.publish('orders', to_jsonb(repeat('x', 3000000)))});
	my $relay = start_relay($node, 'large', $url);
	my @others;
	poll_until(
		'a dead letter',
		sub {
			push @others, publish_series($node, 'orders', 1);
			return failures($node, 'large');
		});
	wait_until_delivered($node, 'large');
	is(sql($node, q{SELECT id FROM outbox.dead_letters WHERE subscription = 'large'}),
		$large, 'an event that makes the server hang up is found');
	is_complete_and_ordered([ $redis->received ], \@others, 'and the others go on');
};

subtest 'bad input' => sub {
	is_bad_usage($node, "rediss://:hunter2\@$address", 'has no TLS');
	is_bad_usage($node, "$url/orders",                 'is a database number');
	is_bad_usage($node, "$url,$address",               'one host');
	is_bad_usage($node, "$url?maxlen=0",               '"maxlen" must be a number');
	is_bad_usage($node, "$url?stream={Topic}",         'no braces but those of');
	is_bad_usage($node, "$url?password=hunter2",       'no parameter "password"');
	is_bad_usage($node, "redis://hunter2\@$address",   'a user and no password');
	is_bad_usage($node, "redis://:hunter2/x\@$address", 'write "/" as %2F');
	is_bad_usage($node, "redis://:hunter2\@$address",  'given both', OUTBOX_REDIS_PASSWORD => 'hunter2');

	my $nowhere = '127.0.0.1:' . free_port();
	is_turned_away($node, "redis://:hunter2\@$nowhere", "$nowhere: could not connect", 'a wrong address');
	is_turned_away($node, "$url/99",                    'SELECT failed',               'a wrong database');
};

subtest 'authentication' => sub {
	$redis->command(qw(ACL SETUSER relay on >hunter2/acl ~orders +xadd));
	$redis->command(qw(CONFIG SET requirepass hunter2-all));
	local $ENV{REDISCLI_AUTH} = 'hunter2-all';

	my @ids = (
		relay_sample($node, "redis://:hunter2-all\@$address"),
		relay_sample($node, "redis://relay:hunter2%2Facl\@$address"),
		relay_sample($node, $url,                      env => { OUTBOX_REDIS_PASSWORD      => 'hunter2-all' }),
		relay_sample($node, "redis://relay\@$address", env => { OUTBOX_REDIS_PASSWORD_FILE => file_with("hunter2/acl\r\n") }));
	is_deeply([ map { $_->{id} } ($redis->received)[ -4 .. -1 ] ], \@ids, 'a password or a user, from each source');

	is_turned_away($node, $url,                            'NOAUTH',    'no password');
	is_turned_away($node, "redis://:hunter2-no\@$address", 'WRONGPASS', 'a wrong password');
	is_turned_away($node, "redis://relay:hunter2%2Facl\@$address?stream=other", 'NOPERM', 'a forbidden stream');
};

done_testing();
