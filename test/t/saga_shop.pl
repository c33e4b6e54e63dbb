# The shop example, in both styles.  Every program is killed in the middle of each step.

use strict;
use warnings;

use OutboxTest qw(:all);
use OutboxTest::Process;
use PostgreSQL::Test::Utils;
use Test::More;

my @services = qw(orders stock payments);

# Where each step writes, and how to tell it from the others.
my %steps = (
	reserve => [ stock    => 'stock',   'NEW.available < OLD.available' ],
	release => [ stock    => 'stock',   'NEW.available > OLD.available' ],
	charge  => [ payments => 'account', 'true' ],
	approve => [ orders   => 'orders',  q{NEW.state = 'approved'} ],
	reject  => [ orders   => 'orders',  q{NEW.state = 'rejected'} ]);

my $node    = start_node('main', conf => 'outbox.maintenance_worker = on');
my $port    = free_port();
my $courier = PostgreSQL::Test::Utils::tempdir() . '/courier.db';
local @ENV{qw(PGHOST PGPORT)} = ($node->host, $node->port);

sub in
{
	my ($service, $sql) = @_;

	return sql($node, $sql, db => "shop_$service");
}

# The command lines of whatever serves that subscription.
sub programs_for
{
	my ($service, $subscription) = @_;
	my @relay = ('outbox-relay', '--database', "shop_$service", '--subscription', $subscription, '--lease', '500ms');

	return [ 'examples/shop/worker.py', "dbname=shop_$service" ] if $subscription eq 'inbox';
	return ([ 'examples/shop/courier.py', $courier, $port ], [ @relay, '--sink', "http://127.0.0.1:$port/", '--reply' ])
	  if $subscription eq 'courier';
	return [ @relay, '--sink', $subscription =~ s{^to_}{postgresql:///shop_}r ];
}

sub programs_of
{
	my ($service) = @_;

	return map { programs_for($service, $_) } split /\n/, in($service, 'SELECT name FROM outbox.subscriptions');
}

# A step then waits, with its write made and not committed, while somebody holds its lock.
sub add_brakes
{
	in($_, <<~'SQL') for @services;
		CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS
			$$ BEGIN PERFORM pg_advisory_xact_lock_shared(hashtext(TG_NAME)); RETURN NULL; END $$
		SQL
	for my $step (keys %steps)
	{
		my ($service, $table, $condition) = @{ $steps{$step} };

		in($service, qq{CREATE TRIGGER "$step" AFTER UPDATE ON $table FOR EACH ROW WHEN ($condition) EXECUTE FUNCTION brake()});
	}
	return;
}

# One order that goes through, one that is declined and one that is sold out.
sub place_orders
{
	my ($round) = @_;

	in('orders', <<~"SQL");
		CALL place_order(${round}1, '{"customer": "rich", "item": "lamp", "quantity": 2, "amount": 30}');
		CALL place_order(${round}2, '{"customer": "poor", "item": "lamp", "quantity": 3, "amount": 45}');
		CALL place_order(${round}3, '{"customer": "rich", "item": "piano", "quantity": 1, "amount": 900}');
		SQL
	return;
}

sub kill_everybody_everywhere
{
	my @programs = map { +{ command => $_ } } map { programs_of($_) } @services;
	my $rounds   = 0;

	# Meanwhile it starts whatever is not running, as a service manager would.
	my $await = sub {
		my ($condition) = @_;

		poll_until(
			$condition,
			sub {
				$_->{process} = OutboxTest::Process->start($_->{command})
				  for grep { !$_->{process} || !$_->{process}->is_running } @programs;
				return in('orders', "SELECT $condition") eq 't';
			});
	};

	# A crash takes longest, so it comes in one step that goes forward and one that goes back.
	for my $step (sort keys %steps)
	{
		my $holder = session($node, db => "shop_$steps{$step}[0]");
		my $pid    = $holder->pid;

		$holder->query("SELECT pg_advisory_lock(hashtext('$step'))");
		place_orders(++$rounds);
		$await->("EXISTS (SELECT FROM pg_stat_activity WHERE $pid = ANY (pg_blocking_pids(pid)))");
		$_->{process}->stop('KILL') for @programs;
		if ($step eq 'charge' || $step eq 'release')
		{
			crash_and_restart($node);
		}
		else
		{
			sql($node, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname ~ '^shop_' AND pid <> $pid");
		}
		$holder->quit;
	}
	$await->(q{NOT EXISTS (SELECT FROM orders WHERE state IN ('pending', 'open'))});
	return $rounds;
}

for my $style (qw(orchestrated choreographed))
{
	my $example = OutboxTest::Process->start([ 'examples/shop/run', $style ]);

	is($example->finish, 0, "$style: the example runs") or diag $example->messages;
	like($example->output =~ s/[ |]+/ /gr, qr/lamp approved.*lamp rejected.*piano rejected.*lamp 998 2\b.*rich 9970 30\b/s, 'and shows how it ended');
	like($example->output =~ s/[ |]+/ /gr, qr/signalled review.*succeeded book compensation.*finished/s,
		'with the history of the order that a person refused')
	  if $style eq 'orchestrated';

	$node->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -d postgres -f), "examples/shop/$style.sql" ], 'its databases are made again');
	add_brakes();
	my $n = kill_everybody_everywhere();

	is(in('orders', 'SELECT id % 10, state, count(*) FROM orders GROUP BY 1, 2 ORDER BY 1'),
		"1|approved|$n\n2|rejected|$n\n3|rejected|$n", "after $n kills every order has ended as it should");
	is(in('stock', 'SELECT * FROM stock ORDER BY 1'), sprintf("lamp|%d|%d\npiano|0|0", 1000 - 2 * $n, 2 * $n), 'stock is conserved');
	is(in('payments', 'SELECT * FROM account ORDER BY 1'), sprintf("poor|5|0\nrich|%d|%d", 10_000 - 30 * $n, 30 * $n), 'and so is money');
	if ($style eq 'orchestrated')
	{
		my $count = q{import sqlite3, sys; print(*sqlite3.connect(sys.argv[1]).execute(}
		  . q{"SELECT count(*) FROM booking WHERE state = 'booked'").fetchone())};

		is(in('orders', 'SELECT state, count(*) FROM outbox.sagas GROUP BY 1 ORDER BY 1'),
			sprintf("compensated|%d\ncompleted|%d", 2 * $n, $n), 'every saga is completed or compensated');
		is((run_command([ '/usr/bin/python3', '-c', $count, $courier ]))[0], $n, 'only approved orders have a courier');
	}
	sql($node, "DROP DATABASE shop_$_ (FORCE)") for @services;
}

done_testing();
