# The stdout sink's adapter for OutboxTest::SinkSuite: a named pipe, and cat at its other end.

package OutboxTest::Sink::Stdout;

use strict;
use warnings;

use Carp;
use OutboxTest qw(poll_until);
use OutboxTest::Process;
use OutboxTest::Relay qw(from_json_line);
use POSIX             qw(mkfifo);
use PostgreSQL::Test::Utils;

sub new
{
	my ($class) = @_;
	my $pipe    = PostgreSQL::Test::Utils::tempdir() . '/pipe';

	# Held open, so that cat sees no end of file between two relays.
	mkfifo($pipe, oct 600) or croak "cannot make $pipe: $!";
	open my $writer, '+<', $pipe or croak "cannot open $pipe: $!";
	$writer->autoflush(1);
	return bless { pipe => $pipe, writer => $writer, reader => OutboxTest::Process->start([ 'cat', $pipe ]) }, $class;
}

sub url { return 'stdout' }

sub stops_silently { return 1 }

sub relay_options
{
	my ($self) = @_;

	return (stdout => $self->{pipe});
}

sub stop
{
	my ($self) = @_;

	return $self->{reader}->signal('STOP');
}

sub start
{
	my ($self) = @_;

	return $self->{reader}->signal('CONT');
}

# A mark sent through the pipe shows that cat has copied all that was in it.
sub received
{
	my ($self) = @_;
	my $mark = 'mark ' . ++$self->{marks};

	print { $self->{writer} } "$mark\n";
	poll_until('cat to catch up', sub { $self->{reader}->output =~ /^$mark$/m });
	return map { $self->{parsed}{$_} //= from_json_line($_) } grep { !/^mark/ } split /\n/, $self->{reader}->output;
}

1;
