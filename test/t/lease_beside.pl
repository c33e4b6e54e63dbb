# What a worker can rely on while other workers read and answer beside it.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

my $node = start_node();
my ($one, $two) = map { session($node) } 1 .. 2;

# Each payload is its key's letter and a number.
sub subscribe
{
	my ($name, $events, $settings) = @_;

	sql(
		$node, qq{
		SELECT outbox.subscribe('$name', '{$name}' ${\ ($settings // '')});
		SELECT count(outbox.publish('$name', to_jsonb(e), left(e, 1), id => md5(e)::uuid)) FROM unnest('{$events}'::text[]) e});
	return;
}
sub lease { my ($name, $rest) = @_; return sql($node, "SELECT min(delivery_id::text) FROM outbox.lease('$name', $rest)") }
sub taken { my ($call) = @_; return "SELECT coalesce(string_agg(payload ->> 0, ' '), 'nothing') FROM outbox.$call" }
sub id    { my ($event) = @_; return "ARRAY[md5('$event')::uuid]" }

# What a consumer gets if the earlier event of the key is finished after its statement has taken its snapshot.
sub consume_after
{
	my ($name, $finish) = @_;

	$two->query(q{SELECT pg_advisory_lock(hashtext('before_take'))});
	$one->start("BEGIN; SET LOCAL outbox.test_block = 'before_take'; " . taken("consume('$name')") . '; COMMIT');
	$one->wait_until_blocked($node);
	$two->query($finish);
	$two->query(q{SELECT pg_advisory_unlock_all()});
	return $one->finish . ', then ' . $one->query('BEGIN; ' . taken("consume('$name')") . '; COMMIT');
}
subscribe($_, 'a1,a2,b1') for qw(consumed acked repeatable);
is( consume_after('consumed', 'BEGIN; ' . taken(q{consume('consumed', 1)}) . '; COMMIT'),
	'nothing, then a2 b1',
	'a statement gets no event while it cannot see the work of the consumer before it');
is(consume_after('acked', "SELECT outbox.ack('${\ lease('acked', 1)}')"), 'b1, then a2', 'or the work that came with an ack');

my $delivery = lease('repeatable', 1);
$one->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
sql($node, "SELECT outbox.ack('$delivery')");
is($one->query(taken(q{consume('repeatable')}) . '; COMMIT'), 'b1', 'nor does a transaction with one snapshot');

# In a busy lane, a retry would meet a newer revision every time.
for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	subscribe($level, 'a1,b1,c1,d1,e1');
	$delivery = lease($level, 1);
	$one->query("BEGIN ISOLATION LEVEL $level; SELECT");
	lease($level, 1);
	is($one->sqlstate("SELECT outbox.nack('$delivery', ${\ id('a1')}); SAVEPOINT s"), '00000', "a nack at $level follows a lease");
	is($one->sqlstate(taken("consume('$level')")), '40001', 'and does not hide from consume that the lane has moved');
	$one->query('ROLLBACK');

	$two->query(q{SELECT pg_advisory_lock(hashtext('before_take'))});
	$one->query("SET outbox.test_block = 'before_take'; SET default_transaction_isolation = '$level'");
	$one->start("SELECT FROM outbox.lease('$level', 1)");
	$one->wait_until_blocked($node);
	lease($level, 1);
	$two->query(q{SELECT pg_advisory_unlock_all()});
	is($one->finish_sqlstate, '00000', 'a lease that is a transaction of its own follows one too');
	$one->query('RESET ALL');
}

# A slow machine can run into the timeout by itself, so one success is enough.
subscribe('kept', 'a1,b1');
$one->query('BEGIN; ' . taken(q{lease('kept', 1)}));
$two->query(q{SET statement_timeout = '240ms'});
ok((grep { $two->sqlstate(taken(q{lease('kept')})) eq '00000' } 1 .. 5), 'waiting for a lane ends within statement_timeout');
$two->query('RESET ALL');
$one->query('COMMIT');

subscribe('idle', join(',', map {"a$_"} 1 .. 40));
$delivery = lease('idle', 1);
is($one->query('BEGIN; ' . taken(q{lease('idle')})), 'nothing', 'a worker finds only a busy key, and does not commit');
is($two->sqlstate("SET lock_timeout = '1s'; SELECT outbox.nack('$delivery', ${\ id('a1')})"), '00000', 'which holds up no nack');
$two->query('RESET ALL');
$one->query('COMMIT');

# These two keys have the same hash.
my @twins = qw(b9208f1947ff5358176a14877501e811 bcd864bb117c205e244dfe3ec1d75a4f);
sql(
	$node, qq{
	SELECT outbox.subscribe('twins', '{twins}', max_attempts => 1), outbox.publish('twins', '"a0"', '$twins[0]', id => md5('a0')::uuid);
	SELECT count(outbox.publish('twins', '"a"', '$twins[0]')), count(outbox.publish('twins', to_jsonb(n), '$twins[1]'))
	FROM generate_series(1, 20) n});
is(sql($node, q{SELECT count(DISTINCT key_hash) FROM outbox.event WHERE topic = 'twins'}), 1, 'two keys share a hash');
$delivery = lease('twins', 1);
is(sql($node, taken(q{lease('twins')})), 'nothing', 'so one waits for the lease of the other');
sql($node, "SELECT outbox.nack('$delivery', ${\ id('a0')})");
is(sql($node, taken(q{lease('twins')})), join(' ', 1 .. 20), 'but not for its dead letter');

subscribe('spread', join(',', map {"${_}1"} 'a' .. 'p'));
$delivery = lease('spread', q{100, '1 hour'});
sql($node, q{SELECT outbox.alter_subscription('spread', lanes => 2), outbox.publish('spread', '"z1"', 'z')});
$one->query('BEGIN; ' . taken(q{consume('spread')}));
sql($node, "SELECT outbox.extend('$delivery', '1 microsecond')");
isnt(sql($node, taken(q{lease('spread')})), 'nothing', 'a lease from before a change of lanes expires in the lane that is free');
fails_with($node, "SELECT outbox.$_", 'OB005', 'and is lost as a whole') for "ack('$delivery')", "extend('$delivery', '1 hour')";
$one->query('COMMIT');
is( sql(
		$node, q{
		SELECT count(*) FROM generate_series(1, 9) n, outbox.lease('spread', 100 + n);
		SELECT leased, backlog FROM outbox.subscriptions WHERE name = 'spread'}) =~ s/.*\n//r,
	'16|16',
	'the rest expires later');

subscribe('released', 'a1,b1,c1,d1,e1,f1,g1');
my @order;
for (1 .. 6)
{
	my ($id, $event) = split /\|/, sql($node, q{SELECT delivery_id, payload ->> 0 FROM outbox.lease('released', 1)});

	push @order, $event;
	sql($node, "SELECT outbox." . ($event eq 'a1' ? 'release' : 'ack') . "('$id', ${\ id($event)})");
}
is("@order", 'a1 a1 b1 c1 d1 a1', 'an event that is released by id again and again leaves room for fresh ones');

subscribe('behind', 'a1,a2,b1');
$delivery = lease('behind', 2);
sql($node, "SELECT outbox.nack('$delivery', ${\ id('a1')}, retry_in => '1 hour')");
lease('behind', 1);
fails_with($node, "SELECT outbox.ack('$delivery', ${\ id('a2')})", 'OB006', 'an ack behind a nack is refused after other leases too');
sql($node, q{UPDATE outbox.lease SET lease_until = now() - interval '1 hour'});
sql($node, 'CALL outbox.maintain()');
is(sql($node, "SELECT count(*), outbox.open_leases('behind') FROM outbox.lease WHERE delivery_id = '$delivery'"),
	'0|1', 'maintenance removes that finished lease, and no open one');

# Delayed events that fall due behind a dead letter are no longer ahead of the cursor.
subscribe('delayed', 'a1', ', max_attempts => 1');
sql($node, "SELECT outbox.nack('${\ lease('delayed', 1)}', ${\ id('a1')})");
my $due = sql($node, q{SELECT now() + '2 s'});
sql($node, "SELECT count(outbox.publish('delayed', '1', 'a', deliver_at => '$due')) FROM generate_series(1, 60000)");
lease('delayed', 1);
poll_sql($node, "SELECT now() > '$due'");
cmp_ok(
	sql($node, q{
		BEGIN; SELECT FROM outbox.wait('delayed', '0');
		SELECT sum(pg_stat_get_xact_tuples_fetched(indexrelid)) FROM pg_index WHERE indrelid = 'outbox.event'::regclass}),
	'<', 55000, 'wait does not pass every event that has fallen due');

done_testing();
