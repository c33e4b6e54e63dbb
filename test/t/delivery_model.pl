# Random calls from several connections, each answer compared with a model.

use strict;
use warnings;

use List::Util qw(any first max min shuffle);
use OutboxTest qw(:all);
use Test::More;

my ($LANES, $MAX_ATTEMPTS, $STEPS) = (2, 3, 2500);
my @KEYS = ('a' .. 'f');

my $node    = start_node();
my @writers = map { { session => session($node), open => undef } } 1 .. 3;
my @workers = map { session($node) } 1 .. 2;

# An event has n (its payload), id, key, lane, attempts, and a state:
# uncommitted, gone, due, resting, dead, leased or done.  A suspect was in an expired lease.
my (@events, %lease_of, @lost, %seen, $subscription);

sub pick        { my @choices = @_; return $choices[ rand @choices ] }
sub call        { my ($sql) = @_; return pick(@workers)->query($sql) }
sub call_state  { my ($sql) = @_; return pick(@workers)->sqlstate($sql) }
sub in_state    { my @states = @_; my %wanted = map { $_ => 1 } @states; return grep { $wanted{ $_->{state} } } @events }
sub numbers     { my @some = @_; return join ' ', map { $_->{n} } @some }
sub ids         { my @some = @_; return q('{) . join(',', map { $_->{id} } @some) . q(}'::uuid[]) }
sub open_events { my ($lease) = @_; return grep { $_->{state} eq 'leased' } @{ $lease->{events} } }

sub expect
{
	my ($got, $expected, $what) = @_;

	die "$what: got \"$got\", expected \"$expected\"\n" if $got ne $expected;
	$seen{$what}++;
	return;
}

# Two open transactions never share a key, as if they locked its row.
sub publish
{
	my $writer = pick(@writers);
	my %taken  = map { $_->{key} => 1 } map { @{ $_->{open} // [] } } grep { $_ != $writer } @writers;
	my $key    = pick('', grep { !$taken{$_} } @KEYS);
	my $event  = { n => scalar @events, key => $key, attempts => 0, state => 'uncommitted' };

	$writer->{session}->query('BEGIN') if !$writer->{open};
	$event->{id} = $writer->{session}->query("SELECT outbox.publish('$subscription', '$event->{n}', nullif('$key', ''))");
	@{$event}{qw(lane stored_at)} = split /\|/, $writer->{session}->query(
		"SELECT key_hash & ($LANES - 1), stored_at FROM outbox.event WHERE id = '$event->{id}'");
	push @events,              $event;
	push @{ $writer->{open} }, $event;
	return;
}

sub end_transaction
{
	my ($writer, $commit) = @_;

	return if !$writer->{open};
	$writer->{session}->query($commit ? 'COMMIT' : 'ROLLBACK');
	$_->{state} = $commit ? 'due' : 'gone' for @{ $writer->{open} };
	$writer->{open} = undef;
	return;
}

sub deliverable
{
	my ($lane) = @_;
	my %held;

	return grep {
		$held{ $_->{key} } = 1 if $_->{state} ne 'due' && $_->{key} ne '';
		$_->{state} eq 'due' && !$held{ $_->{key} };
	} grep { $_->{lane} == $lane } in_state(qw(due resting dead));
}

# Applies an expiry once the server shows that it has.
sub notice_expiries
{
	for my $lease (grep { $_->{expired} } values %lease_of)
	{
		next if call("SELECT count(*) FROM outbox.lost_lease WHERE delivery_id = '$lease->{id}'") == 0;

		my @open = open_events($lease);
		for my $event (@open)
		{
			$event->{state}   = ++$event->{attempts} >= $MAX_ATTEMPTS && @open == 1 ? 'dead' : 'due';
			$event->{suspect} = 1;
		}
		push @lost, delete $lease_of{ $lease->{lane} };
	}
	return;
}

sub check_batch
{
	my ($limit, @rows) = @_;
	my @batch = map { $events[ $_->[0] ] } @rows;
	my $lane  = $batch[0]{lane};
	my @due   = deliverable($lane);

	expect($lease_of{$lane} ? 'busy' : 'free', 'free', 'a batch comes from a free lane');
	expect(numbers(@batch), numbers(sort { $a->{n} <=> $b->{n} } @batch), 'in publish order');
	expect(join(' ', map { $_->[1] } @rows), join(' ', map { $_->{attempts} + 1 } @batch), 'with the right attempts');
	for my $key (@KEYS)
	{
		my @of_key = grep { $_->{key} eq $key } @batch;

		expect(numbers(@of_key), numbers((grep { $_->{key} eq $key } @due)[ 0 .. $#of_key ]), 'each key from its front');
	}
	expect(scalar(grep { my $event = $_; any { $_ == $event } @due } @batch), scalar @batch, 'only what is due');
	expect(scalar @batch, min($limit, scalar @due), 'and all of that') if !any { $_->{suspect} } @due;
	return @batch;
}

# Returns the delivery's id and its events.
sub take
{
	my ($function) = @_;
	my $limit = pick(1, 2, 5, 100);
	my $query = "BEGIN; SELECT payload, attempt, delivery_id FROM outbox.$function('$subscription', $limit); COMMIT";
	my @rows  = map { [ split /\|/ ] } split /\n/, call($query);

	notice_expiries();
	return ($rows[0][2], check_batch($limit, @rows)) if @rows;
	expect(numbers(map { deliverable($_) } grep { !$lease_of{$_} } 0 .. $LANES - 1), '', 'no rows only when no free lane has work');
	expect(scalar(grep { $_->{expired} } values %lease_of), 0, 'or an expired lease');
	return;
}

sub lease
{
	my ($id, @batch) = take('lease') or return;

	$_->{state} = 'leased' for @batch;
	$lease_of{ $batch[0]{lane} } = { id => $id, lane => $batch[0]{lane}, events => \@batch };
	return;
}

sub consume
{
	my (undef, @batch) = take('consume');

	$_->{state} = 'done' for @batch;
	return;
}

sub ack
{
	my ($lease, @chosen) = @_;
	my %chosen = map { $_->{n} => 1 } @chosen;
	my $sql    = "SELECT outbox.ack('$lease->{id}', " . ids(shuffle @chosen) . ')';
	my %skipped;

	for my $event (grep { $_->{key} ne '' } open_events($lease))
	{
		return expect(call_state($sql), 'OB006', 'an ack out of order') if $chosen{ $event->{n} } && $skipped{ $event->{key} };
		$skipped{ $event->{key} } = 1 if !$chosen{ $event->{n} };
	}
	expect(call($sql), scalar @chosen, 'an ack');
	$_->{state} = 'done' for @chosen;
	return;
}

sub nack
{
	my ($lease, @chosen) = @_;
	my %chosen = map { $_->{n} => 1 } @chosen;
	my $rests  = rand() < 0.03 ? 1 : 0;
	my %failed;
	my @returned = grep { $failed{ $_->{key} || $_->{n} } ||= $chosen{ $_->{n} } } open_events($lease);

	expect(call("SELECT quote_literal(outbox.nack('$lease->{id}', " . ids(@chosen) . ", retry_in => '$rests hours'))") . '::uuid[]',
		ids(@returned), 'a nack');
	$_->{state} = 'due' for @returned;
	$_->{state} = ++$_->{attempts} >= $MAX_ATTEMPTS ? 'dead' : $rests ? 'resting' : 'due' for @chosen;
	return;
}

sub answer
{
	my $lease  = pick(map { $lease_of{$_} } sort keys %lease_of) or return;
	my @open   = open_events($lease);
	my @chosen = grep { rand() < 0.5 } @open;

	pick(
		sub { ack($lease, @chosen) },
		sub { nack($lease, @chosen) },
		sub { nack($lease, $open[0]) },
		sub {
			expect(call("SELECT outbox.ack('$lease->{id}')"), scalar @open, 'a whole ack');
			$_->{state} = 'done' for @open;
		},
		sub {
			expect(call("SELECT outbox.release('$lease->{id}')"), scalar @open, 'a release');
			$_->{state} = 'due' for @open;
		},
		sub {
			call("SELECT outbox.extend('$lease->{id}', '1 microsecond')");
			$lease->{expired} = 1;
		})->();
	delete $lease_of{ $lease->{lane} } if !open_events($lease);
	return;
}

sub handle_dead
{
	my @chosen   = grep { rand() < 0.7 } in_state('dead') or return;
	my $function = pick(qw(redrive discard));

	expect(call("SELECT outbox.$function('$subscription', " . ids(@chosen) . ')'), scalar @chosen, "a $function");
	@{$_}{qw(state attempts suspect)} = ($function eq 'redrive' ? 'due' : 'done', 0, 0) for @chosen;
	return;
}

# Goes back to a little before the first event that is owed.
sub seek_back
{
	my @committed = in_state(qw(due resting dead leased done)) or return;
	my $owed      = (first { $committed[$_]{state} ne 'done' } 0 .. $#committed) // $#committed;
	my $from      = max(0, $owed - int rand 5);

	call("SELECT outbox.seek('$subscription', '$committed[$from]{stored_at}')");
	@{$_}{qw(state attempts suspect)} = ('due', 0, 0) for @committed[ $from .. $#committed ];
	push @lost, map { delete $lease_of{$_} } sort keys %lease_of;
	return;
}

sub look
{
	expect(call("SELECT backlog, dead FROM outbox.subscriptions WHERE name = '$subscription'"),
		in_state(qw(due leased)) . '|' . in_state('dead'), 'the view');
	expect(call_state("SELECT outbox.ack('${\ pick(@lost)->{id}}')"), 'OB005', 'a lost lease') if @lost;
	return;
}

my @operations = (
	(\&publish) x 20, (sub { end_transaction(pick(@writers), rand() < 0.85) }) x 12,
	(\&lease) x 25, (\&consume) x 3, (\&answer) x 30, (\&handle_dead) x 4, (\&look) x 5, \&seek_back);

for my $seed (1 .. 3)
{
	srand $seed;
	(@events, %lease_of, @lost) = ();
	$subscription = "seed$seed";
	call("SELECT outbox.subscribe('$subscription', '{$subscription}', lanes => $LANES, max_attempts => $MAX_ATTEMPTS, backoff => '0')");

	my $agreed = eval { pick(@operations)->() for 1 .. $STEPS; 1 };
	ok($agreed, "seed $seed: the server agrees with the model") or diag($@);
	end_transaction($_, 0) for @writers;
}
cmp_ok($seen{$_} // 0, '>', 0, "the runs had $_") for 'an ack out of order', 'a nack', 'a release', 'a redrive', 'a discard', 'a lost lease';

done_testing();
