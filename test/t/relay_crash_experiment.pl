# An order for 30 travels from an orders database, through a broker's log, to a
# consumer whose balance starts at 100.  Each service is a psql process, and is
# killed at every cut.  The wrong designs are controls, and must show their damage.

use strict;
use warnings;

use OutboxTest        qw(:all);
use OutboxTest::Relay qw(:all);
use OutboxTest::Sink::Http;
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use Test::More;

my ($orders, $broker, $consumer) = map { start_node($_) } qw(orders broker consumer);
my ($to_orders, $to_broker, $to_consumer) = map { '\connect "' . $_->connstr('postgres') . '"' } $orders, $broker, $consumer;
my $folder     = PostgreSQL::Test::Utils::tempdir();
my $no_backoff = q{backoff => '1ms', max_backoff => '1ms'};

mkfifo("$folder/never", oct 600) or die "cannot make a pipe: $!";
sql($orders, 'CREATE TABLE orders (id text PRIMARY KEY, amount int)');
sql(
	$consumer, q{
	CREATE TABLE account AS SELECT 100 AS balance;
	CREATE TABLE handmade_keys (key text PRIMARY KEY);
	CREATE FUNCTION refund(params jsonb) RETURNS jsonb LANGUAGE sql AS
	$$ UPDATE account SET balance = balance + (params->>'amount')::int RETURNING to_jsonb(balance) $$});
subscribe($orders, 'orders', $no_backoff);
subscribe($broker, 'billing', $no_backoff, topic => 'orders');

sub start_service
{
	my (@lines) = @_;

	unlink "$folder/service.sql";
	append_to_file("$folder/service.sql", join "\n", @lines, '');
	return OutboxTest::Process->start(
		[ qw(psql -XAtq -v ON_ERROR_STOP=1 -v VERBOSITY=sqlstate -d), $orders->connstr('postgres'), '-f', "$folder/service.sql" ]);
}

# A service is a list of names and steps.  This runs it up to the named step, and kills it there.
sub kill_after
{
	my ($cut, @service) = @_;
	my @lines;

	while (my ($name, $step) = splice @service, 0, 2)
	{
		push @lines, $step;
		last if $name eq $cut;
	}
	my $process = start_service(@lines, '\warn at the cut', "\\include $folder/never");
	$process->wait_for_log(qr/at the cut/);
	return $process->stop('KILL');
}

# Runs a service to its end, and returns its last line of output, or its SQLSTATE.
sub run_service
{
	my (@service) = @_;
	my $process = start_service(@service[ grep { $_ % 2 } 0 .. $#service ]);

	return $process->finish == 0 ? (split /\n/, $process->output)[-1] : ($process->messages =~ /ERROR:  (\w+)/)[0];
}

sub order_service
{
	my ($order, $amount) = @_;

	return (
		claim  => qq[BEGIN; SELECT is_new FROM outbox.claim('order', '$order', '{"amount": $amount}') \\gset],
		order  => "INSERT INTO orders SELECT '$order', $amount WHERE :'is_new';",
		event  => qq[SELECT outbox.publish('orders', '{"amount": $amount}', '$order') WHERE :'is_new';],
		commit => "SELECT outbox.complete('order', '$order') WHERE :'is_new'; COMMIT;");
}

my $charge = q{UPDATE account SET balance = balance - (:'payload'::jsonb->>'amount')::int};

# Takes one event from the broker, does the given steps at the consumer, and acks.
sub consumer_service
{
	my ($lease, @steps) = @_;

	return (
		lease => "$to_broker\nSELECT id, payload, delivery_id FROM outbox.lease('billing', 1, '$lease') \\gset\n$to_consumer",
		@steps,
		ack => "$to_broker\nSELECT outbox.ack(:'delivery_id') \\gset");
}

my @charge_once = (
	claim  => q{BEGIN; SELECT is_new FROM outbox.claim('charge', :'id', :'payload') \gset},
	charge => "$charge WHERE :'is_new';",
	commit => q{SELECT outbox.complete('charge', :'id', to_jsonb(balance)) FROM account WHERE :'is_new'; COMMIT;},
	answer => q{SELECT result FROM outbox.lookup('charge', :'id');});

# The first delivery is killed at the cut.  Its lease expires, and the second runs to the end.
sub consume_with_a_crash
{
	my ($cut, @steps) = @_;

	kill_after($cut, consumer_service('50ms', @steps));
	poll_sql($broker, q{SELECT outbox.wait('billing', '0')});
	return run_service(consumer_service('10min', @steps));
}

sub relay_to_broker
{
	return drain($orders, 'orders', postgresql_url($broker));
}

# Leaves exactly one new event waiting at the broker, and the balance at 100.
sub place_order
{
	my ($order) = @_;

	relay_to_broker();
	sql($broker,   q{BEGIN; SELECT count(*) FROM outbox.consume('billing'); COMMIT});
	sql($consumer, 'UPDATE account SET balance = 100');
	run_service(order_service($order, 30));
	relay_to_broker();
	return;
}

sub orders_and_messages
{
	my ($order) = @_;

	relay_to_broker();
	return sql($orders, "SELECT count(*) FROM orders WHERE id = '$order'") . ' and '
	  . sql($broker, "SELECT count(*) FROM outbox.events WHERE key = '$order'");
}

sub balance
{
	return sql($consumer, 'SELECT balance FROM account');
}

subtest 'control: the order and the message are written separately' => sub {
	my %write = (
		order   => sub { "$to_orders\nINSERT INTO orders VALUES ('$_[0]', 30);" },
		message => sub { qq[$to_broker\nSELECT outbox.publish('orders', '{"amount": 30}', '$_[0]');] });

	kill_after('order', map { $_ => $write{$_}->('order-first') } qw(order message));
	is(orders_and_messages('order-first'), '1 and 0', 'an order with no message');
	kill_after('message', map { $_ => $write{$_}->('message-first') } qw(message order));
	is(orders_and_messages('message-first'), '0 and 1', 'a message with no order');
};

for my $cut (qw(order event commit))
{
	subtest "the order's transaction is cut after the $cut" => sub {
		kill_after($cut, order_service("cut-$cut", 30));
		is(orders_and_messages("cut-$cut"), $cut eq 'commit' ? '1 and 1' : '0 and 0', 'neither or both');
		run_service(order_service("cut-$cut", 30));
		is(orders_and_messages("cut-$cut"), '1 and 1', 'a retry leaves one of each');
	};
}

subtest 'the relay dies after the sink has the event, and before the ack' => sub {
	my $hook    = OutboxTest::Sink::Http->new;
	my $blocker = session($broker);

	subscribe($orders, 'webhook', $no_backoff, topic => 'orders');
	run_service(order_service('relay-dies', 30));
	my $id = sql($orders, q{SELECT id FROM outbox.events WHERE key = 'relay-dies'});

	# Both sinks keep their relay waiting, and take the event only when it is dead.
	$hook->answer_with('hold');
	$blocker->query("BEGIN; SELECT outbox.import_event('$id', 'orders', '0')");
	my %sinks  = (orders => postgresql_url($broker), webhook => $hook->url);
	my @relays = map { start_relay($orders, $_, $sinks{$_}, flags => [qw(--lease 1s)]) } keys %sinks;
	poll_until('the request', sub { scalar $hook->requests });
	poll_sql($broker, q{SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event_type = 'Lock'});
	$_->stop('KILL') for @relays;
	$hook->answer_with(200);
	$blocker->query('ROLLBACK');
	$blocker->quit;

	drain($orders, 'webhook', $hook->url);
	is_deeply([ map { "$_->{id} $_->{body}" } $hook->received ], [ (qq[$id {"amount": 30}]) x 2 ],
		'two deliveries, one id, the same payload');
	is(orders_and_messages('relay-dies'), '1 and 1', 'the broker, which remembers ids, stores it once');
};

for my $cut (qw(claim charge commit))
{
	subtest "the consumer is cut after the $cut" => sub {
		place_order("consumer-$cut");
		is(consume_with_a_crash($cut, @charge_once), 70, 'the answer is 70');
		is(balance(),                                70, 'one charge');
	};
}

subtest 'a deposit of 20, then a redelivery' => sub {
	place_order('deposit');
	sql($consumer, 'CREATE TABLE snapshot AS TABLE account');
	kill_after('commit', consumer_service('50ms', @charge_once));
	sql($consumer, 'UPDATE account SET balance = balance + 20');
	poll_sql($broker, q{SELECT outbox.wait('billing', '0')});
	is(run_service(consumer_service('10min', @charge_once)), 70, 'it returns the first result');
	is(balance(),                                            90, 'and the balance is 90');
};

subtest 'compensation, sent twice' => sub {
	my $id = sql($broker, q{SELECT id FROM outbox.events WHERE key = 'deposit'});
	my @refund = (refund => qq[$to_consumer\nSELECT outbox.once('refund', '$id', '{"amount": 30}', 'refund');]);

	is(sql($consumer, 'BEGIN; UPDATE account SET balance = (TABLE snapshot) RETURNING balance; ROLLBACK'),
		100, 'control: restoring the snapshot from before the charge loses the deposit');
	kill_after('refund', @refund);
	is(run_service(@refund), 120, 'the repeat is answered');
	is(balance(),            120, 'one refund, and the deposit is kept');
};

subtest 'control: the key and the charge are in separate transactions' => sub {
	my @check   = (check  => q{SELECT count(*) = 0 AS is_new FROM handmade_keys WHERE key = :'id' \gset});
	my @key     = (key    => q{INSERT INTO handmade_keys SELECT :'id' WHERE :'is_new';});
	my @charge  = (charge => "$charge WHERE :'is_new';");
	my @claimed = (key    => q{SELECT is_new FROM outbox.claim('charge', :'id', :'payload') \gset});

	place_order('key-first');
	consume_with_a_crash('key', @check, @key, @charge);
	is(balance(), 100, 'key first: never charged');

	place_order('charge-first');
	consume_with_a_crash('charge', @check, @charge, @key);
	is(balance(), 40, 'charge first: charged twice');

	place_order('claim-first');
	is(run_service(consumer_service('10min', @claimed, @charge)), 'OB004', 'claim refuses to commit the key alone');
};

subtest 'the same order or event with amount 31' => sub {
	my $id   = sql($broker, q{SELECT id FROM outbox.events WHERE key = 'deposit'});
	my $dump = sub {
		[ map { (run_command([ qw(pg_dump --data-only -d), $_->connstr('postgres') ]))[0] =~ s/^\\(un)?restrict .*//mgr }
			$orders, $broker, $consumer ];
	};
	my $before = $dump->();

	like($before->[2], qr/^COPY outbox\./m, 'a dump shows what the extension holds');
	is(run_service(order_service('deposit', 31)), 'OB001', 'the orders database refuses it');
	fails_with($broker, qq[SELECT outbox.import_event('$id', 'orders', '{"amount": 31}', 'deposit')], 'OB001', 'so does the broker');
	is(run_service(event => qq[$to_consumer\n\\set id $id\n\\set payload '{"amount": 31}'], @charge_once), 'OB001', 'and the consumer');
	is_deeply($dump->(), $before, 'all three databases are unchanged');
};

done_testing();
