# Three servers for the tests of two-phase commit: a coordinator, and the
# participants "east" and "west", which do not have the extension.
#
# A transfer takes 30 from an account of its own at east, and adds it to the
# same account at west.  Both start with 100.
#
#   my $bank     = OutboxTest::Bank->new;
#   my $transfer = $bank->begin;
#   $bank->prepare($transfer, 'east', 'west');
#   $bank->decide($transfer, 'commit');
#   $bank->resolve($transfer);
#   $bank->balances($transfer);    # "70 130"

package OutboxTest::Bank;

use strict;
use warnings;

use Exporter   qw(import);
use OutboxTest qw(:all);
use PostgreSQL::Test::Utils;

our @EXPORT_OK = qw($MOVED $UNTOUCHED);

our $MOVED     = '70 130';
our $UNTOUCHED = '100 100';

my %CHANGE = (east => -30, west => 30);
my @frozen;

END { kill CONT => @frozen }

# The options are those of the coordinator's start_node.
sub new
{
	my ($class, %options) = @_;
	my $self = bless { accounts => 0, coordinator => start_node('coordinator', %options) }, $class;

	sql($self->{coordinator}, 'CREATE EXTENSION postgres_fdw');
	for my $name (sort keys %CHANGE)
	{
		my $node = $self->{$name} = start_node($name, extension => 0, allows_streaming => 1, conf => 'max_prepared_transactions = 200');
		my ($host, $port) = ($node->host, $node->port);

		sql($node, q{
			CREATE TABLE account (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
			INSERT INTO account SELECT generate_series(1, 500), 100});
		sql($self->{coordinator}, qq{
			CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'postgres');
			CREATE USER MAPPING FOR CURRENT_USER SERVER $name});
	}
	return $self;
}

# Runs SQL on "coordinator", "east" or "west", over a connection that is kept until reconnect().
sub on
{
	my ($self, $name, $sql) = @_;

	return $self->connection($name)->query($sql);
}

sub connection
{
	my ($self, $name) = @_;

	return $self->{sessions}{$name} //= session($self->{$name});
}

sub reconnect
{
	my ($self) = @_;

	$_->quit for values %{ delete $self->{sessions} // {} };
	return;
}

# Returns { id, account, east, west }; the last two are the gids.
sub begin
{
	my ($self) = @_;
	my %transfer = (account => ++$self->{accounts});

	@transfer{qw(id east west)} = split /\|/, $self->on(coordinator =>
		  "SELECT id, outbox.enlist(id, 'debit', 'east'), outbox.enlist(id, 'credit', 'west') FROM outbox.begin_global('2pc', '1h') id");
	return \%transfer;
}

# The statements of a branch, short of PREPARE TRANSACTION.
sub work
{
	my ($self, $transfer, $name) = @_;

	return "BEGIN; UPDATE account SET balance = balance + $CHANGE{$name} WHERE id = $transfer->{account}";
}

sub prepare
{
	my ($self, $transfer, @names) = @_;

	$self->on($_ => $self->work($transfer, $_) . "; PREPARE TRANSACTION '$transfer->{$_}'") for @names;
	return $transfer;
}

sub decide
{
	my ($self, $transfer, $outcome) = @_;

	return $self->on(coordinator => "SELECT outbox.decide('$transfer->{id}', '$outcome')");
}

# A new transfer that is prepared on both sides, and decided if an outcome is given.
sub prepared
{
	my ($self, $outcome) = @_;
	my $transfer = $self->prepare($self->begin, 'east', 'west');

	$self->decide($transfer, $outcome) if $outcome;
	return $transfer;
}

# Brings the timeout forward to now.
sub expire
{
	my ($self, $transfer) = @_;

	$self->on(coordinator => "UPDATE outbox.global_transaction SET deadline = clock_timestamp() WHERE id = '$transfer->{id}'");
	return;
}

# With no transfer, all of them.
sub resolve
{
	my ($self, $transfer) = @_;

	return $self->on(coordinator => 'CALL outbox.resolve(' . ($transfer ? "'$transfer->{id}'" : '') . ')');
}

# One round, in a new backend, as a scheduler would run it.
sub maintain
{
	my ($self) = @_;

	return sql($self->{coordinator}, 'CALL outbox.maintain()');
}

sub balance
{
	my ($self, $transfer, $name) = @_;

	return $self->on($name => "SELECT balance FROM account WHERE id = $transfer->{account}");
}

sub balances
{
	my ($self, $transfer) = @_;

	return join ' ', map { $self->balance($transfer, $_) } 'east', 'west';
}

# "DECISION STATE"
sub status
{
	my ($self, $transfer) = @_;

	return $self->on(coordinator => "SELECT concat_ws(' ', decision, state) FROM outbox.global_transactions WHERE id = '$transfer->{id}'");
}

sub still_prepared
{
	my ($self) = @_;

	return $self->on(east => 'SELECT count(*) FROM pg_prepared_xacts') + $self->on(west => 'SELECT count(*) FROM pg_prepared_xacts');
}

# The detail of a health check that is not ok, or ''.
sub complaint
{
	my ($self, $check) = @_;

	return $self->on(coordinator => "SELECT detail FROM outbox.health WHERE name = '$check' AND NOT ok");
}

# Stops a participant's postmaster in its tracks: a new connection gets no answer until thaw().
sub freeze
{
	my ($self, $name) = @_;

	push @frozen, slurp_file($self->{$name}->data_dir . '/postmaster.pid') =~ /^(\d+)/;
	kill STOP => @frozen;
	return;
}

sub thaw
{
	kill CONT => splice @frozen;
	return;
}

1;
