# Kills the client, the coordinator and each participant at every step of a transfer.
# For each victim one transfer is held at each step, so that one kill meets them all.

use strict;
use warnings;

use OutboxTest       qw(:all);
use OutboxTest::Bank qw($MOVED $UNTOUCHED);
use OutboxTest::Process;
use Test::More;

my $bank = OutboxTest::Bank->new;

my @steps = ('before a prepare', 'between the prepares', 'before the decision', 'during the decision',
	'after the decision', 'between the commits', 'before the commits are recorded');
my %order = map { $steps[$_] => $_ } 0 .. $#steps;

# A transfer whose client has connections of its own, and has got as far as that step.
sub hold_at
{
	my ($step) = @_;
	my $transfer = $bank->begin;
	my %client   = map { $_ => session($bank->{$_}) } qw(coordinator east west);

	@$transfer{qw(step client)} = ($step, \%client);
	$client{$_}->query($bank->work($transfer, $_)) for 'east', 'west';
	$transfer->{unprepared} = [ 'east', 'west' ];
	for my $name (qw(east west)[ grep { $_ < $order{$step} } 0, 1 ])
	{
		$client{$name}->query("PREPARE TRANSACTION '$transfer->{$name}'");
		shift @{ $transfer->{unprepared} };
	}
	$client{coordinator}->query("BEGIN; SELECT outbox.decide('$transfer->{id}', 'commit')") if $step eq 'during the decision';
	$bank->decide($transfer, 'commit') if $order{$step} > $order{'during the decision'};
	return $transfer;
}

sub hold_resolvers
{
	my ($transfers) = @_;
	my ($unrecorded, $halfway) = @$transfers{ 'before the commits are recorded', 'between the commits' };

	$bank->on(coordinator => "SELECT pg_advisory_lock(hashtext('global_before_record'))");
	$unrecorded->{client}{coordinator}->query("SET outbox.test_block = 'global_before_record'");
	$unrecorded->{client}{coordinator}->start("CALL outbox.resolve('$unrecorded->{id}')");
	$unrecorded->{client}{coordinator}->wait_until_blocked($bank->{coordinator});

	# This opens the connection that must outlast the freeze.
	$bank->balances($halfway);
	$bank->freeze('west');
	$halfway->{client}{coordinator}->query("SET outbox.participant_timeout = '1h'");
	$halfway->{client}{coordinator}->start("CALL outbox.resolve('$halfway->{id}')");
	poll_until('the first commit', sub { $bank->balances($halfway) eq '70 100' });
	return;
}

# What a client that survives does next: it goes on, and decides abort after any error.
sub carry_on
{
	my ($transfer) = @_;

	$transfer->{client}{coordinator}->sqlstate('COMMIT') if $transfer->{step} eq 'during the decision' && $transfer->{connected};
	for my $name (@{ $transfer->{unprepared} })
	{
		$transfer->{client}{$name}->sqlstate("PREPARE TRANSACTION '$transfer->{$name}'");
	}
	$bank->connection('coordinator')->sqlstate("SELECT outbox.decide('$transfer->{id}', 'commit')");
	$bank->decide($transfer, 'abort');
	return;
}

# The first step at which the transfer commits in spite of the kill.
my %commits_from = (
	client      => 'after the decision',
	coordinator => 'before a prepare',
	east        => 'between the prepares',
	west        => 'before the decision');

for my $victim (sort keys %commits_from)
{
	my %transfers = map { $_ => hold_at($_) } @steps;
	my @sessions  = map { values %{ $_->{client} } } values %transfers;

	hold_resolvers(\%transfers);
	if ($victim eq 'client')
	{
		$_->quit for @sessions;
	}
	else
	{
		crash($bank->{$victim});
	}
	$bank->thaw;
	$bank->{$victim}->start if $victim ne 'client';
	$bank->reconnect;

	for my $transfer (@transfers{@steps})
	{
		$transfer->{connected} = $victim ne 'coordinator';
		$victim eq 'client' ? $bank->expire($transfer) : carry_on($transfer);
	}
	poll_until(
		'maintenance to finish every transfer',
		sub {
			$bank->maintain;
			$bank->on(coordinator => "SELECT bool_and(state = 'finished') FROM outbox.global_transactions") eq 't';
		});

	for my $step (@steps)
	{
		is( $bank->status($transfers{$step}) . ' ' . $bank->balances($transfers{$step}),
			$order{$step} >= $order{ $commits_from{$victim} } ? "commit finished $MOVED" : "abort finished $UNTOUCHED",
			"$victim killed $step");
	}
	is($bank->still_prepared, 0, "$victim killed: nothing stays prepared");
	$_->quit for @sessions;
}

is($bank->on(east => 'SELECT sum(balance) FROM account') + $bank->on(west => 'SELECT sum(balance) FROM account'),
	100_000, 'the money is conserved');

# A lost branch would be left out of the decision, so the record is flushed whatever the session asks for.
$bank->{coordinator}->append_conf('postgresql.conf', "synchronous_commit = off\nwal_writer_delay = 10s\nautovacuum = off");
$bank->{coordinator}->restart;
$bank->reconnect;
my $hasty = $bank->prepared;
crash_and_restart($bank->{coordinator});
$bank->reconnect;
is($bank->decide($hasty, 'commit'), 'commit', 'with synchronous_commit off, the branches survive a crash');
crash_and_restart($bank->{coordinator});
$bank->reconnect;
is($bank->resolve($hasty) . ' ' . $bank->balances($hasty), "t $MOVED", 'and so does the decision');

# The example.
sub run_example
{
	my ($amount, $credited) = @_;
	my $example = OutboxTest::Process->start(
		[
			'/usr/bin/python3', 'examples/transfer.py',
			'--coordinator', $bank->{coordinator}->connstr('postgres'), '--amount', $amount,
			'--debit', 'east', $bank->{east}->connstr('postgres'), 500,
			'--credit', 'west', $bank->{west}->connstr('postgres'), $credited
		]);

	return join ' ', $example->finish, $example->output =~ s/\n//r, $bank->balances({ account => 500 }), $bank->still_prepared;
}

is(run_example(30,  500), "0 commit $MOVED 0", 'the example moves the money');
is(run_example(71,  500), "1 abort $MOVED 0",  'and refuses an overdraft');
is(run_example(10, 9999), "1 abort $MOVED 0",  'and takes back a prepared debit when the credit fails');

done_testing();
