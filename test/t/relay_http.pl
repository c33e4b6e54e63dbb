# The HTTP sink: what a request holds, and what each kind of answer leads to.

use strict;
use warnings;

use Digest::SHA       qw(hmac_sha256);
use List::Util        qw(uniq);
use MIME::Base64      qw(encode_base64);
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use PostgreSQL::Test::Utils;
use Test::More;

my $node   = start_node();
my $hook   = OutboxTest::Sink::Http->new;
my @keys   = ("\0binary\xff key of 22 byte", 'the key that replaces it');
my %signed = (OUTBOX_WEBHOOK_SECRET => join ' ', map { 'whsec_' . encode_base64($_, '') } @keys);

# Any attempt that is counted leaves a dead letter.
sub start_afresh
{
	my ($name) = @_;

	subscribe($node, $name, 'max_attempts => 1');
	$hook->forget_requests;
	$hook->answer_with(200);
	return;
}

sub publish_asking_for
{
	my ($topic, $answer) = @_;

	return sql($node, qq{SELECT outbox.publish('$topic', '{"answer": "$answer"}', 'asks-$answer')});
}

sub dead_letters
{
	my ($name) = @_;

	return sql($node, "SELECT key, error FROM outbox.dead_letters WHERE subscription = '$name' ORDER BY key");
}

subtest 'a request' => sub {
	start_afresh('request');
	my $id = sql(
		$node, q{
		SELECT outbox.publish('request', '{"n": 1.10}', E'a\r\nX-Key: é', E'b\nX-Type: "100%"', version => 3,
			headers => '{"traceparent": "00-ab-cd-01", "tracestate": "c\r\nX-State: d", "X-Own": "e"}')});
	drain($node, 'request', $hook->url . '?token=1', env => { %signed, OUTBOX_WEBHOOK_AUTHORIZATION => 'Bearer abc' });

	my ($request) = $hook->requests;
	my %headers   = %{ $request->{headers} };
	my $timestamp = delete $headers{'webhook-timestamp'};
	is($request->{path}, '/hook?token=1', 'goes to the URL');
	cmp_ok(abs($timestamp - $request->{time}), '<', 300, 'is dated');
	like(delete $headers{'ce-time'}, qr/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$/, 'has the time of the event');
	delete @headers{qw(host accept user-agent content-length)};
	is_deeply(
		\%headers,
		{
			'authorization'    => 'Bearer abc',
			'content-type'     => 'application/json',
			'idempotency-key'  => $id,
			'ce-specversion'   => '1.0',
			'ce-id'            => $id,
			'ce-source'        => '/outbox/request',
			'ce-type'          => 'b%250AX-Type:%20%22100%2525%22',
			'ce-partitionkey'  => 'a%250D%250AX-Key:%20%C3%A9',
			'ce-outboxversion' => '3',
			'ce-outboxheaders' => '{"X-Own": "e", "tracestate": "c\r\nX-State: d", "traceparent": "00-ab-cd-01"}' =~
			  s/([ "])/sprintf '%%%02X', ord $1/ger,
			'ce-traceparent'    => '00-ab-cd-01',
			'ce-tracestate'     => 'c%250D%250AX-State:%20d',
			'ce-outboxencoded'  => 'type,partitionkey,tracestate',
			'traceparent'       => '00-ab-cd-01',
			'webhook-id'        => $id,
			'webhook-signature' =>
			  join(' ', map { 'v1,' . encode_base64(hmac_sha256(qq[$id.$timestamp.{"n": 1.10}], $_), '') } @keys)
		},
		'is signed with each secret, and no attribute holds a control character');
};

subtest 'connections are reused' => sub {
	start_afresh('reuse');
	publish_series($node, 'reuse', 100, keys => 100);
	drain($node, 'reuse', $hook->url, flags => [qw(--concurrency 4)]);
	is(scalar $hook->received, 100, 'a hundred requests');
	cmp_ok(scalar uniq(map { $_->{connection} } $hook->requests), '<=', 4, 'on four connections');
};

subtest 'answers that blame the event' => sub {
	start_afresh('blame');
	publish_asking_for('blame', $_) for 400, 412, 413, 422, 431, 'endless-422', 204, 'endless-200';
	is(start_relay($node, 'blame', $hook->url, flags => ['--drain'])->finish, 6, 'a drain says that it leaves failed events');
	is( dead_letters('blame'),
		join("\n",
			(map { "asks-$_|HTTP $_ from 127.0.0.1: no\\x0d\\nthanks" } 400, 412, 413, 422, 431),
			'asks-endless-422|HTTP 422 from 127.0.0.1: ' . 'x' x 200),
		'make dead letters, with the reason; 2xx does not, even without an end');
	is(scalar(grep { $_->{answer} ne '400' } $hook->requests), 7, 'each was sent once; a 400 may need a second look');
};

# Side by side, since each has to be seen failing several times.
subtest 'answers that cost no attempt while nothing gets through' => sub {
	my @answers = qw(302 400 401 403 404 409 500 502 503 hang reset endless-503 endless-headers);
	my %relay;

	start_afresh('down');
	for my $answer (@answers)
	{
		subscribe($node, "down-$answer", 'max_attempts => 1');
		sql($node, qq{SELECT outbox.publish('down-$answer', '{"answer": "$answer"}') FROM generate_series(1, 2)});
		$relay{$answer} = start_relay(
			$node, "down-$answer", $hook->url . '?token=hunter2',
			flags => [ '--timeout', $answer eq 'hang' ? '200ms' : '60s' ]);
	}
	for my $answer (@answers)
	{
		poll_until("three rounds of $answer", sub { 6 <= grep { $_->{answer} eq $answer } $hook->requests });
		is($relay{$answer}->stop, 0, "$answer: the relay stops cleanly");
		is(sql($node, "SELECT max(attempts), bool_or(error ~ '127.0.0.1') FROM outbox.failures WHERE subscription = 'down-$answer'"),
			'0|t', 'no attempt is counted, and the database has the error');
		like(
			$relay{$answer}->messages,
			$answer =~ /401|503/ ? qr/\A\S+ outbox-relay: warning: \[down-$answer\] sink: HTTP .*\n\z/ : qr/event [-0-9a-f]{36} .* is set aside/,
			'an outage is logged once, and an event in doubt by its id');
		unlike($relay{$answer}->messages, qr/hunter2/, 'without the token');
	}
	is(scalar(grep { $_->{path} =~ /elsewhere/ } $hook->requests), 0, 'the redirect was not followed');
};

subtest 'an event that alone breaks the receiver' => sub {
	start_afresh('poison');
	publish_asking_for('poison', $_) for 400, 403, 404, 500, 502, 'reset';
	my $relay = start_relay($node, 'poison', $hook->url, env => \%signed);
	my @others;

	poll_until(
		'the blame to fall',
		sub {
			push @others, publish_series($node, 'poison', 1);
			return dead_letters('poison') =~ tr/|// == 6;
		});
	wait_until_delivered($node, 'poison');
	is(join(' ', dead_letters('poison') =~ /^(.*?)\|/mg), 'asks-400 asks-403 asks-404 asks-500 asks-502 asks-reset', 'is blamed once others go through');
	is_complete_and_ordered([ $hook->received ], \@others, 'and stops no other');
	is($relay->stop, 0, 'the relay stops cleanly');

	publish_asking_for('poison', 'endless-400');
	start_relay($node, 'poison', $hook->url, env => \%signed, flags => ['--drain'])->finish;
	like(dead_letters('poison'), qr/asks-endless-400/, 'a 400 for one event is not taken for a wrong secret');
};

subtest 'Retry-After' => sub {
	start_afresh('later');
	$hook->answer_with(429);
	publish_series($node, 'later', 1);
	my $relay = start_relay($node, 'later', $hook->url, flags => ['--drain']);

	$relay->wait_for_log(qr/HTTP 429/);
	$hook->answer_with(200);
	is($relay->finish . '|' . failures($node, 'later'), '0|0', 'costs no attempt');
	my ($first, $next) = $hook->requests;
	cmp_ok($next->{time} - $first->{time}, '>=', 1.9, 'is honoured');
	like($relay->messages, qr/the sink is working again/, 'and the recovery is logged');
};

subtest 'TLS' => sub {
	my $pem = PostgreSQL::Test::Utils::tempdir() . '/server.pem';

	system_or_bail(qw(openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1),
		'-keyout', $pem, '-out', $pem);
	my $secure = OutboxTest::Sink::Http->new(certificate => $pem);
	start_afresh('tls');
	publish_series($node, 'tls', 3);

	for my $case ([ 'an unknown issuer', $secure->url, {}, 'self.signed' ],
		[ 'another name', $secure->url =~ s/127\.0\.0\.1/localhost/r, { SSL_CERT_FILE => $pem }, 'subject name' ])
	{
		my $relay = start_relay($node, 'tls', $case->[1], env => $case->[2]);

		$relay->wait_for_log(qr/\] sink: .*$case->[3]/);
		is($relay->stop . '|' . scalar $secure->requests, '0|0', "nothing is sent to $case->[0]");
	}
	drain($node, 'tls', $secure->url, env => { SSL_CERT_FILE => $pem });
	is(scalar $secure->received, 3, 'a trusted certificate is accepted');
};

done_testing();
