# The SQS sink with a role's credentials, from stubs of STS and of a container's agent.
#
# Every address here is on loopback, also those that the relay should refuse.  That is why no test sets
# AWS_CONTAINER_CREDENTIALS_RELATIVE_URI, whose host is fixed.

use strict;
use warnings;

use OutboxTest         qw(:all);
use OutboxTest::Broker qw(:all);
use OutboxTest::Coprocess;
use OutboxTest::Relay qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

my $node  = start_node();
my $tls   = certificates();
my $stub  = OutboxTest::Coprocess->start('/usr/bin/python3', 'sqs_stub.py');
my $port  = $stub->call(listen => $tls);
my $plain = $stub->call(listen => undef);
my $url   = "sqs://localhost:$port/123456789012/{topic}?region=eu-west-1&ca_file=$tls/ca.crt";
my $role  = 'arn:aws:iam::123456789012:role/relay+1';

my $token_file = file_with('');
my %variables  = (
	container => {
		AWS_CONTAINER_CREDENTIALS_FULL_URI     => "http://127.0.0.1:$plain/v1/credentials",
		AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE => $token_file,

		# The token must not pass through a proxy.  Nothing listens at this one.
		http_proxy => 'http://127.0.0.1:' . free_port()
	},
	identity => {
		AWS_WEB_IDENTITY_TOKEN_FILE => $token_file,
		AWS_ROLE_ARN                => $role,
		AWS_ENDPOINT_URL_STS        => "https://localhost:$port"
	});

# As the kubelet does: the file is replaced, and from then on the new token is the valid one.
sub rotate_token
{
	my ($token, $lifetime) = @_;

	rename file_with("$token\n"), $token_file or BAIL_OUT("cannot rename: $!");
	return $stub->call(expect_identity => $token, $lifetime);
}

# Returns the session token that the event was sent with.
sub send_one
{
	my ($subscription) = @_;

	publish_series($node, $subscription, 1);
	wait_until_delivered($node, $subscription);
	return $stub->call('take')->[0]{Token};
}

for my $source (sort keys %variables)
{
	subtest $source => sub {
		subscribe($node, $source, 'max_attempts => 1');
		rotate_token('hunter2+first', 3600);
		my $relay = start_relay($node, $source, $url, env => $variables{$source});
		my $first = send_one($source);

		is(send_one($source), $first, 'credentials sign requests, and are kept while they are fresh');
		is_deeply(
			$stub->call('take_logins'),
			[
				$source eq 'container' ? { path => '/v1/credentials' } : {
					Action           => 'AssumeRoleWithWebIdentity',
					Version          => '2011-06-15',
					RoleArn          => $role,
					RoleSessionName  => 'outbox-relay',
					WebIdentityToken => 'hunter2+first'
				}
			],
			'after one request for them');

		rotate_token('hunter2+second', 4);
		$stub->call(answer_next => 403, qq({"__type": "ExpiredTokenException", "message": "Expired.\\n\\ntoken:$first"}));
		my $renewed = send_one($source);
		isnt($renewed, $first, 'they are renewed, with the rotated token, when SQS says that they have expired');

		rotate_token('hunter2+third', 3600);
		poll_until('new credentials', sub { send_one($source) ne $renewed });
		pass('and, unasked, when their time is running out');
		is($relay->stop . '|' . failures($node, $source), '0|0', 'at no attempt');
		unlike($relay->messages, qr/hunter2/, 'and no secret is logged');

		$stub->call(expect_identity => 'another', 3600);
		is_turned_away($node, $url, 'could not get credentials.*not this pod', 'a refusal', env => $variables{$source});
		$stub->call('take_logins');
	};
}

subtest 'a renewal that fails' => sub {
	subscribe($node, 'outage', 'max_attempts => 1');
	rotate_token('hunter2+first', 14);
	my $relay = start_relay($node, 'outage', $url, env => $variables{container});
	my $first = send_one('outage');

	$stub->call(expect_identity => 'another', 3600);
	$stub->call('take_logins');
	poll_until('a renewal', sub { send_one('outage') && @{ $stub->call('take_logins') } });
	is(send_one('outage'), $first, 'leaves the old credentials in use');
	$relay->stop;
};

subtest 'keys come first' => sub {
	$stub->call('take_logins');
	relay_sample($node, $url,
		env => {
			(map { %$_ } values %variables),
			AWS_ACCESS_KEY_ID     => 'test-key',
			AWS_SECRET_ACCESS_KEY => 'hunter2-aws',
			AWS_SESSION_TOKEN     => ''
		});
	is_deeply([ $stub->call('take')->[0]{Token}, $stub->call('take_logins') ], [ undef, [] ], 'and an empty token is unset');
};

subtest 'bad input' => sub {
	my %identity = %{ $variables{identity} };

	# This spelling of loopback stands for any host that is not on the list.
	is_bad_usage($node, $url, 'FULL_URI must be', AWS_CONTAINER_CREDENTIALS_FULL_URI => "http://[::ffff:127.0.0.1]:$plain/");
	is_bad_usage($node, $url, 'AWS_ENDPOINT_URL_STS must be', %identity, AWS_ENDPOINT_URL_STS => "ftp://127.0.0.1:$plain");
	is_bad_usage($node, $url, 'needs AWS_ROLE_ARN', %identity, AWS_ROLE_ARN => '');
	is_bad_usage($node, $url, 'could not read .*none', %identity, AWS_WEB_IDENTITY_TOKEN_FILE => "$tls/none");
};

done_testing();
