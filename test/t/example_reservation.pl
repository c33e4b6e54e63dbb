# The TCC example on two servers.  Each party is killed at every step of a trip's reservation:
# one trip is held at each step, so that one kill meets them all.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Process;
use OutboxTest::Relay qw(start_relay postgresql_url);
use Test::More;

my %node  = map { $_ => start_node($_, conf => 'outbox.tcc_resend_interval = 500ms') } qw(flights hotels);
my %other = (flights => 'hotels', hotels => 'flights');

# Where a trip can be held: the server, and the write that waits there.  The last step comes first.
my @steps = (
	[ 'applying a reply',    flights => 'UPDATE OF outcome ON outbox.global_branch' ],
	[ 'importing a reply',   flights => 'INSERT ON outbox.idempotency_key' ],
	[ 'confirming',          hotels  => 'INSERT ON outbox.tcc_outcome' ],
	[ 'importing a command', hotels  => 'INSERT ON outbox.idempotency_key' ],
	[ 'deciding',            flights => 'UPDATE OF decision ON outbox.global_transaction' ],
	[ 'the second Try',      flights => 'INSERT ON outbox.tcc_reservation' ],
	[ 'the first vote',      flights => 'UPDATE OF vote ON outbox.global_branch' ],
	[ 'the first Try',       hotels  => 'INSERT ON outbox.tcc_reservation' ]);
my $DECIDED_STEPS = 4;

for my $name (sort keys %node)
{
	sql($node{$name}, "\\i examples/reservation/$name.sql\n" . <<~'SQL');
		CREATE FUNCTION public.gate() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			PERFORM pg_advisory_xact_lock_shared(7, TG_ARGV[0]::int);
			RETURN NULL;
		END $$
		SQL
}
sql($node{ $steps[$_][1] }, "CREATE TRIGGER gate$_ AFTER $steps[$_][2] FOR EACH ROW EXECUTE FUNCTION gate($_)") for 0 .. $#steps;

sub start_services
{
	return map {
		(
			start_relay($node{$_}, "to_$other{$_}", postgresql_url($node{ $other{$_} }), flags => [ '--lease', '500ms', $_ eq 'flights' ? '--maintain' : () ]),
			OutboxTest::Process->start([ '/usr/bin/python3', 'examples/shop/worker.py', $node{$_}->connstr('postgres') ]))
	} sort keys %node;
}

sub start_client
{
	my ($seat, $seats, $room, $rooms) = @_;

	return OutboxTest::Process->start(
		[
			'/usr/bin/python3', 'examples/reservation/reserve.py',
			'--flights', $node{flights}->connstr('postgres'), $seat, $seats,
			'--hotels',  $node{hotels}->connstr('postgres'),  $room, $rooms
		]);
}

sub wait_until_finished
{
	return poll_sql($node{flights}, "SELECT bool_and(state = 'finished') FROM outbox.global_transactions");
}

# "available,reserved,consumed" at the flights, and then at the hotels.
sub stocks
{
	my %item = (flights => shift, hotels => shift);

	return join ' ', map { sql($node{$_}, "SELECT concat_ws(',', available, reserved, consumed) FROM stock WHERE item = '$item{$_}'") } sort keys %node;
}

my @services = start_services();

for my $trip ([ 2, 1, '0 commit', 'a trip takes both' ], [ 2, 3, '1 abort', 'too few rooms: the seats get an empty Cancel' ],
	[ 9, 1, '1 abort', 'too few seats: the room is given back' ])
{
	my ($seats, $rooms, $result, $name) = @$trip;
	my $client = start_client(seat => $seats, room => $rooms);
	my $exit   = $client->finish;

	wait_until_finished();
	is("$exit " . $client->output . stocks('seat', 'room'), "$result\n8,0,2 2,0,1", $name);
}

for my $victim ('the client', 'the relays and workers', 'flights', 'hotels')
{
	my %keeper = map { $_ => session($node{$_}) } keys %node;
	my @items  = map { "$victim killed at $_->[0]" } @steps;
	my @clients;

	for my $step (0 .. $#steps)
	{
		my $keeper = $keeper{ $steps[$step][1] };

		$_->query("INSERT INTO stock VALUES ('$items[$step]', 10, 0, 0)") for values %keeper;
		$keeper->query("SELECT pg_advisory_lock(7, $step)");
		push @clients, start_client(($items[$step], 2) x 2);
		$clients[-1]->finish if $step < $DECIDED_STEPS;
		poll_until("a trip to be held at $steps[$step][0]",
			sub { $keeper->query("SELECT count(*) FROM pg_locks WHERE NOT granted AND (classid, objid) = (7, $step)") });
	}

	if    ($node{$victim})          { crash_and_restart($node{$victim}) }
	elsif ($victim eq 'the client') { $_->stop('KILL') for @clients }
	else
	{
		$_->stop('KILL') for @services;
		@services = start_services();
	}
	$_->quit   for values %keeper;
	$_->finish for @clients;
	sql($node{flights}, 'UPDATE outbox.global_transaction SET deadline = now() WHERE decision IS NULL');
	wait_until_finished();

	for my $step (0 .. $#steps)
	{
		my $must_commit = $step < $DECIDED_STEPS || $victim eq 'the relays and workers';
		my $decision    = $must_commit ? 'commit' : sql($node{flights}, qq{
			SELECT DISTINCT decision FROM outbox.global_transactions JOIN outbox.global_branches ON global_id = id
			WHERE params->>'item' = '$items[$step]'});

		is(stocks(($items[$step]) x 2), $decision eq 'commit' ? '8,0,2 8,0,2' : '10,0,0 10,0,0', "$items[$step]: $decision");
	}
}

is(join(' ', map { sql($_, 'SELECT count(*) FROM outbox.reservations') } values %node), '0 0', 'nothing stays reserved');
is( sql($node{flights}, q{
		SELECT DISTINCT count(DISTINCT type) FROM outbox.events WHERE topic IN ('flights', 'hotels') GROUP BY payload->>'global_id'}),
	1, 'each transaction sent one phase');

done_testing();
