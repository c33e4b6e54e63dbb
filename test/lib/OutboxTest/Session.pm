# A connection that stays open, for tests that interleave transactions.
#
#   my $s = session($node);
#   $s->query('BEGIN');          # the output; dies on an error
#   $s->sqlstate('SELECT 1/0');  # 22012
#   $s->start('SELECT ...');     # does not wait for the result
#   $s->wait_until_blocked($node);
#   $s->finish;                  # as query; or finish_sqlstate
#   $s->quit;

package OutboxTest::Session;

use strict;
use warnings;

use Carp;
use IPC::Run ();

my $END_MARK = '-- end of result --';

sub new
{
	my ($class, $psql, $connstr) = @_;
	my $self = bless { in => '', out => '', err => '', messages => '' }, $class;

	$self->{timer} = IPC::Run::timer($ENV{PG_TEST_TIMEOUT_DEFAULT});
	$self->{run}   = IPC::Run::start([ $psql, qw(-XAtq -v VERBOSITY=verbose -f - -d), $connstr ],
		\$self->{in}, \$self->{out}, \$self->{err}, $self->{timer});
	$self->{pid} = $self->query('SELECT pg_backend_pid()');
	return $self;
}

# The SQLSTATE of the first error in psql's verbose messages; 08006 for a lost connection.
sub sqlstate_in
{
	my ($messages) = @_;
	my ($sqlstate) = $messages =~ /\b(?:ERROR|FATAL|PANIC):  ([0-9A-Z]{5}):/;

	return $sqlstate // ($messages =~ /^psql:.* error: /m ? '08006' : '00000');
}

# The backend's process id.
sub pid
{
	my ($self) = @_;

	return $self->{pid};
}

# The notices and errors of the last finished query.
sub messages
{
	my ($self) = @_;

	return $self->{messages};
}

sub start
{
	my ($self, $sql) = @_;

	$self->{sql} = $sql;
	$self->{in} .= "$sql\n;\n\\echo '$END_MARK'\n\\warn '$END_MARK'\n";
	$self->{timer}->start;
	$self->{run}->pump_nb while length $self->{in} && $self->{run}->pumpable;
	return;
}

# Whether the started query has ended; does not wait.
sub is_done
{
	my ($self) = @_;

	$self->{run}->pump_nb if $self->{run}->pumpable;
	return $self->_has_result;
}

# Waits until the started query is waiting for a lock.
sub wait_until_blocked
{
	my ($self, $node) = @_;

	return OutboxTest::poll_sql($node,
		"SELECT wait_event_type = 'Lock' FROM pg_stat_activity WHERE pid = $self->{pid}");
}

sub finish
{
	my ($self) = @_;
	my $output = $self->_collect;

	croak "$self->{messages}while running: $self->{sql}" if sqlstate_in($self->{messages}) ne '00000';
	return $output;
}

sub finish_sqlstate
{
	my ($self) = @_;

	$self->_collect;
	return sqlstate_in($self->{messages});
}

sub query
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->finish;
}

sub sqlstate
{
	my ($self, $sql) = @_;

	$self->start($sql);
	return $self->finish_sqlstate;
}

# Disconnects, also from a server that is gone.  An open transaction rolls back.
sub quit
{
	my ($self) = @_;

	$self->{run}->kill_kill;
	return;
}

sub _has_result
{
	my ($self) = @_;

	return !$self->{run}->pumpable || ($self->{out} =~ /$END_MARK\n\z/ && $self->{err} =~ /$END_MARK\n/);
}

sub _collect
{
	my ($self) = @_;

	$self->{timer}->start;
	until ($self->_has_result)
	{
		croak "timed out running: $self->{sql}" if $self->{timer}->is_expired;
		$self->{run}->pump;
	}

	my $output = $self->{out} =~ s/\n?$END_MARK\n\z//r;
	$self->{messages} = $self->{err} =~ s/$END_MARK\n//r;
	$self->{out}      = $self->{err} = '';
	return $output;
}

1;
