# The SQS sink, against a stub: signatures, TLS, and answers that moto never gives.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Coprocess;
use OutboxTest::Relay qw(:all);
use Test::More;

my $node  = start_node();
my $tls   = certificates();
my $stub  = OutboxTest::Coprocess->start('/usr/bin/python3', 'sqs_stub.py');
my $port  = $stub->call(listen => $tls);
my $queue = "sqs://localhost:$port/123456789012/{topic}";
my $url   = "$queue?region=eu-west-1&ca_file=$tls/ca.crt";
my %keys  = (AWS_ACCESS_KEY_ID => 'test-key', AWS_SECRET_ACCESS_KEY => 'hunter2-aws');
my @login = (env => \%keys);

sub stored_ids
{
	return [ sort map { from_json_line($_->{MessageBody})->{id} } @{ $stub->call('take') } ];
}

subtest 'credentials' => sub {
	relay_sample(
		$node, "$queue?ca_file=$tls/ca.crt",
		env => {
			AWS_REGION                 => 'eu-west-1',
			AWS_ACCESS_KEY_ID_FILE     => file_with("test-key\n"),
			AWS_SECRET_ACCESS_KEY_FILE => file_with("hunter2-aws\r\n"),
			AWS_SESSION_TOKEN          => 'hunter2/token=='
		});
	is_deeply(
		[ map { @$_{qw(QueueUrl Token)} } @{ $stub->call('take') } ],
		[ "https://localhost:$port/123456789012/orders", 'hunter2/token==' ],
		'from files, with a session token, make a signature that botocore agrees with');

	is_turned_away($node, $url, 'SignatureDoesNotMatch', 'a wrong secret', env => { %keys, AWS_SECRET_ACCESS_KEY => 'hunter2-no' });
	is_turned_away($node, "$queue?region=eu-west-1&ca_file=$tls/other-ca.crt", 'certificate', 'an untrusted certificate', @login);
	is_turned_away($node, $url =~ s/localhost/127.0.0.1/r, 'certificate subject name', 'a wrong host name', @login);

	subscribe($node, 'expired');
	publish_series($node, 'expired', 1);
	$stub->call(answer_next => 403, '{"__type": "com.amazon.coral.service#ExpiredTokenException"}');
	ends_with_one_line(start_relay($node, 'expired', $url, @login), 4, 'AWS_SESSION_TOKEN has expired', 'an expired token');
	is(failures($node, 'expired'), 0, 'costs no attempt');
};

subtest 'HTTP 200 with failed entries' => sub {
	my @payloads = ('1', '{"fail": "InvalidMessageContents", "sender": true}', '3', '{"fail": "InternalError", "sender": false, "times": 1}',
		'{"fail": "RequestThrottled", "sender": true, "times": 2}');

	$stub->call('take_request_sizes');
	my @events = dead_letters_of($node, $url, [ map { "'orders', '$_'" } @payloads ], @login);
	is($stub->call('take_request_sizes')->[0], 5, 'the events share a request');
	like($events[1]{error}, qr/InvalidMessageContents/, q{the sender's fault is a refusal});
	is(scalar(grep { $_->{error} } @events), 1, q{the service's is not});
	is_deeply(stored_ids(), [ sort map { $_->{id} } @events[ 0, 2, 3, 4 ] ], 'and only what failed is sent again');
};

subtest 'a request fails for one entry' => sub {
	my @events = dead_letters_of($node, $url, [ map { "'orders', '$_'" } 1, '{"request": "InvalidMessageContents"}', 3 ], @login);

	like($events[1]{error}, qr/InvalidMessageContents/, 'the entry is found');
	is_deeply(stored_ids(), [ sort map { $_->{id} } @events[ 0, 2 ] ], 'and the others arrive');
};

subtest 'answers that confirm nothing' => sub {
	for my $answer (
		[ 200, '' ],
		[ 200, '<html>' ],
		[ 200, '{"Successful": [{"Id": "1"}, {"Id": "-1"}, {"Id": 0}, null], "Failed": 7}' ],
		[ 400, '{"__type": "com.amazonaws.sqs#RequestThrottled"}' ],
		[ 500, '{"Successful": [{"Id": "0"}]}' ])
	{
		$stub->call(answer_next => @$answer);
		my @ids = relay_events($node, $url, [q{'orders', '1'}], "@$answer costs no attempt", @login);
		is_deeply(stored_ids(), \@ids, 'and the event is sent again');
	}
};

subtest 'limits' => sub {
	$stub->call('take_request_sizes');
	relay_events($node, $url, [ (q{'many', '1'}) x 25, (q{'large', to_jsonb(repeat('x', 100000))}) x 3 ], 'many and large events', @login);
	is_deeply([ sort { $a <=> $b } @{ $stub->call('take_request_sizes') } ], [ 1, 2, 5, 10, 10 ], 'go in batches of 10, or 256 KiB');
	$stub->call('take');

	my @events = dead_letters_of($node, $url, [ q{'orders', to_jsonb(repeat('x', 1048576))}, q{'a.b', '1'}, q{'orders', '"\uffff"'} ], @login);
	like($events[0]{error}, qr/SQS takes at most/,       'too large');
	like($events[1]{error}, qr/cannot name an SQS queue/, 'an illegal name');
	like($stub->call('take')->[0]{MessageBody}, qr/"data":"\\uffff"/, 'a character that SQS forbids is escaped');
};

subtest 'bad input' => sub {
	is_bad_usage($node, $url, 'needs AWS_ACCESS_KEY_ID .*nowhere else');
	is_bad_usage($node, $url, 'AWS_SECRET_ACCESS_KEY holds a space', %keys, AWS_SECRET_ACCESS_KEY => 'hunter2 ');
	is_bad_usage($node, $queue,                                   'needs a region',   %keys);
	is_bad_usage($node, "sqs://localhost:$port/orders",           'host/account/queue', %keys);
	is_bad_usage($node, "sqs://a:hunter2\@localhost:$port/1/orders", 'host/account/queue', %keys);
	is_bad_usage($node, "sqs://localhost:$port/1/a.{topic}",      q{the queue's name}, %keys);
	is_bad_usage($node, "$url&secret=hunter2",                    'no parameter "secret"', %keys);

	my $nowhere = '127.0.0.1:' . free_port();
	is_turned_away($node, "sqs://$nowhere/1/orders?region=eu-west-1", "$nowhere: .*connect", 'a wrong address', @login);
};

done_testing();
