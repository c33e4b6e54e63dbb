# What the tests of the sinks for brokers share, beyond OutboxTest::SinkSuite.
# Every secret in them begins with "hunter2".  Options go to start_relay.

package OutboxTest::Broker;

use strict;
use warnings;

use Carp;
use Exporter qw(import);
use IO::Socket::INET;
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(certificates file_with wait_for_port relay_events relay_sample sample_attributes
  dead_letters_of is_bad_usage is_turned_away outlasts_silence);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $serial  = 0;

# A folder with NAME.crt and NAME.key for ca, other-ca, server and client.  The
# server's is for "localhost", so 127.0.0.1 is a wrong name for it.
sub certificates
{
	my @signed = (
		'-CA', "$scratch/ca.crt", '-CAkey', "$scratch/ca.key",
		qw(-addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost));

	for my $name (grep { !-e "$scratch/$_.crt" } qw(ca other-ca server client))
	{
		system_or_bail(qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2),
			'-subj', "/CN=$name", '-out', "$scratch/$name.crt", '-keyout', "$scratch/$name.key",
			$name =~ /ca/ ? () : @signed);
	}
	return $scratch;
}

sub file_with
{
	my ($text) = @_;
	my $path = "$scratch/file-" . ++$serial;

	append_to_file($path, $text);
	return $path;
}

sub wait_for_port
{
	my ($process, $port) = @_;

	return poll_until(
		"port $port",
		sub {
			$process->is_running or croak 'the server ended: ' . $process->output . $process->messages;
			return IO::Socket::INET->new("127.0.0.1:$port");
		});
}

# Publishes each list of publish()'s arguments to a new subscription that allows one attempt.
sub _subscription_with
{
	my ($node, @events) = @_;
	my $name = 'case' . ++$serial;

	subscribe($node, $name, 'max_attempts => 1', topic => '*');
	return ($name, split /\n/, sql($node, join '', map { "SELECT outbox.publish($_);" } @events));
}

# dead_letters_of(NODE, URL, EVENTS, ...) drains the events, which is one test.
# For each it returns its id, and its error if it became a dead letter.
sub dead_letters_of
{
	my ($node, $url, $events, %options) = @_;
	my ($name, @ids) = _subscription_with($node, @$events);
	my $relay = start_relay($node, $name, $url, %options, flags => [ '--drain', @{ $options{flags} // [] } ]);
	my $code  = $relay->finish;
	my %error_of = sql($node, "SELECT id, error FROM outbox.dead_letters WHERE subscription = '$name'") =~ /^(.*?)\|(.*)/mg;

	is($code, %error_of ? 6 : 0, "$name is drained") or diag $relay->messages;
	return map { +{ id => $_, error => $error_of{$_} } } @ids;
}

# relay_events(NODE, URL, EVENTS, NAME, ...) tests that all are confirmed, and returns their ids.
sub relay_events
{
	my ($node, $url, $events, $name, %options) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @outcomes = dead_letters_of($node, $url, $events, %options);
	is_deeply([ map { $_->{error} // () } @outcomes ], [], $name);
	return map { $_->{id} } @outcomes;
}

my $sample_headers = '{"tenant": "acme", "traceparent": "00-1-2-01"}';

# Relays an event of the topic "orders" that has every attribute, and returns its id.
sub relay_sample
{
	my ($node, $url, %options) = @_;
	my $event = qq{'orders', '{"n": 1}', 'key 1', type => 'placed', version => 7 + $serial, headers => '$sample_headers'};

	return (relay_events($node, $url, [$event], 'an event with every attribute is confirmed', %options))[0];
}

# The CloudEvents attributes that the sample should arrive with, each name with a prefix.
sub sample_attributes
{
	my ($node, $id, $prefix) = @_;
	my ($time, $version) = split /\|/, sql(
		$node, qq{
		SELECT to_char(published_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), version
		FROM outbox.events WHERE id = '$id'});
	my %attributes = (
		specversion   => '1.0',
		id            => $id,
		source        => '/outbox/orders',
		type          => 'placed',
		time          => $time,
		partitionkey  => 'key 1',
		outboxversion => $version,
		outboxheaders => $sample_headers,
		traceparent   => '00-1-2-01');

	return map { ("$prefix$_" => $attributes{$_}) } keys %attributes;
}

# is_bad_usage(NODE, URL, PATTERN, VARIABLE => VALUE, ...): the relay ends at once, with one line.
sub is_bad_usage
{
	my ($node, $url, $pattern, %env) = @_;
	my $relay = start_relay($node, 'unused', $url, env => \%env);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	ends_with_one_line($relay, 2, $pattern, "bad usage: $pattern");
	unlike($relay->messages, qr/hunter2/, 'and no secret is shown') if "$url @{[ %env ]}" =~ /hunter2/;
	return;
}

# is_turned_away(NODE, URL, PATTERN, NAME, ...): the relay says why in one line, and keeps its events.
sub is_turned_away
{
	my ($node, $url, $pattern, $name, %options) = @_;
	my ($subscription) = _subscription_with($node, q{'orders', '1'}, q{'orders', '2'});
	my $relay = start_relay($node, $subscription, $url, %options);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$relay->wait_for_log(qr/\n/);

	# The second signal ends the wait for events that a library still holds.
	$relay->signal('INT');
	$relay->stop;
	like($relay->messages, qr/\A(?!.*hunter2)\S+ outbox-relay: warning: \[\w+\] sink: .*$pattern.*\n\z/, "$name gives one line");
	is(sql($node, "SELECT backlog, dead FROM outbox.subscriptions WHERE name = '$subscription'"),
		'2|0', 'and costs no attempt');
	return;
}

# outlasts_silence(NODE, ADAPTER): the broker's process is frozen, so its connections stay open.
sub outlasts_silence
{
	my ($node, $sink) = @_;
	my @options = $sink->can('relay_options') ? $sink->relay_options : ();
	my %relay;

	for my $timeout (qw(1s 1h))
	{
		subscribe($node, "silence$timeout", 'max_attempts => 1', topic => 'orders');
		$relay{$timeout} = start_relay($node, "silence$timeout", $sink->url, @options, flags => [ '--timeout', $timeout ]);
	}
	my @published = publish_series($node, 'orders', 5);
	wait_until_delivered($node, "silence$_") for keys %relay;

	$sink->server->signal('STOP');
	my $logged = length $relay{'1s'}->messages;
	subscribe($node, 'silence', '', topic => 'orders');
	push @published, publish_series($node, 'orders', 20);
	my $connecting = start_relay($node, 'silence', $sink->url, @options, flags => [ '--timeout', '1h' ]);
	poll_until('a timeout', sub { substr($relay{'1s'}->messages, $logged) =~ /\] sink: / });
	poll_sql($node, q{SELECT outbox.open_leases('silence1h') > 0 AND outbox.open_leases('silence') > 0});

	$_->signal('INT') for $relay{'1h'}, $connecting;
	is($relay{'1h'}->stop, 0, 'a relay that waits for a silent broker can be stopped');
	is($connecting->stop,  0, 'and so can one that is connecting');
	is(sql($node, q{SELECT backlog, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'silence1h'}),
		'20|0', 'nothing unanswered is acked');

	$sink->server->signal('CONT');
	wait_until_delivered($node, 'silence1s');
	is($relay{'1s'}->stop,           0, 'another relay outlasts the silence');
	is(failures($node, 'silence1s'), 0, 'at no attempt');
	is_complete_and_ordered([ $sink->received ], \@published, 'and nothing is lost or reordered');
	return;
}

1;
