# The payments service in examples/payments honours Idempotency-Key.

use strict;
use warnings;

use IO::Socket::INET;
use OutboxTest qw(:all);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
sql($node, slurp_file('examples/payments/schema.sql') . <<'SQL');
CREATE ROLE payments LOGIN;
GRANT SELECT, UPDATE ON account TO payments;
SELECT outbox.grant_access('payments', capability, 'payments') FROM unnest('{claim,publish}'::text[]) capability;
SQL

my $service = OutboxTest::Process->start([ 'examples/payments/service.py', $node->connstr('postgres') . ' user=payments' ]);
my $port    = poll_until('the service', sub { ($service->output =~ m{:(\d+)/payments\n})[0] });

sub send_request
{
	my ($key, $body) = @_;
	my $socket = IO::Socket::INET->new("127.0.0.1:$port") or BAIL_OUT("cannot connect: $!");

	print {$socket} "POST /payments HTTP/1.0\r\n", (defined $key ? "Idempotency-Key: $key\r\n" : ''),
	  'Content-Length: ' . length($body) . "\r\n\r\n$body";
	return $socket;
}

# The status, "replayed" if it was, and the body.
sub answer
{
	my ($socket) = @_;
	my $response = do { local $/ = undef; <$socket> };
	my ($status, $headers, $body) = $response =~ /^\S+ (\d+)(.*?)\r\n\r\n(.*)/s;

	return join ' ', $status, ($headers =~ /^Idempotent-Replayed: true/m ? 'replayed' : ()), $body;
}

sub post    { my @request  = @_; return answer(send_request(@request)) }
sub order   { my ($amount) = @_; return qq({"account": "alice", "amount": $amount}) }
sub balance { return sql($node, 'SELECT balance FROM account') }

is(post('a', order(30)), '201 {"balance": 70}', 'the first request charges');
sql($node, 'UPDATE account SET balance = balance + 20');
is(post('"a"', '{"amount":30.0,"account":"alice"}'), '201 replayed {"balance": 70}', 'a retry gets the first answer');
like(post('a', order(31)), qr/^422 .*other params/, 'the same key with another amount is 422');
is(balance(), 90, 'neither charged again');

is(post('b', order(95)), '402 {"error": "declined"}', 'a charge is declined');
sql($node, 'UPDATE account SET balance = balance + 10');
is(post('b', order(95)), '402 replayed {"error": "declined"}', 'and stays so, though the money is there now');

my $holder = session($node);
$holder->query('BEGIN; SELECT FROM account FOR UPDATE');
my $slow = send_request('c', order(1));
poll_sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'}, 1);
like(post('c', order(1)), qr/^409 .*still running/, 'a retry while the first is running is 409');
$holder->quit;
is(answer($slow), '201 {"balance": 99}', 'and the first goes on');

like(post(undef,      order(1)),     qr/^400 .*Idempotency-Key/, 'a missing key is 400');
like(post('k' x 2000, order(1)),     qr/^413 /,                  'a key that is too long is 413');
like(post('d',        $_),           qr/^400 /,                  'a bad body is 400') for '{', "\xff", order(-1), order('"1"');
is(post('d', order(9)), '201 {"balance": 90}', 'and does not use the key up');
is(sql($node, 'SELECT count(*) FROM outbox.events'), 3, 'each charge published one event');

done_testing();
