# What every sink must do.  A test file is one call:
#
#   run_sink_suite(OutboxTest::Sink::Http->new);
#
# The adapter, whose destination is running and empty, has these methods:
#
#   url            the value of --sink
#   received       all that the destination has stored, in its order and with any
#                  duplicates, as { id, key, body } with key and body in bytes
#   stop, start    take the destination away, and bring it back with what it had
#
# and may have these:
#
#   relay_options  further options for start_relay, such as env => { ... }
#   refused_event  (topic => SQL, payload => SQL, headers => SQL), each optional:
#                  an event that the destination will not take
#   stops_silently true if a stopped destination makes the relay wait, not log
#
# Apart from the refused event, everything is published to the topic "orders".

package OutboxTest::SinkSuite;

use strict;
use warnings;

use Exporter          qw(import);
use List::Util        qw(any);
use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use Test::More;

our @EXPORT_OK = qw(run_sink_suite);

my ($sink, $node);

sub relay_arguments
{
	my ($subscription, %options) = @_;

	return ($node, $subscription, $sink->url, $sink->can('relay_options') ? $sink->relay_options : (), %options);
}

sub arrivals_of
{
	my ($id) = @_;

	return grep { $_->{id} eq $id } $sink->received;
}

sub arrives_intact
{
	my $all_bytes = join '', map { chr } 0 .. 255;
	my $numbers   = '{"big": 9007199254740993, "exact": 0.10, "quoted": "a\nb \"c\" ' . "\xc3\xa9\"}";
	my %cases     = (
		'numbers and escapes' => { key => "k\xc3\xa9y 100%", json  => $numbers },
		'a JSON null'         => { key => 'null',            json  => 'null' },
		'no key'              => { key => undef,             json  => '[1, 2]' },
		'100 kB'              => { key => 'large',           json  => '"' . 'x' x 100_000 . '"' },
		'every byte'          => { key => 'bytes',           bytes => $all_bytes });

	subscribe($node, 'intact', '', topic => 'orders');
	for my $case (@cases{ sort keys %cases })
	{
		my $key = defined $case->{key} ? "'$case->{key}'" : 'NULL';

		$case->{id} = sql($node,
			defined $case->{json}
			? "SELECT outbox.publish('orders', '$case->{json}', $key)"
			: "SELECT outbox.publish_bytes('orders', '\\x" . unpack('H*', $case->{bytes}) . "', $key)");
	}
	drain(relay_arguments('intact'));

	my @received = $sink->received;
	is(scalar @received, scalar keys %cases, 'each event arrives once');
	for my $name (sort keys %cases)
	{
		my $case = $cases{$name};
		my ($got) = grep { $_->{id} eq $case->{id} } @received;

		is_deeply([ @$got{qw(key body)} ], [ $case->{key}, $case->{json} // $case->{bytes} ], $name);
	}
	return;
}

sub keeps_order
{
	subscribe($node, 'order', 'lanes => 4', topic => 'orders');
	my @published = publish_series($node, 'orders', 300, keys => 7);

	drain(relay_arguments('order', flags => [ '--batch-size', 50 ]));
	is_complete_and_ordered([ $sink->received ], \@published, 'order holds within each key');
	return;
}

# With one attempt allowed, any that the outage cost would leave a dead letter.
sub outlasts_an_outage
{
	subscribe($node, 'outage', 'lanes => 2, max_attempts => 1', topic => 'orders');
	my $relay     = start_relay(relay_arguments('outage'));
	my @published = publish_series($node, 'orders', 20);

	wait_until_delivered($node, 'outage');
	push @published, publish_series($node, 'orders', 100);
	$sink->stop;
	push @published, publish_series($node, 'orders', 300);
	if ($sink->can('stops_silently')) { poll_sql($node, q{SELECT outbox.open_leases('outage') > 0}) }
	else                              { $relay->wait_for_log(qr/\] sink: /) }
	cmp_ok(sql($node, q{SELECT backlog + outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'outage'}),
		'>', 0, 'events wait while the destination is away');

	$sink->start;
	wait_until_delivered($node, 'outage');
	is($relay->stop,               0, 'the relay stops cleanly');
	is(failures($node, 'outage'), 0, 'the outage cost no attempt');
	is_complete_and_ordered([ $sink->received ], \@published, 'nothing is lost or reordered');
	return;
}

sub survives_kills
{
	my @flags = ('--lease', '1s', '--batch-size', 20);
	my @published;

	subscribe($node, 'kills', q{lanes => 2, backoff => '1ms', max_backoff => '1ms'}, topic => 'orders');
	my $watcher = session($node);
	my $backlog = sub { $watcher->query(q{SELECT backlog FROM outbox.subscriptions WHERE name = 'kills'}) };
	for (1 .. 2)
	{
		push @published, publish_series($node, 'orders', 200);
		my $before = $backlog->();
		my $relay  = start_relay(relay_arguments('kills', flags => \@flags));

		# A quick sink would be done within one of poll_until's pauses.
		poll_until('the relay to be under way', sub { any { $backlog->() < $before } 1 .. 200 });
		is($relay->stop('KILL'), 137, 'the relay is killed');
	}
	$watcher->quit;

	push @published, publish_series($node, 'orders', 10);
	my $relay = start_relay(relay_arguments('kills', flags => \@flags));
	poll_sql($node, q{SELECT backlog + retrying + outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'kills'},
		'0');
	is($relay->stop, 0, 'another relay finishes the work');
	is_complete_and_ordered([ $sink->received ], \@published, 'nothing is lost or reordered');
	return;
}

sub holds_back_one_key
{
	plan skip_all => 'this sink refuses no event' unless $sink->can('refused_event');
	my %bad = (topic => q{'orders'}, payload => q{'{}'}, headers => 'NULL', $sink->refused_event);

	subscribe($node, 'refusal', q{max_attempts => 2, backoff => '10ms'}, topic => '*');
	my ($before, $refused, $behind) = split /\n/, sql(
		$node, qq{
		SELECT outbox.publish('orders', '1', 'held');
		SELECT outbox.publish($bad{topic}, $bad{payload}, 'held', headers => $bad{headers});
		SELECT outbox.publish('orders', '3', 'held')});
	my @others = publish_series($node, 'orders', 30);
	my $relay  = start_relay(relay_arguments('refusal'));

	poll_sql($node, q{SELECT id, attempts, error <> '' FROM outbox.dead_letters}, "$refused|2|t");
	poll_sql($node, q{SELECT backlog, held, outbox.open_leases(name) FROM outbox.subscriptions WHERE name = 'refusal'},
		'1|1|0');
	is_complete_and_ordered([ $sink->received ], \@others, 'other keys go on');
	ok(scalar arrivals_of($before), 'so does the event ahead of the refused one');
	is(scalar arrivals_of($behind), 0, 'the event behind it is held');

	sql($node, "SELECT outbox.discard('refusal', '{$refused}')");
	poll_until('the held event', sub { scalar arrivals_of($behind) });
	is(scalar arrivals_of($refused), 0, 'the refused event never arrived');
	is($relay->stop,                 0, 'the relay stops cleanly');
	return;
}

sub takes_two_databases
{
	my (@published, @relays);

	for my $db (qw(east west))
	{
		sql($node, "CREATE DATABASE $db");
		sql($node, 'CREATE EXTENSION outbox', db => $db);
		subscribe($node, 'orders', '', db => $db);
		push @published, publish_series($node, 'orders', 100, db => $db);
	}
	@relays = map { start_relay(relay_arguments('orders', db => $_, flags => ['--drain'])) } qw(east west);
	is($_->finish, 0, 'a database is drained') for @relays;
	is_complete_and_ordered([ $sink->received ], \@published, 'the events of both arrive');
	return;
}

sub run_sink_suite
{
	($sink) = @_;
	$node = start_node('source');

	subtest 'ids and bytes arrive intact'         => \&arrives_intact;
	subtest 'order within a key'                  => \&keeps_order;
	subtest 'the destination stops and starts'    => \&outlasts_an_outage;
	subtest 'the relay is killed'                 => \&survives_kills;
	subtest 'a refused event holds back only its key' => \&holds_back_one_key;
	subtest 'two databases feed one destination'  => \&takes_two_databases;

	# The node is returned for tests that are particular to one sink.
	return $node;
}

1;
