# The Kafka sink's adapter for OutboxTest::SinkSuite: librdkafka's mock cluster, read back by kcat.

package OutboxTest::Sink::Kafka;

use strict;
use warnings;

use Carp;
use IPC::Run ();
use OutboxTest::Coprocess;

sub new
{
	my ($class, %options) = @_;
	my $server = OutboxTest::Coprocess->start('/usr/bin/python3', 'kafka_mock.py', $options{brokers} // 3);

	$server->call(create_topic => 'orders', $options{partitions} // 4);
	return bless { server => $server, address => $server->call('addresses') }, $class;
}

sub server        { my ($self) = @_; return $self->{server} }
sub url           { my ($self) = @_; return "kafka://$self->{address}" }
sub stop          { my ($self) = @_; return $self->{server}->call('stop') }
sub start         { my ($self) = @_; return $self->{server}->call('start') }
sub refused_event { return (payload => q{to_jsonb(repeat('x', 1100000))}) }

# As { id, key, body, partition, timestamp, headers }; a tombstone's body is undef.
# kcat does not quote headers, so their values must not hold ",name=".
sub records
{
	my ($self, $topic) = @_;
	my @records;

	IPC::Run::run(
		[
			qw(kcat -C -e -q -F /dev/null -X fetch.wait.max.ms=10 -b), $self->{address},
			'-t', $topic, '-f', '%p %T %K %S %h\n%k%s'
		],
		'>', \my $output) or croak 'kcat failed';
	while ($output =~ /\G(\d+) (-?\d+) (-?\d+) (-?\d+) (.*)\n/gc)
	{
		my ($partition, $timestamp, $key_bytes, $body_bytes, $headers) = ($1, $2, $3, $4, $5);
		my %headers = map { split /=/, $_, 2 } split /,(?=[\w-]+=)/, $headers;
		my $key     = $key_bytes < 0 ? undef : substr $output, pos $output, $key_bytes;
		my $body_at = pos($output) + length($key // '');

		push @records,
		  {
			id        => $headers{ce_id},
			key       => $key,
			body      => $body_bytes < 0 ? undef : substr($output, $body_at, $body_bytes),
			timestamp => $timestamp,
			partition => $partition,
			headers   => \%headers
		  };
		pos($output) = $body_at + length($records[-1]{body} // '');
	}
	return @records;
}

sub received
{
	my ($self) = @_;

	return $self->records('orders');
}

1;
