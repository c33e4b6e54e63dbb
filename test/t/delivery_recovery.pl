# Nothing is delivered that a crash or a failover could take back, and nothing is lost with a worker.

use strict;
use warnings;

use OutboxTest qw(:all);
use Test::More;

# Left alone, an asynchronous commit stays in memory.
my $node = start_node(
	'primary',
	allows_streaming => 1,
	conf             => "wal_writer_delay = 10s\nwal_writer_flush_after = 1GB\nautovacuum = off\nbgwriter_lru_maxpages = 0");

sub payloads { my ($call) = @_; return "SELECT string_agg(payload::text, ' ') FROM outbox.$call" }
my $consume = 'BEGIN; ' . payloads(q{consume('s')}) . '; COMMIT';

# Whether an event that a worker has seen, before the worker's own commit, is still there after a crash.
sub survives
{
	my ($function, $disable) = @_;
	my $name   = "$function$disable";
	my $worker = session($node);

	sql($node, "SELECT outbox.subscribe('$name', '{$name}'); CHECKPOINT");
	freeze_wal_writer($node);
	$worker->query("SET synchronous_commit = off; SET outbox.test_disable = '$disable'; SELECT outbox.publish('$name', '1')");
	is($worker->query('BEGIN; ' . payloads("$function('$name')")), '1', "$function gives the event");
	crash_and_restart($node);
	$worker->quit;
	return sql($node, "SELECT count(*) FROM outbox.events WHERE topic = '$name'");
}

is(survives('consume', ''),      1, 'which is on disk by then');
is(survives('lease',   ''),      1, 'which is on disk by then');
is(survives('lease',   'flush'), 0, 'and is lost without the flush');

# Whether a lease whose commit has returned is still there after a crash.  Its lane is let go before the flush.
sub lease_survives
{
	my ($name, $disable, $with) = @_;
	my $worker = session($node);

	sql($node, "SELECT outbox.subscribe('$name', '{$name}'), outbox.publish('$name', '1'); CHECKPOINT");
	freeze_wal_writer($node);
	$worker->query("SET outbox.test_disable = '$disable'");
	$worker->query(sprintf "BEGIN; $with; COMMIT", payloads("lease('$name')"));
	crash_and_restart($node);
	$worker->quit;
	my $open = sql($node, "SELECT outbox.open_leases('$name')");
	sql($node, "SELECT outbox.unsubscribe('$name')");
	return $open;
}

sql($node, 'CREATE TABLE work ()');
is(lease_survives('flushed',   '',            '%s'), 1, 'a lease is on disk when its commit returns');
is(lease_survives('unflushed', 'lease_flush', '%s'), 0, 'and is lost without the flush after the unlock');
is(lease_survives('before', 'lease_flush', 'INSERT INTO work DEFAULT VALUES; %s'), 1, "a user's write before it commits as usual");
is(lease_survives('after',  'lease_flush', '%s; INSERT INTO work DEFAULT VALUES'), 1, 'and so does one after it');

# Workers that die in mid-batch.
sql($node, q{SELECT outbox.subscribe('s', '{s}'); SELECT outbox.publish('s', to_jsonb(n), 'k') FROM generate_series(1, 4) n});
my $worker = session($node);
$worker->query(q{BEGIN; SELECT outbox.consume('s')});
sql($node, 'SELECT pg_terminate_backend(' . $worker->pid . ', 60000)');
is(sql($node, payloads(q{lease('s', 3)})), '1 2 3', 'a killed consumer loses nothing');
my $delivery = sql($node, 'SELECT delivery_id FROM outbox.lease');
sql($node, "SELECT outbox.ack('$delivery', array_agg(id)) FROM outbox.events WHERE topic = 's' AND payload = '1'");
crash_and_restart($node);
is(sql($node, payloads(q{lease('s')})), '', 'a lease outlives a crash');
sql($node, "SELECT outbox.extend('$delivery', '1 microsecond')");
is(join(' ', map { sql($node, $consume) } 1 .. 3), '2 3 4', 'and what was not acked comes again');

# wait.
my $waiter  = session($node);
my $waiting = q{SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = } . $waiter->pid;
$waiter->start(q{SELECT outbox.wait('s', '1 hour')});
poll_sql($node, $waiting);
sql($node, 'SELECT pg_cancel_backend(' . $waiter->pid . ')');
is($waiter->finish_sqlstate, '57014', 'wait answers a cancel');

my $publisher = session($node);
$publisher->query(q{BEGIN; SELECT outbox.publish('s', '5')});
$waiter->start(q{BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT outbox.wait('s', '1 hour'); COMMIT});
poll_sql($node, $waiting);
sql($node, q{SELECT outbox.publish('elsewhere', '0')});
$publisher->query('COMMIT');
is($waiter->finish, 't', 'and sees a commit, whatever its own snapshot');

$publisher->query(q{BEGIN; SELECT outbox.consume('s')});
$waiter->start(q{SELECT outbox.wait('s', '1 hour')});
poll_sql($node, $waiting);
$publisher->query('ROLLBACK');
is($waiter->finish, 't', 'and a lane that comes free');

# A standby.
my $standby = start_standby($node, 'standby');
$node->wait_for_catchup($standby);
is(sql($standby, q{SELECT backlog, outbox.wait('s', '0') FROM outbox.subscriptions WHERE name = 's'}), '1|t', 'the views work on a standby');
is(sql($standby, q{SELECT ok FROM outbox.health WHERE name = 'event_sequence'}), 't', 'health too');
fails_with($standby, "SELECT outbox.$_", '25006', "$_ is refused there") for q{publish('s', '1')}, q{consume('s')}, q{lease('s')};

sql($node, q{ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()});
poll_sql($node, q{SELECT sync_state = 'sync' FROM pg_stat_replication});
$standby->stop;
sql($node, q{SET synchronous_commit = local; SELECT outbox.publish('s', '6')});
is(sql($node, q{SET outbox.test_disable = 'standbys'; BEGIN; } . payloads(q{lease('s')})),
	'5 6', 'without the barrier, lease gives out what the standby lacks');

my $held_back = q{SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = } . $waiter->pid;
$waiter->start('SET synchronous_commit = off; ' . payloads(q{lease('s')}));
poll_sql($node, $held_back);
sql($node, 'SELECT pg_cancel_backend(' . $waiter->pid . ')');
is($waiter->finish_sqlstate, '57014', 'with it lease waits, and a cancel is an error');

$waiter->start('BEGIN; ' . payloads(q{lease('s')}));
poll_sql($node, $held_back);
$standby->start;
is($waiter->finish, '5 6', 'it goes on once the standby has the events');
crash($node);
$standby->promote;
is(sql($standby, $consume), '5 6', 'which has them after its promotion');
sql($standby, q{SELECT outbox.publish('s', '7')});
is(sql($standby, $consume), '7', 'and carries on');

done_testing();
