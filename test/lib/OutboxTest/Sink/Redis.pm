# The Redis sink's adapter for OutboxTest::SinkSuite.

package OutboxTest::Sink::Redis;

use strict;
use warnings;

use OutboxTest         qw(free_port poll_until);
use OutboxTest::Broker ();
use OutboxTest::Process;
use OutboxTest::Relay qw(from_json_line);
use PostgreSQL::Test::Utils;

sub new
{
	my ($class) = @_;
	my $self = bless { folder => PostgreSQL::Test::Utils::tempdir(), port => free_port() }, $class;

	$self->start;
	$self->command(qw(SET not-a-stream 1));
	return $self;
}

sub server        { my ($self) = @_; return $self->{server} }
sub address       { my ($self) = @_; return "127.0.0.1:$self->{port}" }
sub url           { my ($self) = @_; return 'redis://' . $self->address }
sub stop          { my ($self) = @_; return $self->{server}->stop('KILL') }
sub refused_event { return (topic => q{'not-a-stream'}) }

# Does not wait for the server to have read its data.
sub launch
{
	my ($self, @flags) = @_;

	$self->{server} = OutboxTest::Process->start(
		[
			qw(redis-server --bind 127.0.0.1 --appendonly yes --appendfsync always),
			'--port', $self->{port}, '--dir', $self->{folder}, '--save', '', @flags
		]);
	return;
}

sub start
{
	my ($self) = @_;

	$self->launch;
	return poll_until('Redis', sub { $self->command('PING') eq 'PONG' });
}

# What redis-cli prints.
sub command
{
	my ($self, @arguments) = @_;

	return (run_command([ qw(redis-cli --raw -h 127.0.0.1 -p), $self->{port}, @arguments ]))[0];
}

# The field "event" of each entry.
sub entries
{
	my ($self, $stream, $database) = @_;

	return $self->command('-n', $database // 0, 'XRANGE', $stream, '-', '+') =~ /^event\n(.*)/mg;
}

sub received
{
	my ($self) = @_;

	return map { $self->{parsed}{$_} //= from_json_line($_) } $self->entries('orders');
}

1;
