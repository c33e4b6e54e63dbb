# Running outbox-relay, and checking what it delivered.

package OutboxTest::Relay;

use strict;
use warnings;

use Exporter     qw(import);
use JSON::PP     ();
use MIME::Base64 qw(decode_base64);
use OutboxTest   qw(sql poll_sql);
use OutboxTest::Process;
use Test::More;

our @EXPORT_OK = qw(start_relay drain ends_with_one_line subscribe publish_series wait_until_delivered
  failures postgresql_url is_complete_and_ordered from_json_line);
our %EXPORT_TAGS = (all => \@EXPORT_OK);

# The user's own proxy, certificates and secrets are not for a test's relay, which talks only to loopback.
delete @ENV{ grep { /_proxy$|^AWS_|^CURL_CA_|^SSL_CERT_|^OUTBOX_(WEBHOOK|KAFKA|AMQP|NATS|REDIS|SINK)/i } keys %ENV };

# start_relay(NODE, SUBSCRIPTION, SINK, flags => [...], db => NAME, user => ROLE, env => {...}, stdout => PATH)
# returns an OutboxTest::Process.
sub start_relay
{
	my ($node, $subscription, $sink, %options) = @_;
	my $database = $options{database}
	  // $node->connstr($options{db} // 'postgres') . ($options{user} ? " user=$options{user}" : '');

	return OutboxTest::Process->start(
		[
			'outbox-relay', '--database', $database, '--subscription', $subscription, '--sink', $sink,
			@{ $options{flags} // [] }
		],
		%options);
}

# As start_relay, with --drain.  One test: that it exits with 0.
sub drain
{
	my ($node, $subscription, $sink, %options) = @_;
	my $relay = start_relay($node, $subscription, $sink, %options, flags => [ '--drain', @{ $options{flags} // [] } ]);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($relay->finish, 0, "$subscription is drained") or diag $relay->messages;
	return $relay;
}

# One test: that the process ends with this code and a single line that matches.
sub ends_with_one_line
{
	my ($relay, $code, $pattern, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($relay->finish . ' ' . $relay->messages, qr/\A$code (?:\S+Z )?outbox-relay: error: .*$pattern.*\n\z/, $name);
}

# subscribe(NODE, NAME, SETTINGS, db => NAME, topic => TOPIC): to what is published from now on, by default to NAME.
sub subscribe
{
	my ($node, $name, $settings, %options) = @_;
	my $topic = $options{topic} // $name;

	sql($node, "SELECT outbox.subscribe('$name', '{$topic}', 'now'" . ($settings ? ", $settings)" : ')'), %options);
	return;
}

# publish_series(NODE, TOPIC, COUNT, keys => N, db => NAME) returns the events in order, as { id, key }.
sub publish_series
{
	my ($node, $topic, $count, %options) = @_;
	my $key  = ($options{db} // 'key') . '-';
	my $keys = $options{keys} // 10;
	my $rows = sql(
		$node, qq{
		SELECT outbox.publish('$topic', jsonb_build_object('n', n), key), key
		FROM generate_series(1, $count) n, concat('$key', n % $keys) key}, %options);

	return map { /^(.*)\|(.*)$/ ? { id => $1, key => $2 } : () } split /\n/, $rows;
}

sub wait_until_delivered
{
	my ($node, $subscription, %options) = @_;

	return poll_sql($node,
		"SELECT backlog + retrying + outbox.open_leases(name) = 0 FROM outbox.subscriptions WHERE name = '$subscription'",
		't', %options);
}

# How many events wait for a retry or are dead letters.
sub failures
{
	my ($node, $subscription, %options) = @_;

	return sql($node, "SELECT retrying + dead FROM outbox.subscriptions WHERE name = '$subscription'", %options);
}

sub postgresql_url
{
	my ($node) = @_;

	return sprintf 'postgresql:///postgres?host=%s&port=%d', $node->host, $node->port;
}

# One test: that each published event arrived, and that the first arrivals of each key kept their order.
sub is_complete_and_ordered
{
	my ($received, $published, $name) = @_;
	my (%expected, %got, %key_of);

	for my $event (@$published)
	{
		push @{ $expected{ $event->{key} } }, $event->{id};
		$key_of{ $event->{id} } = $event->{key};
	}
	for my $event (@$received)
	{
		my $key = delete $key_of{ $event->{id} } // next;

		push @{ $got{$key} }, $event->{id};
	}
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply(\%got, \%expected, $name);
}

# A CloudEvents JSON object as { id, key, body }.  The body is cut out, not parsed, to keep its digits.
sub from_json_line
{
	my ($line) = @_;
	my $body   = $line =~ s/,"data":(.*)\}\s*\z/}/s ? $1 : undef;
	my $event  = JSON::PP->new->decode($line);

	return {
		id   => $event->{id},
		key  => $event->{partitionkey},
		body => $body // decode_base64($event->{data_base64})
	};
}

1;
