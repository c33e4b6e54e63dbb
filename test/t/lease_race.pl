# Single races between workers, each held still.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();

my ($one, $two) = map { session($node) } 1 .. 2;

sub lease_one
{
	my ($worker, $name) = @_;
	return $worker->query("SELECT coalesce(min(payload::text), 'nothing') FROM outbox.lease('$name', 1)");
}

# Returns what a second worker gets, with a protection out or none, while the first has leased and not committed.
sub beside_open_lease
{
	my ($name, $settings, $disable) = @_;

	sql($node, "SELECT outbox.subscribe('$name', '{$name}', $settings), outbox.publish('$name', '1'), outbox.publish('$name', '1')");
	$one->query('BEGIN');
	lease_one($one, $name);
	$two->query("SET outbox.test_disable = '$disable'");
	my $got = lease_one($two, $name);
	$one->query('COMMIT');
	return $got;
}
is(beside_open_lease('limited',   'lanes => 2, max_leases => 1', ''),        'nothing', 'an uncommitted lease counts towards max_leases');
is(beside_open_lease('unlimited', 'lanes => 2, max_leases => 1', 'permits'), '1',       'but not without the permits');
is(beside_open_lease('stuck',     'lanes => 1',                  ''),        'nothing', 'a worker gives up on a lane that stays locked');

# The second worker's patience may run out on a slow machine, so it is asked again until it was seen waiting its turn.
sql($node, q{SELECT outbox.subscribe('turn', '{turn}'); SELECT count(outbox.publish('turn', '1')) FROM generate_series(1, 100)});
my $got_turn = 0;
for (my $try = 0; $try < 40 && !$got_turn; $try++)
{
	my $pid = $two->pid;

	$one->query('BEGIN');
	lease_one($one, 'turn');
	$two->start(q{SELECT count(*) FROM outbox.lease('turn', 1)});
	my $waited = $one->query(
		qq{SELECT bool_or(pg_sleep(0.001)::text = '' AND pg_blocking_pids($pid) <> '{}') FROM generate_series(1, 30)});
	$one->query('COMMIT');
	$got_turn = $two->finish eq '1' && $waited eq 't';
}
ok($got_turn, 'a worker waits for one that is about to commit its lease');

sql($node, q{SELECT outbox.subscribe('early', '{early}'), outbox.publish('early', '1')});
my $delivery = $one->query(q{BEGIN; SELECT min(delivery_id::text) FROM outbox.lease('early')});
$two->start("SELECT outbox.ack('$delivery')");
$two->wait_until_blocked($node);
$one->query('COMMIT');
is($two->finish, '1', 'an ack waits for its lease to commit on another connection');

# Returns what is delivered of an event that was published with its topic's addition, after a read beside that.
sub beside_new_topic
{
	my ($name, $disable) = @_;

	sql($node, "SELECT outbox.subscribe('$name', '{$name}')");
	$one->query(
		"BEGIN; SET LOCAL outbox.test_disable = '$disable';
		SELECT outbox.alter_subscription('$name', '{$name,$name.new}'), outbox.publish('$name.new', '2')");
	sql($node, "SELECT outbox.publish('$name', '1'); SELECT outbox.ack(delivery_id) FROM outbox.lease('$name')");
	$one->query('COMMIT');
	return lease_one($two, $name);
}
is(beside_new_topic('guarded',   ''),                '2',       'no read passes an event of a topic that is being added');
is(beside_new_topic('unguarded', 'exclude_workers'), 'nothing', 'unless workers are let in meanwhile');

# A waiter that has found all lanes quiet still sees each way in which one can come to have work.
sql(
	$node, q{
	SELECT outbox.subscribe('quiet', '{quiet}', lanes => 16, max_attempts => 1), outbox.publish('quiet', '1', 'dead');
	SELECT outbox.nack(delivery_id, ARRAY[id]) FROM outbox.lease('quiet')});
for my $case (
	[ 'a redrive',   q{SELECT outbox.redrive('quiet')} ],
	[ 'a new event', q{SELECT outbox.publish('quiet', '2', 'k')} ],
	[ 'its time',    q{SELECT outbox.publish('quiet', '3', 'k', deliver_at => now() + '100 ms')} ],
	[ 'an ack',      q{SELECT outbox.ack(delivery_id) FROM outbox.lease WHERE lease_until > now() + '1 day'}, 'behind a lease' ],
	[ 'a seek',      q{SELECT outbox.seek('quiet', '-infinity')} ])
{
	my ($cause, $statement, $behind) = @{$case};

	sql(
		$node, q{
		SELECT count(outbox.publish('quiet', '4', 'k')) FROM generate_series(1, 2);
		SELECT count(*) FROM outbox.lease('quiet', 1, '2 days')}) if $behind;
	my $pid = $two->pid;
	$two->start(q{SELECT outbox.wait_any('{early,quiet}', '40s')});
	poll_sql($node, "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
	$one->query($statement);
	is($two->finish, '{quiet}', "a waiter is woken by $cause");
	$one->query(q{SELECT outbox.ack(delivery_id) FROM outbox.lease('quiet') GROUP BY delivery_id});
}

# A read that cannot pass all that is in its way within statement_timeout keeps its place.
sql(
	$node, q{
	SELECT outbox.subscribe('far', '{far}', max_attempts => 1), outbox.publish('far', '1', 'dead');
	SELECT outbox.nack(delivery_id, ARRAY[id]) FROM outbox.lease('far');
	SELECT count(outbox.publish('far', '2', 'dead')) FROM generate_series(1, 5000);
	SELECT outbox.publish('far', '3', 'free')});
$two->query(q{SET outbox.test_disable = 'read_time'});
my ($reads, $waits) = (1, '');
while (lease_one($two, 'far') eq 'nothing' && $reads++ < 100)
{
	$waits .= $two->query(q{SELECT outbox.wait('far', '0')});
}
like($waits, qr/\At{2,50}\z/, "a read that runs out of time goes on where it stopped ($reads reads), and wait is true meanwhile");

sql($node, q{SELECT outbox.subscribe('huge', '{huge}'); SELECT count(outbox.publish('huge', to_jsonb(n), (n % 50)::text)) FROM generate_series(1, 16000) n});
sql($node, q{SELECT count(*) FROM outbox.lease('huge', 16000, '1 microsecond')});
my $leased = q{SELECT leased, backlog, outbox.wait(name, '0') FROM outbox.subscriptions WHERE name = 'huge'};
is(join(' ', map { (lease_one($two, 'huge'), $two->query($leased)) } 1 .. 3),
	'nothing 11000|16000|t nothing 6000|16000|t nothing 0|16000|t', 'so does one that ends a very large lease');
is(sql($node, q{SELECT string_agg(payload::text, ' ') FROM outbox.lease('huge', 3)}), '1 51 101', 'whose keys keep their order');

done_testing();
