# The SQS sink's adapter for OutboxTest::SinkSuite: moto, from the environment that $OUTBOX_MOTO names.

package OutboxTest::Sink::Sqs;

use strict;
use warnings;

use OutboxTest         qw(free_port);
use OutboxTest::Broker ();
use OutboxTest::Coprocess;
use OutboxTest::Relay qw(from_json_line);
use Test::More;

# new(fifo => 1) uses FIFO queues.
sub new
{
	my ($class, %options) = @_;
	my $self = bless { port => free_port(), suffix => $options{fifo} ? '.fifo' : '' }, $class;

	plan skip_all => 'moto comes from conda-forge, and micromamba is not on PATH' unless $ENV{OUTBOX_MOTO};
	$self->{server} = OutboxTest::Coprocess->start("$ENV{OUTBOX_MOTO}/bin/python", 'moto_sqs.py', $self->{port});
	$self->create_queue('orders');
	return $self;
}

sub server        { my ($self) = @_; return $self->{server} }
sub stop          { my ($self) = @_; return $self->{server}->call('stop') }
sub start         { my ($self) = @_; return $self->{server}->call('start') }
sub relay_options { return (env => { AWS_ACCESS_KEY_ID => 'test-key', AWS_SECRET_ACCESS_KEY => 'hunter2-aws' }) }
sub refused_event { return (topic => q{'no-queue'}) }

sub url
{
	my ($self, $queue) = @_;

	return "sqs://127.0.0.1:$self->{port}/123456789012/" . ($queue // '{topic}') . "$self->{suffix}?tls=false&region=eu-west-1";
}

sub create_queue
{
	my ($self, $name, %attributes) = @_;

	$attributes{FifoQueue} = 'true' if $self->{suffix};
	return $self->{server}->call(create_queue => "$name$self->{suffix}", \%attributes);
}

# All that the queue has held, as { id, key, body } with SQS's attributes.
sub messages
{
	my ($self, $queue) = @_;

	push @{ $self->{taken}{$queue} },
	  map { +{ %$_, %{ from_json_line($_->{Body}) } } } @{ $self->{server}->call(take => "$queue$self->{suffix}") };
	return @{ $self->{taken}{$queue} };
}

sub received
{
	my ($self) = @_;

	return $self->messages('orders');
}

1;
