# The Redis sink, against redis-server.

use strict;
use warnings;

use IO::Socket::INET;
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

subtest 'several events of a key at once' => sub {
	$redis->command(qw(CONFIG RESETSTAT));
	subscribe($node, 'hot', '');
	my @published = publish_series($node, 'hot', 500, keys => 1);
	drain($node, 'hot', $url);
	is_complete_and_ordered([ map { from_json_line($_) } $redis->entries('hot') ], \@published, 'arrive in order');
	cmp_ok(($redis->command(qw(INFO stats)) =~ /total_reads_processed:(\d+)/)[0], '<', 250, 'and do not wait for each other');

	# The first event lets the relay find out what it may do. Then "a" fails in its stream, and "b" is forbidden.
	$redis->command(qw(ACL SETUSER picky on >hunter2 ~kept ~not-a-stream +@all));
	subscribe($node, 'mixed', 'max_attempts => 1', topic => '*');
	my $relay = start_relay($node, 'mixed', "redis://picky:hunter2\@$address");
	my @expected = map { $_->{id} } publish_series($node, 'kept', 1);
	wait_until_delivered($node, 'mixed');
	my @ids = split /\n/, sql(
		$node, q{
		SELECT outbox.publish(topic, '1', key)
		FROM (VALUES ('kept', 'a'), ('kept', 'c'), ('not-a-stream', 'a'), ('not-a-stream', 'a'), ('kept', 'a'),
		             ('forbidden', 'b'), ('forbidden', 'b'), ('kept', 'b'), ('kept', 'c'),
		             ('not-a-stream', 'd'), ('not-a-stream', 'd'), ('kept', 'd')) event (topic, key)});
	push @expected, @ids[ 0, 1, 8 ];
	poll_until(
		'three dead letters',
		sub {
			push @expected, map { $_->{id} } publish_series($node, 'kept', 1);
			return sql($node, q{SELECT dead FROM outbox.subscriptions WHERE name = 'mixed'}) >= 3;
		});
	poll_until('the other events', sub { $redis->command(qw(XLEN kept)) >= @expected });
	is($relay->stop, 0, 'the relay stops cleanly');
	is_deeply([ sort map { from_json_line($_)->{id} } $redis->entries('kept') ], [ sort @expected ],
		'nothing is stored behind an event that failed');
	is(sql($node, q{SELECT id FROM outbox.dead_letters WHERE subscription = 'mixed' ORDER BY key}),
		join("\n", @ids[ 2, 5, 9 ]), 'and only that one loses an attempt');
};

# Plays a server that allows only XADD, and is out of memory for every third. Returns what it has stored.
sub store_fitfully
{
	my ($listener, $count) = @_;
	my ($tries, @stored) = (0);

	while (@stored < $count && (my $client = $listener->accept))
	{
		local $/ = "\r\n";
		while (@stored < $count && (my $header = readline $client))
		{
			my @words = map { scalar readline $client } 1 .. 2 * ($header =~ /(\d+)/)[0];

			if    ($words[1] !~ /^XADD/) { print {$client} "-NOPERM\r\n" }
			elsif (++$tries % 3 == 0)    { print {$client} "-OOM\r\n" }
			else                         { print {$client} "\$3\r\n1-1\r\n"; push @stored, from_json_line($words[-1]) }
		}
	}
	return @stored;
}

subtest 'a server that fails now and then' => sub {
	my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1, Timeout => 60);

	subscribe($node, 'fitful', 'max_attempts => 1');
	my @published = publish_series($node, 'fitful', 8, keys => 1);
	my $relay     = start_relay($node, 'fitful', 'redis://127.0.0.1:' . $listener->sockport);
	is_complete_and_ordered([ store_fitfully($listener, 8) ], \@published, 'no event overtakes one that is sent again');
	$relay->stop;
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
			return sql($node, q{SELECT dead FROM outbox.subscriptions WHERE name = 'large'});
		});
	wait_until_delivered($node, 'large');
	is(sql($node, q{SELECT id FROM outbox.dead_letters WHERE subscription = 'large'}),
		$large, 'an event that makes the server hang up is found');
	is_complete_and_ordered([ $redis->received ], \@others, 'and the others go on');
};

subtest 'a server that is replaying its append-only file' => sub {
	my $slow = OutboxTest::Sink::Redis->new;

	# With this delay the replay takes half a minute or more.
	$slow->command('EVAL', q{for n = 1, 100000 do redis.call('SET', 'filler', n) end}, 0);
	$slow->stop;
	$slow->launch(qw(--key-load-delay 300));
	poll_until('the replay', sub { $slow->command('PING') =~ /LOADING/ });
	subscribe($node, 'replay', 'max_attempts => 1', topic => 'orders');
	my @published = publish_series($node, 'orders', 5);
	my $relay     = start_relay($node, 'replay', $slow->url, flags => ['--drain']);

	$relay->wait_for_log(qr/\] sink: /);
	like($relay->messages, qr/warning: .*still loading/, 'is away, though it says that it has no such file');
	$slow->stop;
	$slow->start;
	is($relay->finish, 0, 'and the relay outlasts it');
	is_complete_and_ordered([ $slow->received ], \@published, 'with nothing lost');
};

subtest 'a server without an append-only file' => sub {
	$redis->command(qw(CONFIG SET appendonly no));
	subscribe($node, 'volatile', 'max_attempts => 1');
	publish_series($node, 'volatile', 5);

	ends_with_one_line(start_relay($node, 'volatile', $url), 4, 'appendonly yes.*durable=false', 'stops the relay');
	is($redis->command(qw(XLEN volatile)) . '|' . failures($node, 'volatile'), '0|0', 'before anything is sent');
	drain($node, 'volatile', "$url?durable=false");
	is($redis->command(qw(XLEN volatile)), 5, 'unless the URL accepts the risk');
	$redis->command(qw(CONFIG SET appendonly yes));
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

	subscribe($node, 'xadd', '', topic => 'orders');
	my @published = publish_series($node, 'orders', 20, keys => 1);
	drain($node, 'xadd', "redis://relay:hunter2%2Facl\@$address");
	is_complete_and_ordered([ $redis->received ], \@published, 'a user who may only XADD sends a key one by one');

	is_turned_away($node, $url,                            'NOAUTH',    'no password');
	is_turned_away($node, "redis://:hunter2-no\@$address", 'WRONGPASS', 'a wrong password');
	is_turned_away($node, "redis://relay:hunter2%2Facl\@$address?stream=other", 'NOPERM', 'a forbidden stream');
};

done_testing();
