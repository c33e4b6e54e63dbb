# Random calls from several connections, each answer compared with a model.

use strict;
use warnings;

use List::Util qw(any first max min shuffle);
use OutboxTest qw(:all);
use Test::More;

my ($MAX_ATTEMPTS, $STEPS) = (3, 2000);
my @KEYS = ('a' .. 'f');

my $node    = start_node();
my @writers = map { { session => session($node), open => undef } } 1 .. 3;
my @workers = map { session($node) } 1 .. 2;

# An event has n (its payload), id, key, hash, attempts, and a state:
# uncommitted, gone, delayed, due, resting, dead, leased or done.  A suspect was in an expired lease.
my (@events, @leases, @lost, %seen, $subscription, $lanes, $max_leases);

sub pick        { my @choices = @_; return $choices[ rand @choices ] }
sub call        { my ($sql) = @_; return pick(@workers)->query($sql) }
sub call_state  { my ($sql) = @_; return pick(@workers)->sqlstate($sql) }
sub in_state    { my @states = @_; my %wanted = map { $_ => 1 } @states; return grep { $wanted{ $_->{state} } } @events }
sub numbers     { my @some = @_; return join ' ', map { $_->{n} } @some }
sub ids         { my @some = @_; return q('{) . join(',', map { $_->{id} } @some) . q(}'::uuid[]) }
sub open_events { my ($lease) = @_; return grep { $_->{state} eq 'leased' && $_->{lease} == $lease } @{ $lease->{events} } }

sub expect
{
	my ($got, $expected, $what) = @_;

	die "$what: got \"$got\", expected \"$expected\"\n" if $got ne $expected;
	$seen{$what}++;
	return;
}

# Two open transactions never share a key, as if they locked its row.  A burst is more than a lane's row keeps of a key.
sub publish
{
	my $writer = pick(@writers);
	my %taken  = map { $_->{key} => 1 } map { @{ $_->{open} // [] } } grep { $_ != $writer } @writers;
	my $key    = pick('', grep { !$taken{$_} } @KEYS);
	my $delay  = rand() < 0.05 ? q(now() + '1 hour') : 'NULL';
	my ($first, $final) = (scalar @events, @events + (rand() < 0.03 ? 20 : 0));

	$writer->{session}->query('BEGIN') if !$writer->{open};
	my $rows = $writer->{session}->query(
		qq{SELECT FROM generate_series($first, $final) n,
			outbox.publish('$subscription', to_jsonb(n), nullif('$key', ''), deliver_at => $delay);
		SELECT payload, id, key_hash::bigint & 4294967295, stored_at FROM outbox.event
		WHERE topic = '$subscription' AND payload >= '$first' AND payload <= '$final' ORDER BY position});
	for my $row (grep { /\|/ } split /\n/, $rows)
	{
		my $event = { key => $key, attempts => 0, state => 'uncommitted', start => $delay eq 'NULL' ? 'due' : 'delayed' };

		@{$event}{qw(n id hash stored_at)} = split /\|/, $row;
		push @events,              $event;
		push @{ $writer->{open} }, $event;
	}
	return;
}

sub end_transaction
{
	my ($writer, $commit) = @_;

	return if !$writer->{open};
	$writer->{session}->query($commit ? 'COMMIT' : 'ROLLBACK');
	$_->{state} = $commit ? $_->{start} : 'gone' for @{ $writer->{open} };
	$writer->{open} = undef;
	return;
}

# A key with an event in a lease has nothing to deliver, even if an earlier one was handed back meanwhile.
sub deliverable
{
	my %held = map { $_->{key} => 1 } grep { $_->{key} ne '' } in_state('leased');

	return grep {
		$held{ $_->{key} } = 1 if $_->{state} ne 'due' && $_->{key} ne '';
		$_->{state} eq 'due' && !$held{ $_->{key} };
	} in_state(qw(due resting dead));
}

sub at_lease_limit { return $max_leases && @leases >= $max_leases }

# Applies an expiry once the server shows that it has.  True if there was one.
sub notice_expiries
{
	my @ended = grep { $_->{expired} && call("SELECT count(*) FROM outbox.lost_lease WHERE delivery_id = '$_->{id}'") } @leases;

	for my $lease (@ended)
	{
		my @open = open_events($lease);

		for my $event (@open)
		{
			$event->{state}   = ++$event->{attempts} >= $MAX_ATTEMPTS && @open == 1 ? 'dead' : 'due';
			$event->{suspect} = 1;
		}
		@leases = grep { $_ != $lease } @leases;
		$seen{'an expiry beside a live lease'}++ if any { !$_->{expired} } @leases;
	}
	push @lost, @ended;
	return @ended > 0;
}

sub check_batch
{
	my ($limit, @rows) = @_;
	my @batch = map { $events[ $_->[0] ] } @rows;
	my @due   = grep { $_->{hash} % $lanes == $batch[0]{hash} % $lanes } deliverable();
	my %out   = map { $_->{key} => 1 } in_state('leased');

	expect(join(' ', grep { $_ ne '' && $out{$_} } map { $_->{key} } @batch), '', 'no key is in two live leases');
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
	my @rows  = map { [ split /\|/ ] } split /\n/,
	  call("BEGIN; SELECT payload, attempt, delivery_id FROM outbox.$function('$subscription', $limit); COMMIT");
	my $expired = notice_expiries();

	return ($rows[0][2], check_batch($limit, @rows)) if @rows;

	# An expiry can free events, or a place under max_leases, for a lane that the call has already tried.
	return if $expired;
	expect(numbers(deliverable()), '', 'no rows only when nothing is free') if $function ne 'lease' || !at_lease_limit();
	expect(scalar(grep { $_->{expired} } @leases), 0, 'or an expired lease');
	return;
}

sub lease
{
	my ($id, @batch) = take('lease') or return;
	my $lease = { id => $id, events => \@batch };

	expect(at_lease_limit() ? 'over' : 'within', 'within', 'max_leases');
	$seen{'overlapping leases'}++ if any { $_->{hash} % $lanes == $batch[0]{hash} % $lanes } in_state('leased');
	@{$_}{qw(state lease)} = ('leased', $lease) for @batch;
	push @leases, $lease;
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

# nack, or release with ids.
sub hand_back
{
	my ($function, $lease, @chosen) = @_;
	my %chosen = map { $_->{n} => 1 } @chosen;
	my $rests  = rand() < 0.03 ? 1 : 0;
	my $error  = pick('NULL', q('no'));
	my %failed;
	my @returned = grep { $failed{ $_->{key} || $_->{n} } ||= $chosen{ $_->{n} } } open_events($lease);

	expect(call("SELECT quote_literal(outbox.$function('$lease->{id}', " . ids(@chosen) . ", $error, '$rests hours'))") . '::uuid[]',
		ids(@returned), "a $function by id");
	$_->{state} = 'due' for @returned;
	$_->{state} = $function eq 'nack' && ++$_->{attempts} >= $MAX_ATTEMPTS ? 'dead' : $rests ? 'resting' : 'due' for @chosen;
	return;
}

sub answer
{
	my $lease  = pick(@leases) or return;
	my @open   = open_events($lease);
	my @chosen = grep { rand() < 0.5 } @open;

	pick(
		sub { ack($lease, @chosen) },
		sub { hand_back('nack',    $lease, @chosen) },
		sub { hand_back('nack',    $lease, $open[0]) },
		sub { hand_back('release', $lease, @chosen) },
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
	@leases = grep { open_events($_) } @leases;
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
	push @lost, splice @leases;
	return;
}

sub alter
{
	($lanes, $max_leases) = (pick(1, 1, 2, 3, 5), pick(0, 0, 3));
	call("SELECT outbox.alter_subscription('$subscription', lanes => $lanes, max_leases => $max_leases)");
	$seen{'a change of lanes under a lease'}++ if @leases;
	return;
}

sub look
{
	my $expired = any { $_->{expired} } @leases;
	my @due     = deliverable();

	expect(call("SELECT backlog, leased, dead, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = '$subscription'"),
		join('|', scalar in_state(qw(due leased)), scalar in_state('leased'), scalar in_state('dead'), scalar @leases), 'the view');
	expect(call("SELECT outbox.wait('$subscription', '0')"), $expired || (@due && !at_lease_limit()) ? 't' : 'f', 'a wait');
	expect(call("SELECT string_agg(payload::text, ' ') FROM outbox.peek('$subscription', 10000)"), numbers(@due), 'a peek')
	  if !$expired && !any { $_->{suspect} } @due;
	expect(call_state("SELECT outbox.ack('${\ pick(@lost)->{id}}')"), 'OB005', 'a lost lease') if @lost;
	return;
}

my @operations = (
	(\&publish) x 20, (sub { end_transaction(pick(@writers), rand() < 0.85) }) x 12,
	(\&lease) x 25, (\&consume) x 3, (\&answer) x 25, (\&handle_dead) x 4, (\&look) x 8, (\&alter) x 2, \&seek_back);

# Returns the first disagreement, or nothing.
sub run
{
	my ($seed) = @_;

	srand $seed;
	(@events, @leases, @lost) = ();
	($subscription, $lanes, $max_leases) = ("seed$seed", 2, 0);
	call("SELECT outbox.subscribe('$subscription', '{$subscription}', lanes => $lanes, max_attempts => $MAX_ATTEMPTS, backoff => '0')");

	my $problem = eval { pick(@operations)->() for 1 .. $STEPS; 1 } ? '' : $@;
	end_transaction($_, 0) for @writers;
	return $problem;
}

is(run($_), '', "seed $_: the server agrees with the model") for is_portable() ? 1 : 1 .. 3;
cmp_ok($seen{$_} // 0, '>', 0, "the runs had $_")
  for 'an ack out of order', 'a nack by id', 'a release by id', 'a release', 'a redrive', 'a discard', 'a lost lease', 'a peek',
  'overlapping leases', 'an expiry beside a live lease', 'a change of lanes under a lease';

$_->query(q{SET outbox.test_disable = 'busy_keys'}) for @workers;
rewrite_function($node, '_busy', 'keys := keys || array_remove(l.keys, NULL);', '') if is_portable();
like(run(0), qr/^(?:no key is in two live leases|a peek|a wait)/, 'the model notices if a read ignores the keys of leases');

done_testing();
