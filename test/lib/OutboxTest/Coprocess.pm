# A Python object in another process, from test/sinks/servers/.  It ends when this object goes away.
#
#   my $cluster = OutboxTest::Coprocess->start('/usr/bin/python3', 'kafka_mock.py', 3);
#   $cluster->call(create_topic => 'orders', 4);

package OutboxTest::Coprocess;

use strict;
use warnings;

use Carp;
use IPC::Open2 qw(open2);
use JSON::PP   ();

my $json = JSON::PP->new->ascii;

sub start
{
	my ($class, $python, $script, @arguments) = @_;
	my $self = bless { script => $script, owner => $$ }, $class;

	$self->{pid} = open2($self->{answers}, $self->{calls}, $python, '-B', "test/sinks/servers/$script", @arguments);
	return $self;
}

sub call
{
	my ($self, @call) = @_;

	print { $self->{calls} } $json->encode(\@call), "\n";
	return $json->decode(readline($self->{answers}) // croak "$self->{script} ended in $call[0]")->[0];
}

sub signal
{
	my ($self, $signal) = @_;

	kill $signal => $self->{pid};
	return;
}

sub DESTROY
{
	my ($self) = @_;

	local ($?, $!) = (0, 0);
	return if $self->{owner} != $$ || !$self->{pid};
	$self->signal('KILL');
	waitpid $self->{pid}, 0;
	return;
}

1;
