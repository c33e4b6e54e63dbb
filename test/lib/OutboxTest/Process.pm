# A program in the background, with its output in files.  It is killed when the
# object goes away.
#
#   my $p = OutboxTest::Process->start([ 'cat', $file ], env => { NAME => 1 }, stdout => $path);
#   $p->wait_for_log(qr/ready/);
#   my $exit_code = $p->stop;    # or $p->finish, to let it end by itself

package OutboxTest::Process;

use strict;
use warnings;

use Carp;
use File::Basename qw(basename);
use OutboxTest     qw(poll_until);
use POSIX          qw(WNOHANG);
use PostgreSQL::Test::Utils;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $started = 0;

# "stdout" is a path to append to, or a handle.
sub start
{
	my ($class, $command, %options) = @_;
	my $name   = basename($command->[0]) . '-' . ++$started;
	my $stdout = $options{stdout} // "$scratch/$name.out";
	my $self   = bless { owner => $$, stdout => $stdout, log => "$PostgreSQL::Test::Utils::log_path/$name.err" },
	  $class;

	append_to_file($self->{log}, '');
	append_to_file($stdout, '') unless ref $stdout || -e $stdout;
	$self->{pid} = fork // croak "cannot fork: $!";
	return $self if $self->{pid};

	# Test::More's layers on the standard handles are of no use here.
	my %env = %{ $options{env} // {} };
	local @ENV{ keys %env } = values %env;
	open my $out, ref $stdout ? '>&' : '>>', $stdout      or POSIX::_exit(126);
	open my $log, '>>',                      $self->{log} or POSIX::_exit(126);
	POSIX::dup2(fileno $out, 1);
	POSIX::dup2(fileno $log, 2);
	exec { $command->[0] } @$command or POSIX::_exit(127);
}

sub pid
{
	my ($self) = @_;

	return $self->{pid};
}

sub output
{
	my ($self) = @_;

	return slurp_file($self->{stdout});
}

# What it has written to standard error.
sub messages
{
	my ($self) = @_;

	return slurp_file($self->{log});
}

sub is_running
{
	my ($self) = @_;

	if (!defined $self->{exit_code} && waitpid($self->{pid}, WNOHANG) > 0)
	{
		$self->{exit_code} = $? & 127 ? 128 + ($? & 127) : $? >> 8;
		croak $self->messages if $self->messages =~ /Sanitizer|: runtime error: /;
	}
	return !defined $self->{exit_code};
}

sub wait_for_log
{
	my ($self, $pattern) = @_;

	poll_until("$pattern in $self->{log}", sub { !$self->is_running || $self->messages =~ $pattern });
	$self->messages =~ $pattern or croak "it ended without $pattern: " . $self->messages;
	return;
}

# Waits for its end, and returns the exit code, or 128 plus the signal.
sub finish
{
	my ($self) = @_;

	poll_until("the end of $self->{log}", sub { !$self->is_running });
	return $self->{exit_code};
}

sub signal
{
	my ($self, $signal) = @_;

	kill $signal => $self->{pid} if $self->is_running;
	return;
}

sub stop
{
	my ($self, $signal) = @_;

	$self->signal($signal // 'TERM');
	return $self->finish;
}

sub DESTROY
{
	my ($self) = @_;

	local ($?, $!) = (0, 0);
	return if $self->{owner} != $$ || !$self->{pid} || !$self->is_running;
	kill KILL => $self->{pid};
	waitpid $self->{pid}, 0;
	return;
}

1;
