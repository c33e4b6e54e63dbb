# The consumer in examples/payments charges each order once, through a service with a database of its own.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node();
sql($node, q{CREATE DATABASE bank; SELECT outbox.subscribe('billing', '{orders}', backoff => '50ms', max_backoff => '200ms')});
sql($node, 'CREATE EXTENSION outbox;' . slurp_file('examples/payments/schema.sql'), db => 'bank');

my $service = OutboxTest::Process->start([ 'examples/payments/service.py', $node->connstr('bank') ]);
my $url     = poll_until('the service', sub { ($service->output =~ /^(\S+)\n/)[0] });
my $bank    = session($node, db => 'bank');

sub start_consumer
{
	return OutboxTest::Process->start([ 'examples/payments/consumer.py', $node->connstr('postgres'), $url, 0.5 ],
		env => { no_proxy => '127.0.0.1' });
}

sub order
{
	my ($amount) = @_;

	return sql($node, qq{SELECT outbox.publish('orders', '{"account": "alice", "amount": $amount}', key => 'alice')});
}

sub wait_for_result
{
	my ($id) = @_;

	return poll_until('a result', sub { sql($node, "SELECT result #>> '{}' FROM outbox.lookup('billing', '$id')") });
}

sub balance { return $bank->query('SELECT balance FROM account') }

my $consumer = start_consumer();
my $first    = order(30);
is(wait_for_result($first),      'paid',     'an order is paid');
is(wait_for_result(order(1000)), 'declined', 'a refusal is a result');
is(balance(),                    70,         'the bank charged once');

sql($node, q{SELECT outbox.seek('billing', '-infinity')});
poll_until('the redelivery', sub { $consumer->output =~ /^$first was paid/m });
pass('a redelivered order gets its stored result');

# The worker dies during the call, and the bank goes on to charge.
$bank->query('BEGIN; SELECT FROM account FOR UPDATE');
my $interrupted = order(5);
poll_sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE datname = 'bank' AND wait_event_type = 'Lock'}, 1);
$consumer->stop('KILL');
$bank->query('COMMIT');
poll_until('the charge', sub { balance() == 65 });
is(sql($node, 'SELECT key FROM outbox.open_claims'), $interrupted, 'a dead worker leaves an open claim');
$consumer = start_consumer();
is(wait_for_result($interrupted), 'paid', 'another takes it over');

# The bank is slower than the timeout.
$bank->query('BEGIN; SELECT FROM account FOR UPDATE');
my $slow = order(5);
$consumer->wait_for_log(qr/^$slow will be retried/m);
$bank->query('COMMIT');
is(wait_for_result($slow), 'paid', 'a call that timed out is made again');

is(balance(), 60, 'no order was charged twice');
is(sql($node, q{SELECT string_agg(type, ' ' ORDER BY id) FROM outbox.events WHERE topic = 'billing'}),
	'paid declined paid paid', 'and each has one outcome');
$bank->quit;

done_testing();
